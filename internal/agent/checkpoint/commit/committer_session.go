package commit

import (
	"cmp"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// session is the committer's reading of the members' journals in one attempt. It ends if any event may have been missed.
type session struct {
	id      string
	attempt protocol.AttemptID
	ranks   []int
	// detector is nil once the session has finished.
	detector *detect.Detector
	// received has the Seq of each rank's last event.
	received    map[int]int
	lastEventAt time.Time
	concern     detect.Concern
	// paused says that the present round reads no events.
	paused bool
	// finished says that the attempt's last snapshot has been taken, by the finishers.
	finished  bool
	finishers []*remote
}

func (c *Committer) newSession(members []*remote, attempt protocol.AttemptID) *session {
	ranks := convert(members, func(m *remote) int { return m.Rank })
	seesEveryWrite := !slices.ContainsFunc(members, func(m *remote) bool { return m.state.Polling })
	settings := detect.Settings{Quiet: cmp.Or(c.Quiet, protocol.DefaultQuiet), Cycles: c.Auto && seesEveryWrite, Marker: c.Marker, Ranks: ranks, Since: c.now, MaxFiles: c.Memory.Entries()}
	settings.HasSave = c.lastSave != nil && c.lastSave.ID != "" && !c.lastSave.NothingToResume
	if c.lastSave != nil && c.lastSave.Members == len(ranks) {
		settings.Shapes = c.lastSave.Shapes
	}
	return &session{id: c.newID(), attempt: attempt, ranks: ranks, detector: detect.New(settings), received: map[int]int{}}
}

func (s *session) isFinished() bool { return s != nil && s.finished }

// statusRequest asks a member for its events too, if the session reads any.
func (s *session) statusRequest(m *remote) Request {
	if s == nil || s.finished || s.paused {
		return Request{Op: OpStatus}
	}
	return Request{Op: OpStatus, Session: s.id, Received: s.received[m.Rank], UploadUnverified: s.concern.Endless}
}

// checkSession ends a session that no longer fits the members. While one is away, the others keep their events.
func (c *Committer) checkSession(r *round) {
	s := c.session
	if s == nil {
		return
	}
	s.paused = !r.complete() || c.restore.running
	sameRanks := slices.EqualFunc(r.members, s.ranks, func(m *remote, rank int) bool { return m.Rank == rank })
	// A sidecar that has been restarted has lost its part of the last snapshot.
	sameMembers := sameRanks && (!s.finished || slices.Equal(r.members, s.finishers))
	if (!s.finished && s.detector.Overflowed()) || (!s.paused && !sameMembers) {
		c.session = nil
	}
}

// followSession gives the detector the members' events, and takes a snapshot if it finds that a save has ended.
func (c *Committer) followSession(r *round, answers []Answer, then func(error)) {
	s := c.session
	states := statesOf(r.members)
	if s != nil && s.attempt == states[0].Started && (s.finished || s.paused) {
		then(nil)
		return
	}
	if s == nil || s.attempt != states[0].Started || slices.ContainsFunc(answers, func(a Answer) bool { return a.Session != s.id }) {
		c.beginSessionLate(r, then)
		return
	}
	through := c.now
	for i, m := range r.members {
		events := answers[i].Events
		for j := range events {
			events[j].At = events[j].At.Add(m.clock.offset)
			s.received[m.Rank] = events[j].Seq
			s.lastEventAt = c.now
		}
		s.detector.Add(m.Rank, events)
		if own := answers[i].Through.Add(m.clock.offset); own.Before(through) {
			through = own
		}
	}
	r.busy = c.now.Sub(s.lastEventAt) < idlePollInterval
	s.detector.Advance(through, slackOf(r.members))
	if files := s.detector.Files(); files > c.Memory.Entries() {
		c.session = nil
		then(overAllMembers(c.Memory.Check(files, 0)))
		return
	}
	s.concern = s.detector.Concern()

	// The states must be those that came with the events, and not any later.
	policy := policyOf(convert(answers, func(a Answer) State { return a.State }))
	if slices.ContainsFunc(answers, func(a Answer) bool { return a.More }) {
		c.pollSoon()
		// The last snapshot needs every event.
		if policy.programsEnded() {
			then(nil)
			return
		}
	}
	if policy.programsEnded() && policy != never {
		s.concern = detect.Concern{}
		if why := s.detector.Finish(endingOf(policy, states)); why != "" && policy == finalAlways {
			c.skip(why, true)
		} else if why != "" {
			c.warnings.attempt = "the programs' last files are in no generation: " + why
		}
	}
	cut := s.detector.TakeCut()
	done := func(err error) {
		s.finished = policy.programsEnded()
		if s.finished {
			s.detector = nil
			s.finishers = r.members
		}
		// The cut has been used up, so only a new session can find it again.
		if err != nil && c.session == s {
			c.session = nil
		}
		then(err)
	}
	if cut == nil {
		done(nil)
		return
	}
	c.snapshotCut(r, cut, policy, done)
}

// beginSessionLate begins a session in an attempt that is under way, as after a sidecar's restart.
func (c *Committer) beginSessionLate(r *round, then func(error)) {
	begin := func() {
		c.session = c.newSession(r.members, r.members[0].state.Started)
		c.pollSoon()
		then(nil)
	}
	if pending := pendingSnapshot(statesOf(r.members)); c.lastSave == nil && pending != nil {
		c.lastSave = &pending.Save
	}
	if c.lastSave != nil {
		begin()
		return
	}
	base := slices.MaxFunc(statesOf(r.members), func(a, b State) int { return a.Base - b.Base }).Base
	c.try(ReadGeneration{base}, func(result Result) {
		// With the store away, saves are still found, though nothing is known of their shape.
		c.lastSave = &snapshotmsg.Save{ID: r.members[0].state.BaseSnapshotID}
		if result.Err == nil {
			c.lastSave = saveOf(result.Generation)
			c.setBase(result.Generation)
		}
		begin()
	})
}

func endingOf(policy snapshotPolicy, states []State) detect.Ending {
	switch {
	case policy == finalAlways:
		return detect.Succeeded
	case policy == finalIfWhole:
		return detect.ExitedZero
	case policy == finalLogsOnly:
		return detect.Failed
	case anyProgram(states, func(p protocol.Program) bool { return p.Killed }):
		return detect.Killed
	}
	return detect.Exited
}

// snapshotCut has each member take its part of a cut. If all can, it accepts the snapshot.
func (c *Committer) snapshotCut(r *round, cut *detect.Cut, policy snapshotPolicy, then func(error)) {
	id, sessionID := c.newID(), c.session.id
	c.tryAsking(r.members, func(m *remote) Request {
		return Request{Op: OpSnapshot, SnapshotID: id, Final: policy.programsEnded(), Session: sessionID, Cut: cut.Members[m.Rank]}
	}, func(answers []Answer, err error) {
		if err != nil {
			then(err)
			return
		}
		why := refusalIn(answers)
		if why == "" && !slices.ContainsFunc(answers, func(a Answer) bool { return a.Changed }) {
			then(nil)
			return
		}
		// A later cut of logs alone includes this save, whether or not it is accepted now.
		save := c.describeSave(id, cut, answers)
		save.Succeeded = policy == finalAlways
		c.lastSave = &save
		if why != "" {
			c.skip(why, save.Succeeded)
			then(nil)
			return
		}
		keep := []string{c.committing, newestBase(statesOf(r.members)).BaseSnapshotID}
		c.tryAsking(r.members, func(*remote) Request {
			return Request{Op: OpAccept, SnapshotID: id, Save: save, Keep: keep}
		}, func(_ []Answer, err error) { then(err) })
	})
}

// describeSave says what a snapshot has, from what the members have answered about it.
func (c *Committer) describeSave(id string, cut *detect.Cut, answers []Answer) snapshotmsg.Save {
	save := snapshotmsg.Save{ID: id, Evidence: string(cut.Evidence), Ended: cut.At}
	if cut.Evidence == "" {
		last := c.lastSave
		hasSave := last.ID != "" && !last.NothingToResume
		switch {
		// A program that saves only by appending, or to a database, has no other saves to keep.
		case cut.Resumable && (!hasSave || last.Evidence == checkpoint.LogsAlone):
			save.Evidence = checkpoint.LogsAlone
		case hasSave:
			save.ID = last.ID
			save.Evidence = last.Evidence
			save.Ended = last.Ended
		default:
			save.Evidence = checkpoint.LogsAlone
			save.NothingToResume = true
			save.Ended = time.Time{}
		}
	}
	save.Attempt = c.session.attempt.Number
	save.Members = len(answers)
	save.Shapes = cut.Shapes
	save.SelfContained = true
	for _, a := range answers {
		if a.Wrote {
			save.Writers = append(save.Writers, a.State.Rank)
		}
		needsOthers := !a.State.HasWholeView || a.State.Base != answers[0].State.Base || (!c.Own && a.Paths != answers[0].Paths)
		save.SelfContained = save.SelfContained && (len(answers) == 1 || !needsOthers)
	}
	return save
}

// saveOf describes the save in a generation.
func saveOf(g *checkpoint.Generation) *snapshotmsg.Save {
	return &snapshotmsg.Save{
		ID: cmp.Or(g.SaveID, g.SnapshotID), Evidence: g.Evidence, Ended: g.HoldsWorkUntil(), Members: g.Members, NothingToResume: g.NothingToResume,
		Shapes: convert(g.Shapes, func(s checkpoint.Shape) snapshotmsg.Shape {
			return snapshotmsg.Shape{Repeated: s.Repeated, Parts: convert(s.Parts, func(p checkpoint.ShapePart) snapshotmsg.ShapePart { return snapshotmsg.ShapePart(p) })}
		}),
	}
}

func storedShapes(shapes []snapshotmsg.Shape) []checkpoint.Shape {
	return convert(shapes, func(s snapshotmsg.Shape) checkpoint.Shape {
		return checkpoint.Shape{Repeated: s.Repeated, Parts: convert(s.Parts, func(p snapshotmsg.ShapePart) checkpoint.ShapePart { return checkpoint.ShapePart(p) })}
	})
}
