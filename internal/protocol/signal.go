package protocol

import (
	"encoding/json"
	"slices"
	"strconv"
	"time"
)

// Signal is all that the controller has told a pod. It travels as an annotation,
// which the kubelet turns into a file.
type Signal struct {
	Version int      `json:"v"`
	Start   *Start   `json:"start,omitempty"`
	Stop    *Stop    `json:"stop,omitempty"`
	Writer  *Writer  `json:"writer,omitempty"`
	Save    *Save    `json:"save,omitempty"`
	Group   *Group   `json:"group,omitempty"`
	Joining *Joining `json:"joining,omitempty"`
	// Addresses has those of the coordinator and of the committer, by their names in Group, so that no DNS cache delays a connection.
	Addresses map[string]string `json:"addresses,omitempty"`
	// Scribe says that the pod also uploads the part of the record that is about the whole job.
	Scribe bool `json:"scribe,omitempty"`
	// CA verifies the manager, for a pod that sends it reports.
	CA string `json:"ca,omitempty"`
	// Sent is the Unix time, in milliseconds, of the last change. Repeats counts the times that it was sent again since.
	Sent    int64 `json:"sent,omitempty"`
	Repeats int   `json:"repeats,omitempty"`
}

// ParseSignal takes a text that is empty or damaged for a signal that says nothing, which the controller then sends again.
func ParseSignal(text string) *Signal {
	if s := (&Signal{}); text != "" && json.Unmarshal([]byte(text), s) == nil {
		return s
	}
	return &Signal{}
}

// Start answers a pod that waits at the barrier.
type Start struct {
	// At is the Unix time of the answer.
	At int64 `json:"at"`
	// Peers maps hosts, within Domain, to the addresses that DNS must give before the pod starts.
	Peers  map[string]string `json:"peers,omitempty"`
	Domain string            `json:"domain,omitempty"`
	// Refusal says why the pod must not start.
	Refusal string `json:"refusal,omitempty"`
	// Impossible marks a refusal that lasts until the workload is corrected.
	Impossible bool `json:"impossible,omitempty"`
}

// Stop says that the roles named by jobwire.io/until have finished.
type Stop struct {
	ExitCode int32  `json:"exitCode"`
	Reason   string `json:"reason"`
}

// Save says that the wired containers have exited for good.
type Save struct {
	ExitCodes map[string]int32 `json:"exitCodes"`
	// Rank is the pod's in the last attempt of a job with jobwire.io/size. It is nil for a spare.
	Rank *int `json:"rank,omitempty"`
	// CA verifies the manager. It is sent again when it changes, so that a pod can still save after a rotation.
	CA string `json:"ca,omitempty"`
}

// Saver returns under whose name a pod of a job with jobwire.io/size saves its outputs. It reports false if it saves none.
func (s *Save) Saver(pod Identity) (Identity, bool) {
	if s == nil || s.Rank == nil {
		return pod, false
	}
	pod.Rank = strconv.Itoa(*s.Rank)
	pod.Index = pod.Rank
	return pod, true
}

// IsSpareAtTheEnd reports whether the pod's job has ended without it, so that it has nothing to fetch or keep.
func (s Signal) IsSpareAtTheEnd() bool {
	return s.Group != nil && s.Group.Verdict != nil && s.Group.WasSpare
}

// Writer tells a retry, which replaces a result, from a second member, which must not.
type Writer struct {
	Author
	// Run lists the workloads that the pod has run beside.
	Run []string `json:"run,omitempty"`
	// Ungated orders pods: it is when this one got its rank.
	Ungated time.Time `json:"released,omitzero"`
	// RunID is the value of {run}, and Roles the run's roles as they were last seen.
	RunID string    `json:"runID,omitempty"`
	Roles []RunRole `json:"roles,omitempty"`
}

// RunRole is one role of a run.
type RunRole struct {
	Name     string `json:"name"`
	Workload string `json:"workload"`
	// Members is how many of its members should save beside the writer, or zero if none should or nobody knows.
	Members int `json:"members,omitempty"`
}

// Author is who wrote a result. A pod and its replacement are the same author.
type Author struct {
	Workload string `json:"workload"`
	Member   string `json:"member"`
}

// Rival reports whether a result by other belongs to another member of this run.
func (w Writer) Rival(other Author) bool {
	return other != w.Author && slices.Contains(w.Run, other.Workload)
}
