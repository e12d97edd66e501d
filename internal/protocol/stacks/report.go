package stacks

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

const (
	// Version is that of a Report.
	Version = 1
	// MaxReport bounds a report's JSON, so that one ConfigMap holds a report for each attempt that is remembered.
	MaxReport = 20 << 10
)

// Report is where all members of a job were at one moment. Its JSON is stored, and is the output of "jobwire stacks -o json".
type Report struct {
	Version int       `json:"v"`
	Attempt int       `json:"attempt"`
	Taken   time.Time `json:"taken"`
	// Groups has the largest first, and those that differ last.
	Groups []Group `json:"groups"`
	// Omitted counts the further groups for which there was no room.
	Omitted int `json:"omitted,omitempty"`
}

// Group is the ranks that have a process at one position.
type Group struct {
	Count int `json:"count"`
	// Ranks has the first and last of each span. It holds fewer than Count if there was no room.
	Ranks [][2]int `json:"ranks"`
	// First is the member with the lowest rank.
	First Member `json:"first"`
	Position
	// Absence takes the place of the position.
	Absence Absence `json:"absence,omitempty"`
	// Differs says that the other ranks seem to wait for these.
	Differs bool `json:"differs,omitempty"`
}

// Member is one container of a job.
type Member struct {
	Rank      int    `json:"rank"`
	Name      string `json:"name"`
	Container string `json:"container,omitempty"`
	Node      string `json:"node,omitempty"`
	// Worker is the process's rank under its launcher, if the member has several.
	Worker     *int      `json:"worker,omitempty"`
	LastOutput time.Time `json:"lastOutput,omitzero"`
}

// Parse reads a stored report.
func Parse(data []byte) (*Report, error) {
	var r Report
	if err := json.Unmarshal(data, &r); err != nil {
		return nil, fmt.Errorf("reading the stacks: %w", err)
	}
	if r.Version != Version {
		return nil, fmt.Errorf("the stacks have format %d and this release reads %d", r.Version, Version)
	}
	return &r, nil
}

// Differing returns the groups that differ.
func (r *Report) Differing() (groups []Group) {
	for _, g := range r.Groups {
		if g.Differs {
			groups = append(groups, g)
		}
	}
	return groups
}

// ShowsAHalt reports whether all that differ are stopped, or blocked in the kernel. Only that speaks against a node, since a line does not on a GPU.
func (r *Report) ShowsAHalt() bool {
	return !slices.ContainsFunc(r.Differing(), func(g Group) bool {
		helper := g.Awaited()
		return g.State != Stopped && g.State != Blocked && (helper == nil || !helper.Stopped)
	})
}

// Culprit returns the member that differs, if exactly one does.
func (r *Report) Culprit() *Member {
	groups := r.Differing()
	for _, g := range groups {
		if g.Count > 1 || g.First.Rank != groups[0].First.Rank {
			return nil
		}
	}
	if len(groups) == 0 {
		return nil
	}
	return &groups[0].First
}
