// Package record has the stored format of a job's record: its documents, its names and its lines. It does no I/O.
//
// A live job is described by the same documents, so that all that reads them gives the same answer before and after.
package record

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// Version is that of the layout, and of each document in it.
const Version = 1

// Run is all documents of one run.
type Run struct {
	Job     Job
	Members []Member
}

// WithNewestPods leaves out the pods that were replaced. The members must be in order of rank and then of time.
func (r Run) WithNewestPods() Run {
	newest := Run{Job: r.Job}
	for i, m := range r.Members {
		if i+1 == len(r.Members) || r.Members[i+1].Rank != m.Rank {
			newest.Members = append(newest.Members, m)
		}
	}
	return newest
}

// NewestReports returns, for each checkpoint of the members, the report with the highest generation.
// A report that does not say which checkpoint it is about is under "".
func (r Run) NewestReports() map[string]protocol.CheckpointReport {
	newest := map[string]protocol.CheckpointReport{}
	for _, m := range r.Members {
		hasOne := m.Checkpoint != "" || m.Report.Generation > 0
		if hasOne && m.Report.Generation >= newest[m.Checkpoint].Generation {
			newest[m.Checkpoint] = m.Report
		}
	}
	return newest
}

// Job is what the manager knows of a whole run.
type Job struct {
	Version   int       `json:"v"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	Run       string    `json:"run"`
	Created   time.Time `json:"created"`
	// Updated is when the document last changed in the store.
	Updated   time.Time `json:"updated,omitzero"`
	Workloads []string  `json:"workloads,omitempty"`
	// Origin says how the run was made, if its pods do.
	Origin *protocol.Origin `json:"origin,omitempty"`
	// Unsaved says that some pod has failed to save its outputs.
	Unsaved bool `json:"unsaved,omitempty"`
	// Size counts the members.
	Size int `json:"size"`
	// Largest is that of jobwire.io/size, or zero.
	Largest   int  `json:"largest,omitempty"`
	Suspended bool `json:"suspended,omitempty"`
	Deleted   bool `json:"deleted,omitempty"`
	// HasCheckpoint says that it has jobwire.io/checkpoint. Saved is when the newest save in that ended.
	HasCheckpoint bool      `json:"hasCheckpoint,omitempty"`
	Saved         time.Time `json:"saved,omitzero"`
	// BeganAfresh and HeldBack are as in a protocol.CheckpointReport.
	BeganAfresh time.Time     `json:"beganAfresh,omitzero"`
	HeldBack    time.Duration `json:"heldBack,omitempty"`

	// Together says that its members restart together. Only then has it the fields below.
	Together     bool              `json:"together,omitempty"`
	Attempts     []Attempt         `json:"attempts,omitempty"`
	RestartsUsed int               `json:"restartsUsed,omitempty"`
	Verdict      *protocol.Verdict `json:"verdict,omitempty"`
	Moves        []protocol.Move   `json:"moves,omitempty"`
	// Missing are the ranks that the next attempt waits for.
	Missing []int `json:"missing,omitempty"`
	// Warnings are those about nodes.
	Warnings []string `json:"warnings,omitempty"`
}

// HasEnded says that the job will begin no further attempt.
func (j Job) HasEnded() bool { return j.Verdict != nil || j.Deleted }

// Attempt is one that is told from those of other epochs.
type Attempt struct {
	Epoch string `json:"epoch"`
	protocol.Attempt
}

// maxAttempt is the highest number that the layout has room for.
const maxAttempt = 999_999

// Check fails for a document that no job can have written.
func (j Job) Check() error {
	for _, a := range j.Attempts {
		if a.Number < 0 || a.Number > maxAttempt {
			return fmt.Errorf("it has an attempt %d, and their numbers run from 0 to %d", a.Number, maxAttempt)
		}
	}
	return nil
}

// Answer is the manager's to a protocol.RecordQuestion.
type Answer struct {
	Job    Job                   `json:"job"`
	Stacks protocol.StoredStacks `json:"stacks,omitempty"`
}

// After returns the document with what an earlier one had and the manager has forgotten: old attempts, and deleted workloads.
// Where several runs share a folder, the latest one's document stands.
func (j Job) After(earlier Job) Job {
	switch {
	case earlier.Run > j.Run:
		return earlier
	case earlier.Run < j.Run:
		return j
	}
	if earlier.Created.Before(j.Created) {
		j.Created = earlier.Created
	}
	if len(j.Workloads) == 0 {
		j.Workloads = earlier.Workloads
	}
	if j.Saved.IsZero() {
		j.Saved = earlier.Saved
		j.BeganAfresh = earlier.BeganAfresh
	}
	j.HeldBack = max(j.HeldBack, earlier.HeldBack)
	if len(j.Attempts) == 0 {
		j.RestartsUsed = earlier.RestartsUsed
		j.Verdict = earlier.Verdict
	}
	j.Updated = earlier.Updated
	j.Origin = cmp.Or(j.Origin, earlier.Origin)
	j.Unsaved = j.Unsaved || earlier.Unsaved
	j.Size = cmp.Or(j.Size, earlier.Size)
	j.Largest = cmp.Or(j.Largest, earlier.Largest)
	j.Together = j.Together || earlier.Together
	j.HasCheckpoint = j.HasCheckpoint || earlier.HasCheckpoint
	j.Attempts = attemptsAfter(earlier.Attempts, j.Attempts)
	forgotten := slices.DeleteFunc(slices.Clone(earlier.Moves), func(m protocol.Move) bool {
		return m.Obstacle != "" || slices.ContainsFunc(j.Moves, func(known protocol.Move) bool { return known.Node == m.Node && known.At.Equal(m.At) })
	})
	j.Moves = append(forgotten, j.Moves...)
	return j
}

func attemptsAfter(earlier, later []Attempt) []Attempt {
	all := slices.Clone(earlier)
	for _, a := range later {
		i := slices.IndexFunc(all, func(known Attempt) bool { return known.Epoch == a.Epoch && known.Number == a.Number })
		switch {
		case i < 0:
			all = append(all, a)
		// A replica of the manager may answer from a cache that is behind.
		case all[i].Ended.IsZero() || !a.Ended.IsZero():
			all[i] = a
		}
	}
	return all
}

// LastHeard returns the latest time in a run's documents. A run that goes on quietly adds none.
func (r Run) LastHeard() time.Time {
	times := []time.Time{r.Job.Created, r.Job.Updated}
	for _, m := range r.Members {
		times = append(times, m.Ungated, m.Ended, m.Report.Taken)
		for _, life := range m.Lives {
			times = append(times, life.Started, life.Launched, life.Ended)
		}
	}
	return slices.MaxFunc(times, time.Time.Compare)
}
