package commit

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// This file has the phases of the task poll that take a snapshot.

// watch is whose folders the judge follows.
type watch struct {
	attempt protocol.AttemptID
	members []*remote
	// finished says that the attempt's last snapshot has been taken.
	finished bool
}

func (w watch) isActive() bool { return len(w.members) > 0 && !w.finished }

func (c *Committer) snapshotIfDue() {
	p := &c.poll
	p.states = c.inKeepersAttempt(p.states)
	if !p.isComplete() || policyOf(p.states) == never || c.restore.isRunning() {
		c.startWork(nil)
		return
	}
	if err := c.unreadable(p.states); err != nil {
		c.watch = watch{}
		c.startWork(err)
		return
	}
	if pending := pendingSnapshot(p.states); c.lastSave == nil && pending != nil {
		c.lastSave = &pending.Save
	}
	if c.lastSave == nil {
		c.perform(&p.task, readingLastSave, ReadGeneration{newestBase(p.states).Base})
		return
	}
	// A sidecar that has been restarted has lost its snapshots.
	if c.watch.attempt != p.states[0].Started || !slices.Equal(c.watch.members, p.keepers) {
		c.watch = watch{attempt: p.states[0].Started, members: p.keepers}
		c.judge.Forget()
	}
	c.followResumption(p.states)
	for _, s := range p.states {
		c.report.HeldBack = max(c.report.HeldBack, s.HeldBack.Truncate(time.Second))
	}
	p.snapshot = detect.Snapshot{Occasion: c.occasion(), Slack: slackOf(p.keepers), Members: len(p.members)}
	if p.snapshot.Occasion == detect.NotYet {
		c.startWork(nil)
		return
	}
	p.snapshot.ID = c.newID()
	c.askEach(&p.task, takingSnapshot, p.keepers, c.snapshotRequests())
}

// takeLastSave is for a committer that has come in the middle of an attempt. With the store away, saves are still found.
func (c *Committer) takeLastSave(read Result) {
	c.lastSave = &Save{ID: c.poll.states[0].BaseSnapshotID}
	if read.Err == nil {
		c.lastSave = saveOf(read.Generation)
		c.setBase(read.Generation)
	}
	c.pollSoon()
	c.endPoll(nil)
}

func (c *Committer) occasion() detect.Occasion {
	policy := policyOf(c.poll.states)
	switch {
	case c.watch.finished || policy == waitForPrograms:
		return detect.NotYet
	case policy.programsEnded():
		return detect.AtEnd
	}
	activity := detect.Join(convert(c.poll.states[:len(c.poll.keepers)], func(s State) detect.Activity {
		s.Activity.OpenRank = s.Rank
		return s.Activity
	}))
	return c.judge.Occasion(c.now, activity, policy == whileStopping)
}

func (c *Committer) snapshotRequests() []Request {
	p := &c.poll
	request := Request{Op: OpSnapshot, SnapshotID: p.snapshot.ID, Candidate: c.judge.Candidate(), Slack: p.snapshot.Slack, Final: p.snapshot.Occasion == detect.AtEnd}
	if c.isShared() {
		request.Stop = c.commonStop()
	}
	// The times are the committer's.
	byName := map[string][]track.Move{}
	namesOf := make([]pathSet, len(p.keepers))
	for i, from := range p.keepers {
		namesOf[i] = pathSet{}
		for _, move := range p.states[i].Moves {
			move.At = move.At.Add(from.clock.offset)
			byName[detect.Name(move.Path)] = append(byName[detect.Name(move.Path)], move)
			namesOf[i][detect.Name(move.Path)] = true
		}
	}
	requests := slices.Repeat([]Request{request}, len(p.keepers))
	for i, to := range p.keepers {
		// Members that each make the same move do so for their own files alone.
		for _, name := range slices.Sorted(maps.Keys(byName)) {
			if !namesOf[i][name] {
				requests[i].Moves = append(requests[i].Moves, byName[name]...)
			}
		}
		for j := range requests[i].Moves {
			requests[i].Moves[j].At = requests[i].Moves[j].At.Add(-to.clock.offset)
		}
		slices.SortStableFunc(requests[i].Moves, func(a, b track.Move) int { return a.At.Compare(b.At) })
	}
	return requests
}

