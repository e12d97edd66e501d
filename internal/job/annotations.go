package job

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"

	"jobwire.io/jobwire/internal/duration"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
)

// maxEntries is far above any hand-written list, and bounds the checks that compare all pairs.
const maxEntries = 256

type annotation struct {
	perContainer bool
	parse        func(s *Settings, container, value string) []error
}

// annotations has one line for each key that users may write.
var annotations = map[string]annotation{
	"roles":              list(parseRole),
	"containers":         list(func(s *Settings, name string) error { return addOnce(&s.Containers, name) }),
	"secrets":            scoped(func(s *Settings) *PerContainer[Mount] { return &s.Secrets }, mountsUnder("/secrets")),
	"configmaps":         scoped(func(s *Settings) *PerContainer[Mount] { return &s.ConfigMaps }, mountsUnder("/configs")),
	"secret-env":         scoped(func(s *Settings) *PerContainer[SecretVariable] { return &s.SecretEnv }, parseSecretVariable),
	"network-policy":     either("members", "none", func(s *Settings) *bool { return &s.Open }),
	"ports":              list(parsePort),
	"ports-from":         list(parsePortsFrom),
	"ports-on":           either("all", "leader", func(s *Settings) *bool { return &s.PortsOnLeader }),
	"shm":                single(parseSharedMemory),
	"agent-resources":    single(parseAgentResources),
	"scope":              single(parseScope),
	"publish-not-ready":  either("true", "false", func(s *Settings) *bool { return &s.ReadyOnly }),
	"output":             single(parseOutput),
	"output-when":        either("success", "always", func(s *Settings) *bool { return &s.OutputAlways }),
	"output-timeout":     timeLimit(func(s *Settings) *time.Duration { return &s.OutputTimeout }),
	"inputs":             {parse: parseInputs},
	"inputs-refresh":     timeLimit(func(s *Settings) *time.Duration { return &s.InputsRefresh }),
	"storage-secret":     single(parseStorageSecret),
	"wait":               single(parseWait),
	"wait-timeout":       timeLimit(func(s *Settings) *time.Duration { return &s.WaitTimeout }),
	"until":              list(parseUntil),
	"max-restarts":       single(parseMaxRestarts),
	"size":               single(parseJobSize),
	"fail-fast":          either("false", "true", func(s *Settings) *bool { return &s.FailFast }),
	"origin":             single(parseOrigin),
	"move-after":         single(parseMoveAfter),
	"replace-timeout":    timeLimit(func(s *Settings) *time.Duration { return &s.ReplaceTimeout }),
	"stall-timeout":      timeLimit(func(s *Settings) *time.Duration { return &s.StallTimeout }),
	"progress-pattern":   single(parseProgressPattern),
	"checkpoint":         single(parseCheckpoint),
	"checkpoint-from":    single(parseCheckpointFrom),
	"checkpoint-when":    single(parseCheckpointWhen),
	"checkpoint-ignore":  {parse: parseCheckpointIgnore},
	"checkpoint-restore": single(parseCheckpointRestore),
	"checkpoint-dir":     single(parseCheckpointDir),
	"checkpoint-volume":  single(parseCheckpointVolume),
	"record":             single(parseRecord),
	"framework":          list(func(s *Settings, name string) error { return addOnce(&s.Frameworks, strings.ToLower(name)) }),
	"slots":              single(parseSlots),
	"tools":              list(parseTool),
	"pre":                command(func(s *Settings) *PerContainer[string] { return &s.Pre }),
	"wrap":               command(func(s *Settings) *PerContainer[string] { return &s.Wrap }),
	"post":               command(func(s *Settings) *PerContainer[string] { return &s.Post }),
	// Profiles bring annotations of their own, so they are applied before the rest is parsed.
	"profile": list(func(*Settings, string) error { return nil }),
}

// Split returns the entries of a list that commas or line breaks separate.
func Split(value string) []string {
	return nonBlank(strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == '\n' || r == '\r' }))
}

func nonBlank(entries []string) []string {
	for i := range entries {
		entries[i] = strings.TrimSpace(entries[i])
	}
	return slices.DeleteFunc(entries, func(entry string) bool { return entry == "" })
}

// cut splits an entry at a sign, whatever the spacing around it.
func cut(entry, sign string) (before, after string, found bool) {
	before, after, found = strings.Cut(entry, sign)
	return strings.TrimSpace(before), strings.TrimSpace(after), found
}

func each(entries []string, parse func(entry string) error) []error {
	if len(entries) > maxEntries {
		return []error{fmt.Errorf("%d entries are too many; write at most %d", len(entries), maxEntries)}
	}
	var faults []error
	for _, entry := range entries {
		if err := parse(entry); err != nil {
			faults = append(faults, err)
		}
	}
	return faults
}

func single(parse func(s *Settings, value string) error) annotation {
	return annotation{parse: func(s *Settings, _, value string) []error {
		return each([]string{value}, func(value string) error { return parse(s, value) })
	}}
}

