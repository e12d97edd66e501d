package job

import (
	"cmp"
	"errors"
	"strings"

	"jobwire.io/jobwire/internal/protocol"
)

// ScopeAnnotation says whether a job is one workload, or a JobSet or a replica of a LeaderWorkerSet.
const ScopeAnnotation = Prefix + "scope"

// GroupScope is its value for the latter.
const GroupScope = "group"

// IsGrouped reports whether annotations have that value. It decides which Defaults the others are parsed with.
func IsGrouped(annotations map[string]string) bool {
	return strings.EqualFold(strings.TrimSpace(annotations[ScopeAnnotation]), GroupScope)
}

func parseScope(s *Settings, value string) error {
	s.Scope = strings.ToLower(value)
	if s.Scope != GroupScope && s.Scope != "workload" {
		return errors.New(`write "workload" or "group"`)
	}
	return nil
}

// Defaults are what a pod's owner says of its job and role.
type Defaults struct {
	// Workload is the name that "auto" stands for. Suffix follows any name.
	Workload, Suffix string
	Role             string
}

// DefaultsFor returns those of a pod whose scope is the group.
func DefaultsFor(m protocol.Membership) Defaults {
	d := Defaults{Workload: m.Name, Role: m.Part}
	if m.Replica != "" {
		d.Suffix = "-" + m.Replica
	}
	return d
}

// ID returns the identifier of the job that a pod's label names.
func (d Defaults) ID(label string) string {
	if label == "auto" {
		label = ""
	}
	return legal(cmp.Or(label, d.Workload)+d.Suffix, "", true)
}
