package job

import (
	"fmt"
	"slices"
	"strings"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
)

// SlotsAdvice is for a pod whose limits do not say how many processes its devices need.
const SlotsAdvice = "the pod's limits do not show how many processes its devices need, as with a claim or with Neuron, and one process would use only one of them; " +
	"write that number in jobwire.io/slots"

// dependents are the annotations that do nothing without another.
var dependents = [][2]string{
	{"output-when", "output"},
	{"output-timeout", "output"},
	{"ports-on", "ports"},
	{"ports-from", "ports"},
	{"inputs-refresh", "inputs"},
	{"progress-pattern", "max-restarts"},
	{"checkpoint-when", "checkpoint"},
	{"checkpoint-ignore", "checkpoint"},
	{"checkpoint-restore", "checkpoint"},
	{"checkpoint-volume", "checkpoint"},
}

// Idle returns a warning for each annotation that has no effect. They are no faults,
// because a profile may set them for pods that do and do not need them.
func (s *Settings) Idle() []string {
	var warnings []string
	for _, pair := range dependents {
		hasOther := s.Has(pair[1]) || (pair[1] == "checkpoint" && s.Checkpoint != "")
		if s.Has(pair[0]) && !hasOther {
			warnings = append(warnings, fmt.Sprintf("%s%s has no effect without %s%s", Prefix, pair[0], Prefix, pair[1]))
		}
	}
	return warnings
}

// CheckCombinations records the settings that can never work together.
// Call it once the frameworks have given their defaults.
func (s *Settings) CheckCombinations() {
	if !s.lists(s.Role) {
		s.Refuse("roles", fmt.Sprintf("the pod's role %q is not listed; add it, or set the label %s", s.Role, RoleLabel))
	}
	if s.OutputAlways && s.Output.Scheme == location.Secret {
		s.Refuse("output-when", "consumers of a Secret could not tell a failed run from a result; remove this, or save to "+location.FileStores)
	}
	if len(s.Ports) > 0 && s.Role == "peers" {
		s.Refuse("ports", `the Service of the role "peers" would have the name of the job's own; rename the role`)
	}
	for _, role := range s.Until {
		if role == s.Role {
			s.Refuse("until", "a pod cannot outlast its own role; name another role")
		} else if !s.lists(role) {
			s.Refuse("roles", fmt.Sprintf("the pod runs until the role %q ends, which is not listed; add it", role))
		}
	}
	if from := s.Keeps.From; from != nil && !s.Has("checkpoint") {
		s.Refuse("checkpoint-from", "the job needs a checkpoint of its own to go on in; set jobwire.io/checkpoint too, or to only read the files, name this in jobwire.io/inputs")
	} else if from != nil && from.At.PerMember() && s.Shared {
		s.Refuse("checkpoint-from", "members that share a checkpoint start from one; write a member's name or rank in place of its placeholder"+SweepAdvice)
	}
	if s.StallTimeout > 0 && s.Restarts == nil && !s.Has("max-restarts") {
		s.Refuse("stall-timeout", `a stall ends an attempt, so set jobwire.io/max-restarts too; with "0" it fails the job`)
	}
	if s.InputsRefresh > 0 && slices.ContainsFunc(s.Inputs, func(in location.Input) bool { return in.Writable }) {
		s.Refuse("inputs-refresh", "a refresh would replace what the program has written; remove this, or the option writable")
	}
	isInWorkdir := s.Workdir() != "" && strings.HasPrefix(s.Keeps.Folder(), s.Workdir()+"/")
	if strings.HasPrefix(s.Keeps.Folder(), protocol.InputsDir+"/") && !isInWorkdir {
		s.Refuse("checkpoint-dir", "that folder belongs to an input; choose another, such as /workspace/out, or give the input the option #workdir")
	}
	if s.ReplaceTimeout > 0 && s.Restarts == nil && !s.Has("max-restarts") {
		s.Refuse("replace-timeout", "only members that restart together wait for a replacement, so set jobwire.io/max-restarts too")
	}
	if s.MoveAfter > 0 && !s.Has("max-restarts") {
		s.Refuse("move-after", "members move between two attempts, so set jobwire.io/max-restarts too")
	}
	switch {
	case s.Wait == nil:
	case s.Restarts != nil && s.ReadyOnly:
		s.Refuse("publish-not-ready", "members that restart together must find each other before they are Ready; remove this")
	case s.Wait.Ready == "" && s.ReadyOnly:
		s.Refuse("publish-not-ready", `members that wait for their peers have no names until they start; remove this, or set jobwire.io/wait to "none"`)
	case s.Wait.Ready == s.Role:
		s.Refuse("wait", `no pod of the role can be Ready while it waits; write "peers", or name another role`)
	case s.Wait.Ready != "" && !s.lists(s.Wait.Ready):
		s.Refuse("roles", fmt.Sprintf("the pod waits for the role %q, which is not listed; add it", s.Wait.Ready))
	}
}

// lists reports whether jobwire.io/roles, if it is set, admits a role.
func (s *Settings) lists(role string) bool {
	return len(s.Roles) == 0 || slices.ContainsFunc(s.Roles, func(r protocol.RoleSize) bool { return r.Name == role })
}