func list(parse func(s *Settings, entry string) error) annotation {
	return annotation{parse: func(s *Settings, _, value string) []error {
		return each(Split(value), func(entry string) error { return parse(s, entry) })
	}}
}

func scoped[T any](field func(*Settings) *PerContainer[T], parse func(entry string, earlier []T) (T, error)) annotation {
	return annotation{perContainer: true, parse: func(s *Settings, container, value string) []error {
		var items []T
		var seen []string
		faults := each(Split(value), func(entry string) error {
			if slices.Contains(seen, entry) {
				return nil
			}
			seen = append(seen, entry)
			item, err := parse(entry, items)
			if err == nil {
				items = append(items, item)
			}
			return err
		})
		field(s).set(container, items)
		return faults
	}}
}

func command(field func(*Settings) *PerContainer[string]) annotation {
	return annotation{perContainer: true, parse: func(s *Settings, container, value string) []error {
		words, err := shellquote.Split(strings.ReplaceAll(value, "\r\n", "\n"))
		if err != nil {
			return []error{fmt.Errorf("%s; quote the words as for a shell", strings.ToLower(err.Error()))}
		}
		field(s).set(container, words)
		return nil
	}}
}

func (p *PerContainer[T]) set(container string, items []T) {
	if *p == nil {
		*p = PerContainer[T]{}
	}
	(*p)[container] = items
}

// either parses a choice between a default and the word that sets a field.
func either(usual, other string, field func(*Settings) *bool) annotation {
	return single(func(s *Settings, value string) error {
		*field(s) = strings.EqualFold(value, other)
		if *field(s) || strings.EqualFold(value, usual) {
			return nil
		}
		return fmt.Errorf("write %q or %q", usual, other)
	})
}

func timeLimit(field func(*Settings) *time.Duration) annotation {
	return single(func(s *Settings, value string) (err error) {
		*field(s), err = duration.Parse(value)
		return err
	})
}

func addOnce(items *[]string, item string) error {
	if !slices.Contains(*items, item) {
		*items = append(*items, item)
	}
	return nil
}

func parseOutput(s *Settings, value string) error {
	to, err := location.ParseOutput(value)
	if err == nil {
		s.Output = to.Separated()
	}
	return err
}

func parseRecord(s *Settings, value string) error {
	to, err := location.ParseRecord(value)
	if err != nil {
		return err
	}
	s.RecordTo = to
	s.Record = to.String()
	if !to.Has("run") {
		s.Doubts = append(s.Doubts, Prefix+"record has a placeholder and no {run}, so each run replaces the record of the last; end it in /{run}")
	}
	return nil
}

func parseOrigin(s *Settings, value string) error {
	// It travels in one argument of a container, which Linux limits to 128 KiB.
	const most = 16 << 10
	if len(value) > most || json.Unmarshal([]byte(value), &s.Origin) != nil {
		return errors.New("jobwire run writes this, as JSON of at most 16 KiB; remove it")
	}
	return nil
}

// OriginIn returns that of a pod's annotations, or nil.
func OriginIn(annotations map[string]string) *protocol.Origin {
	var s Settings
	if parseOrigin(&s, annotations[OriginAnnotation]) != nil {
		return nil
	}
	return s.Origin
}

func parseStorageSecret(s *Settings, name string) error {
	s.StorageSecret = name
	return checkName(name)
}

func parseSlots(s *Settings, value string) (err error) {
	s.Slots, err = strconv.Atoi(value)
	if err != nil || s.Slots < 1 {
		return errors.New("write the number of processes in each pod, 1 or more")
	}
	return nil
}

func parseWait(s *Settings, value string) error {
	kind, role, _ := cut(strings.ToLower(value), ":")
	switch {
	case kind == "ready" && isRole(role):
		s.Wait = &protocol.Wait{Ready: role}
	case strings.EqualFold(value, "peers"):
		s.Wait = &protocol.Wait{}
	case !strings.EqualFold(value, "none"):
		return errors.New(`write "peers", "ready:<role>" or "none"`)
	}
	return nil
}

func parseMaxRestarts(s *Settings, value string) error {
	count, err := strconv.ParseUint(value, 10, 31)
	if err != nil {
		return errors.New("write how many times the job may restart, 0 or more")
	}
	s.Restarts = &protocol.Restarts{Max: int(count)}
	return nil
}

func parseMoveAfter(s *Settings, value string) error {
	// The row must fit among the attempts that are remembered, with the interruptions in it.
	const most = protocol.MaxHistory / 2
	count, err := strconv.Atoi(value)
	if err != nil || count < 1 || count > most {
		return fmt.Errorf("write how many attempts in a row must fail on one node, from 1 to %d", most)
	}
	s.MoveAfter = count
	return nil
}

func parseProgressPattern(s *Settings, value string) error {
	const maxPattern = 1024
	if len(value) > maxPattern {
		return fmt.Errorf("write at most %d bytes", maxPattern)
	}
	if _, err := regexp.Compile(value); err != nil {
		return fmt.Errorf("write a regular expression in RE2's syntax: %w", err)
	}
	s.ProgressPattern = value
	return nil
}
