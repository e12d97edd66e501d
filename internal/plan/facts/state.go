package facts

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/framework"
	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/protocol"
)

const (
	stateVersion = 1
	stateKey     = "roster.json"
)

// StateName returns the name of the ConfigMap that holds a job's State.
func StateName(id string) string { return job.Derived(id, "roster") }

// State is what a job's pods and workloads do not show. It is stored before any pod is told
// its rank, so two controllers that overlap cannot give one rank twice.
type State struct {
	Version int         `json:"v"`
	Roles   []RoleState `json:"roles"`
	// Files is a digest of the job's files, which last changed at FilesAt.
	Files   string    `json:"files"`
	FilesAt time.Time `json:"filesAt"`
	Run     Run       `json:"run,omitzero"`
	// Moves are the last decisions about nodes, oldest first.
	Moves []protocol.Move `json:"moves,omitempty"`
	// Commits are the last that pods have agreed on, oldest first.
	Commits []AgreedCommit `json:"commits,omitempty"`
	// Checkpoints outlive the pods that have reported them.
	Checkpoints []KeptReport `json:"checkpoints,omitempty"`
	// Damaged says that what was stored could not be read.
	Damaged bool `json:"-"`
}

// Run is the job's newest run. It lasts until one of its roles is taken by another workload.
type Run struct {
	ID        string               `json:"id"`
	Workloads map[string]types.UID `json:"workloads"`
}

// RoleState is a role under one workload. Another workload in the role inherits only its ranks.
type RoleState struct {
	Name     string       `json:"name"`
	Workload workload.Ref `json:"workload,omitzero"`
	// Settings and Subdomain are the newest pod's, and stand for members that have no pod.
	Settings  *protocol.PodSettings `json:"settings,omitempty"`
	Subdomain string                `json:"subdomain,omitempty"`
	Seats     Seats                 `json:"seats,omitempty"`
	// Run is the ID of the run that the workload joined.
	Run string `json:"run,omitempty"`
	// Interrupted has, by index, the start of the UID of a pod that was told to stop and has no successor.
	// It is kept only for a role that others run until.
	Interrupted map[int]string `json:"interrupted,omitempty"`
	// Ended holds the other roles that ended in this workload's time.
	Ended map[string]End `json:"ended,omitempty"`
}

// Seat is an index in a role. Its keys are short because there may be 20,000.
type Seat struct {
	Rank int `json:"r"`
	// Pod is the start of the holder's UID, if the role is not indexed.
	Pod string `json:"p,omitempty"`
	// Done is the hostname of a holder that has succeeded.
	Done string `json:"d,omitempty"`
	// Turn counts the holders that succeeded before this one.
	Turn int `json:"t,omitempty"`
}

// Seats are stored as ranges, where many in a row have nothing but ranks that count up.
type Seats []Seat

type storedSeat struct {
	Seat
	// More is how many follow this one.
	More int `json:"more,omitempty"`
}

// MarshalJSON leaves a short run as a list.
func (s Seats) MarshalJSON() ([]byte, error) {
	const shortest = 64
	var stored []storedSeat
	for i := 0; i < len(s); {
		end := i + 1
		for end < len(s) && s[i] == (Seat{Rank: s[i].Rank}) && s[end] == (Seat{Rank: s[i].Rank + end - i}) {
			end++
		}
		if end-i >= shortest {
			stored = append(stored, storedSeat{s[i], end - i - 1})
			i = end
		}
		for ; i < end; i++ {
			stored = append(stored, storedSeat{Seat: s[i]})
		}
	}
	return json.Marshal(stored)
}

// UnmarshalJSON reads lists and ranges alike.
func (s *Seats) UnmarshalJSON(data []byte) error {
	var stored []storedSeat
	err := json.Unmarshal(data, &stored)
	for _, first := range stored {
		if first.More > job.MaxMembers-len(*s) {
			return errors.New("too many seats")
		}
		*s = append(*s, first.Seat)
		for i := range first.More {
			*s = append(*s, Seat{Rank: first.Rank + i + 1})
		}
	}
	return err
}

// End is how a role ended.
type End struct {
	Workload types.UID `json:"workload"`
	At       time.Time `json:"at"`
	ExitCode int32     `json:"exitCode,omitempty"`
	// Interrupted says that its owner counts a pod as succeeded which was told to stop.
	Interrupted bool `json:"interrupted,omitempty"`
	// Unfinished says that it vanished without a result, and may yet be made again.
	Unfinished bool `json:"unfinished,omitempty"`
}

// Short abbreviates a UID to 48 random bits, which are enough to tell one job's pods apart.
func Short(uid types.UID) string { return string(uid[:min(len(uid), 13)]) }

// ParseState reads a job's roster ConfigMap. A damaged one sets Damaged and is no error, because the pods hold their own ranks.
func ParseState(configMap *corev1.ConfigMap) (State, error) {
	var state State
	if json.Unmarshal([]byte(configMap.Data[stateKey]), &state) != nil {
		state = State{Damaged: true}
	}
	if state.Version > stateVersion {
		return State{}, fmt.Errorf("ConfigMap %s has format %d and this release reads %d", configMap.Name, state.Version, stateVersion)
	}
	return state, nil
}

// Role returns a role's state, which is empty if there is none.
func (s State) Role(name string) RoleState {
	for _, r := range s.Roles {
		if r.Name == name {
			return r
		}
	}
	return RoleState{Name: name}
}

// Keyed reports whether the job has ever needed a key.
func (s State) Keyed() bool {
	return slices.ContainsFunc(s.Roles, func(r RoleState) bool { return framework.Keyed(r.Settings) })
}

// Data returns the content of the ConfigMap that ParseState reads.
func (s State) Data() map[string]string {
	s.Version = stateVersion
	return map[string]string{stateKey: protocol.Encode(s)}
}
