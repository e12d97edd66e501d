package commit

import (
	"fmt"
	"slices"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// resumption is what an attempt was given to resume from, and whether its programs have.
type resumption struct {
	// snapshotID is that of the last snapshot which still has it, or empty if there was nothing. generation is the last such one in the store, or zero.
	snapshotID string
	generation int
	// before is the save that it has.
	before Save
	// checked says that the programs have saved since. ignored says that they had read none of the files by then.
	checked, ignored bool
}

func (r resumption) warning() string {
	if !r.ignored {
		return ""
	}
	warning := "the program did not resume: it has saved again, and had read none of the files that were restored for it; make it load them"
	if r.generation > 0 {
		warning += fmt.Sprintf(", and roll back to the pin %s, which keeps them", checkpoint.NotResumed(r.generation))
	}
	return warning
}

func noneHasRead(states []State) bool {
	readings := convert(states, func(s State) Reading { return s.Reading })
	return slices.Contains(readings, HasNotRead) && !slices.Contains(readings, MayHaveRead)
}

// checkResumption runs for each snapshot that is accepted. It waits for the one in which the programs have saved again.
func (c *Committer) checkResumption(d detect.Decision, states []State) {
	r := &c.resumption
	switch {
	case r.checked || r.snapshotID == "" || c.judge.NeverGoesBack:
	case d.Repeats:
		r.checked = true
		r.ignored = noneHasRead(states)
	default:
		r.snapshotID = d.ID
	}
}

// followResumption pins what was ignored. It takes that back if a slow program reads it after all.
func (c *Committer) followResumption(states []State) {
	r := &c.resumption
	if !r.ignored {
		return
	}
	c.prune.keep(Pin{checkpoint.NotResumed(r.generation), r.generation})
	if !noneHasRead(states) {
		r.ignored = false
		c.lastSave.BeganAfresh = r.before.BeganAfresh
	}
}
