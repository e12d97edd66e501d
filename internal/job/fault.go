package job

import (
	"fmt"
	"strings"

	"jobwire.io/jobwire/internal/location"
)

// maxQuoted keeps a refusal readable when the value is a page long.
const maxQuoted = 120

// Faults gathers everything that is wrong, so that one attempt shows it all.
type Faults []string

// Add records what is wrong with the value of a key or field, and what to write instead.
func (f *Faults) Add(key, value, advice string) {
	value = location.Redact(value)
	if len(value) > maxQuoted {
		value = strings.ToValidUTF8(value[:maxQuoted], "") + "…"
	}
	*f = append(*f, fmt.Sprintf("%s: %q: %s", key, value, advice))
}

// Err returns the faults as an error, or nil if there are none.
func (f Faults) Err() error {
	if len(f) == 0 {
		return nil
	}
	return f
}

func (f Faults) Error() string {
	if len(f) == 1 {
		return f[0]
	}
	return fmt.Sprintf("%d faults:\n- %s", len(f), strings.Join(f, "\n- "))
}