func (c *Committer) judgeSnapshot(answers []Answer) {
	p := &c.poll
	if refusalIn(answers) != "" {
		c.startWork(nil)
		return
	}
	isOneMoment := true
	for i, m := range p.keepers {
		m.movesTaken = p.states[i].MoveCount
		isOneMoment = isOneMoment && answers[i].State.Activity.Changes == p.states[i].Activity.Changes
		answers[i].Account.Shift(m.clock.offset)
		p.snapshot.Accounts = append(p.snapshot.Accounts, answers[i].Account)
	}
	if !isOneMoment && p.snapshot.Occasion < detect.WhenOverdue {
		c.startWork(nil)
		return
	}
	p.snapshot.Ending = detect.Ending{
		Succeeded:  policyOf(p.states) == afterSuccess,
		ExitedZero: !anyProgram(p.states, func(p protocol.Program) bool { return p.State == protocol.ProgramFailed }),
		Killed:     anyProgram(p.states, func(p protocol.Program) bool { return p.Killed }),
		Unseen:     slices.ContainsFunc(p.states, func(s State) bool { return s.Vanished }),
	}
	p.decision = c.judge.Decide(c.now, p.snapshot)
	// What the others have renamed or deleted has not reached the volume of a member whose pod has vanished.
	if p.snapshot.Ending.Unseen && !c.isOneFolder() {
		p.decision = detect.Decision{}
	}
	if p.decision.Why != "" && anyProgram(p.states, isInterrupted) {
		c.warnings.attempt = "the programs' last files are in no generation: " + p.decision.Why
	}
	if p.decision.ID == "" {
		c.endSnapshot()
		return
	}
	p.save = Save{ID: p.decision.ID, Evidence: p.decision.Evidence, Number: p.decision.Save, Ended: p.decision.Ended}
	c.ask(&p.task, preparing, p.keepers, Request{Op: OpPrepare, SnapshotID: p.decision.ID, SetAside: p.decision.SetAside, Save: p.save})
}

func (c *Committer) acceptSnapshot(answers []Answer) {
	p := &c.poll
	if why := refusalIn(answers); why != "" {
		c.skip(why, p.decision.Evidence == checkpoint.BySuccess)
		c.endSnapshot()
		return
	}
	if !slices.ContainsFunc(answers, func(a Answer) bool { return a.Changed }) {
		c.endSnapshot()
		return
	}
	c.checkResumption(p.decision, statesOf(p.keepers))
	c.lastSave = c.describeSave(answers)
	keep := []string{newestBase(statesOf(p.members)).BaseSnapshotID}
	// What is left of the grace period is for the newest save.
	isUrgent := p.save.Number > 0 && !c.isShared() && anyProgram(p.states, isInterrupted)
	if isUrgent && c.commit.phase == uploading {
		c.commit.overtaken = true
	} else if c.commit.isRunning() {
		keep = append(keep, c.commit.info.ID)
	}
	c.ask(&p.task, accepting, p.keepers, Request{Op: OpAccept, SnapshotID: p.decision.ID, Save: *c.lastSave, Keep: keep})
}

func (c *Committer) endSnapshot() {
	p := &c.poll
	if p.decision.Again {
		c.pollSoon()
	} else if p.snapshot.Occasion == detect.AtEnd {
		c.watch.finished = true
	}
	c.startWork(nil)
}

// describeSave says what a snapshot has, from what the members have answered about it.
func (c *Committer) describeSave(answers []Answer) *Save {
	save := c.poll.save
	last := c.lastSave
	hasSave := last.ID != "" && !last.NothingToResume
	isResumable := hasSave || save.Number > 0 || slices.ContainsFunc(answers, func(a Answer) bool { return a.Resumable })
	switch {
	case !isResumable:
		save.Evidence = checkpoint.LogsAlone
		save.NothingToResume = true
		save.Ended = time.Time{}
	// A program that saves only to streams has no other saves to keep.
	case save.Evidence == "" && (!hasSave || last.Evidence == checkpoint.LogsAlone || last.Evidence == checkpoint.ByCrash):
		save.Evidence = checkpoint.ByCrash
		save.Ended = c.now
	case save.Evidence == "":
		save.ID = last.ID
		save.Evidence = last.Evidence
		save.Ended = last.Ended
	}
	save.BeganAfresh = last.BeganAfresh
	if c.resumption.ignored {
		save.BeganAfresh = c.report.Since
	}
	save.Succeeded = c.poll.decision.Evidence == checkpoint.BySuccess
	save.Attempt = c.watch.attempt.Number
	save.Members = len(c.poll.members)
	save.SelfContained = true
	for _, a := range answers {
		if a.Wrote {
			save.Writers++
		}
		save.Bytes += a.Bytes
		isLikeTheFirst := a.State.Base == answers[0].State.Base && (c.Own || a.Paths == answers[0].Paths)
		save.SelfContained = save.SelfContained && (len(answers) == 1 || (a.State.HasWholeView && isLikeTheFirst))
	}
	return &save
}

// saveOf describes the save in a generation.
func saveOf(g *checkpoint.Generation) *Save {
	return &Save{
		ID: cmp.Or(g.SaveID, g.SnapshotID), Evidence: g.Evidence, Ended: g.HoldsWorkUntil(), BeganAfresh: g.BeganAfresh, Members: g.Members, NothingToResume: g.NothingToResume,
	}
}
