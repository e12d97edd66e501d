package commit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// This file has the end of the task restore: it starts the programs, and says what from.

func (c *Committer) startRewound(rewound outcome) {
	r := &c.restore
	if rewound.Err != nil || refusalIn(rewound.answers) != "" {
		// The attempt then starts from a generation.
		c.unrewindable = r.attempt
		c.endRestore(nil)
		return
	}
	c.resumeFrom(r.from.ID, r.from.Save)
	origin := ""
	switch {
	case c.base != nil && c.base.SnapshotID == r.from.ID:
		c.resumption.generation = c.base.Number
		origin = originOf(r.attempt, c.base)
	case !r.from.Save.NothingToResume:
		origin = fmt.Sprintf("attempt %d resumes from the save of %s, which is still being uploaded", r.attempt.Number, r.from.At.UTC().Format(time.RFC3339))
	}
	c.startPrograms(origin, rewound.answers)
}

func (c *Committer) startRestored(answers []Answer) {
	r := &c.restore
	g := r.generation
	if why := refusalIn(answers); why != "" {
		c.endRestore(errors.New(why))
		return
	}
	c.resumeFrom(g.SnapshotID, *saveOf(g))
	c.setBase(g)
	c.warnings.restored(c.inheritance(g), g.Number, r.passedOver)
	c.prune.keep(Pin{checkpoint.BeforeResume, c.inheritedNumber(g)})
	c.startPrograms(originOf(r.attempt, g), answers)
}

func (c *Committer) resumeFrom(snapshotID string, save Save) {
	c.lastSave = &save
	c.resumption = resumption{before: save}
	if !save.NothingToResume {
		c.resumption.snapshotID = snapshotID
	}
}

func originOf(attempt protocol.AttemptID, g *checkpoint.Generation) string {
	taken := g.Taken.Format(time.RFC3339)
	switch {
	case g.Number == 0 || g.NothingToResume:
		return ""
	case g.CopyOf != "":
		return fmt.Sprintf("attempt %d resumes from generation %d, a copy of %s, which was saved at %s with a size of %d", attempt.Number, g.Number, g.CopyOf, taken, g.Members)
	}
	return fmt.Sprintf("attempt %d resumes from generation %d, which the job %s/%s saved at %s with a size of %d", attempt.Number, g.Number, g.Namespace, g.Job, taken, g.Members)
}

// startPrograms lets the programs start. restored has the members' answers to the restore.
func (c *Committer) startPrograms(origin string, restored []Answer) {
	r := &c.restore
	origin = withSetAside(origin, r.attempt, restored)
	c.report.Since = c.now.UTC()
	c.report.Resumed = origin
	c.report.ResumedFrom = cmp.Or(c.lastSave, &Save{}).Ended.UTC()
	if origin != "" {
		c.log(origin)
	}
	c.warnings.beginAttempt()
	c.commit.forgetFailure()
	r.forgetFailure()
	c.judge.BeginAttempt()
	c.watch = watch{}
	if c.isShared() && len(restored) > 0 && len(restored[0].Sights) > 0 {
		c.ask(&r.task, seeing, r.members[1:], Request{Op: OpSee, Sights: restored[0].Sights, Patience: cachePatience})
		return
	}
	c.letStart()
}

func (c *Committer) letStart() {
	r := &c.restore
	c.ask(&r.task, starting, r.late, Request{
		Op: OpStart, Attempt: r.attempt, Origin: c.report.Resumed, ResumedFrom: c.report.ResumedFrom, Newest: r.newest,
		Size: len(r.members), Save: *cmp.Or(c.lastSave, &Save{}),
	})
}

// withSetAside adds to what users are told of an attempt's origin which files no save had.
func withSetAside(origin string, attempt protocol.AttemptID, restored []Answer) string {
	count := 0
	example, fate := "", "set aside"
	for _, a := range slices.Backward(restored) {
		if a.SetAside > 0 {
			count += a.SetAside
			example = fmt.Sprintf("%s of rank %d", detect.Shown(a.Example), a.State.Rank)
		}
		if a.Aside != "" {
			example, fate = detect.Shown(a.Example), "moved to "+a.Aside
		}
	}
	if count == 0 {
		return origin
	}
	if origin == "" {
		origin = fmt.Sprintf("attempt %d starts with no save", attempt.Number)
	}
	if count == 1 {
		return fmt.Sprintf("%s; %s was in no whole save, and has been %s", origin, example, fate)
	}
	return fmt.Sprintf("%s; %d files were in no whole save, such as %s, and have been %s", origin, count, example, fate)
}
