package snapshot

// This file is for jobs in which some sidecar is of release 4af02a2, as during an upgrade. That release has no journal.
// It can only snapshot the present, and only once all members have been quiet at one moment.

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/journal"
	"jobwire.io/jobwire/internal/agent/saves"
	"jobwire.io/jobwire/internal/agent/saves/format"
	"jobwire.io/jobwire/internal/protocol/snapshotmsg"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

const (
	// legacyTransferTimeout is long, because such a member says nothing until a transfer has ended.
	legacyTransferTimeout = 10 * time.Minute
	// legacyConcernDelay is how long files may be in no generation before users hear why. A large save may take as long.
	legacyConcernDelay = time.Minute
)

func legacyTimeout(op Op) time.Duration {
	if op == OpUpload || op == OpDownload || op == OpApply || op == OpCommitted {
		return legacyTransferTimeout
	}
	return answerTimeout
}

// legacyState is what the committer remembers between two snapshots of the present.
type legacyState struct {
	// refused has the members' counts of changes at a snapshot that would be refused again. notBefore paces the others.
	refused   []int
	notBefore time.Time
	// finished says that the attempt's last snapshot has been taken.
	finished bool
	// lastRefusal is why the last snapshot came to nothing, and concern what users are told.
	lastRefusal, concern string
}

var errLostTrack = errors.New("a member's sidecar has been restarted, and has lost track of its files; the next attempt mends that")

func changeCounts(states []State) []int {
	return convert(states, func(s State) int { return s.Changes })
}

// snapshotThePresentIfDue is the committer's side.
func (c *Committer) snapshotThePresentIfDue(r *round, then func(error)) {
	states := statesOf(r.members)
	policy := policyOf(states)
	pending := pendingSnapshot(states, true)
	c.lastSave = nil
	c.legacy.concern = c.legacyConcern(states, policy)
	isDue := policy == finalAlways || policy == finalIfWhole || policy == finalIfVerified || (policy == whenSaveEnds && c.areQuiet(states))
	sameBase := !slices.ContainsFunc(states, func(s State) bool { return s.Base != states[0].Base })
	c.legacy.finished = c.legacy.finished || policy == finalLogsOnly || (pending != nil && pending.Final)
	if !sameBase && len(c.laggards(r.members)) == 0 {
		then(errLostTrack)
		return
	}
	if !isDue || !sameBase || c.legacy.finished {
		then(nil)
		return
	}
	snapshot := func(base *checkpoint.Generation) { c.snapshotAllAtPresent(r, base, cmp.Or(pending, &Info{}).ID, then) }
	if c.base != nil && c.base.Number == states[0].Base {
		snapshot(c.base)
		return
	}
	c.try(ReadGeneration{states[0].Base}, func(read Result) {
		if read.Err != nil {
			then(inGeneration(states[0].Base, read.Err))
			return
		}
		c.setBase(read.Generation)
		snapshot(read.Generation)
	})
}

func (c *Committer) areQuiet(states []State) bool {
	unsaved := slices.ContainsFunc(states, func(s State) bool { return s.UnsavedFor > 0 })
	restless := slices.ContainsFunc(states, func(s State) bool { return s.QuietFor < c.Quiet })
	return unsaved && !restless && !c.now.Before(c.legacy.notBefore) && !slices.Equal(changeCounts(states), c.legacy.refused)
}

func (c *Committer) snapshotAllAtPresent(r *round, base *checkpoint.Generation, pendingID string, then func(error)) {
	before := statesOf(r.members)
	began := c.now
	policy := policyOf(before)
	request := Request{Op: OpSnapshot, SnapshotID: c.newID(), PendingID: pendingID, Final: policy.programsEnded()}
	c.tryAsking(r.members, func(*remote) Request { return request }, func(answers []Answer, err error) {
		// Each snapshot reads every directory, and must not keep the members busy.
		c.legacy.notBefore = c.now.Add(10 * c.now.Sub(began))
		// Only if nothing has happened between each member's two answers was there one moment at which all were quiet.
		after := statesOf(r.members)
		if err != nil || policyOf(after) != policy || (policy == whenSaveEnds && !slices.Equal(changeCounts(before), changeCounts(after))) {
			then(err)
			return
		}
		why := refusalIn(answers)
		hasChanges := true
		if why == "" {
			c.legacy.refused = changeCounts(before)
			why, hasChanges = c.validateSnapshot(r.members, base, answers, policy)
		}
		c.legacy.lastRefusal = why
		if why != "" && policy.programsEnded() {
			c.warnings.attempt = "the programs' last files are in no generation: " + why
		}
		if why != "" && policy == finalAlways {
			c.warnings.lastFilesLost = why
		}
		if why != "" || !hasChanges {
			c.legacy.finished = request.Final
			then(nil)
			return
		}
		c.tryAsking(r.members, func(*remote) Request { return Request{Op: OpAccept, SnapshotID: request.SnapshotID} }, func(_ []Answer, err error) {
			if err != nil {
				c.legacy.refused = nil
			}
			c.legacy.finished = request.Final && err == nil
			then(err)
		})
	})
}

// validateSnapshot returns why the members' changes make no generation, if they do not, and whether any file has been written.
func (c *Committer) validateSnapshot(members []*remote, base *checkpoint.Generation, answers []Answer, policy snapshotPolicy) (why string, written bool) {
	files := format.Files{Paths: map[string]bool{}, Changed: map[string]time.Time{}, Slack: slackOf(members) + fileClockTick, Members: len(answers)}
	for i, a := range answers {
		files.CutShort = append(files.CutShort, a.CutShort...)
		written = written || slices.ContainsFunc(a.Changes.Written, func(e checkpoint.Entry) bool { return e.Kind != checkpoint.Folder })
		for name, at := range a.WrittenAt {
			if at := at.Add(members[i].clock.offset); at.After(files.Changed[name]) {
				files.Changed[name] = at
			}
		}
	}
	for _, e := range base.After(convert(answers, func(a Answer) checkpoint.Changes { return a.Changes }), c.members.isExpected) {
		files.Paths[e.Path] = e.Kind == checkpoint.Folder
	}
	unmarked := "no format or marker proves that the save is finished, and not every program has exited 0"
	if c.Marker != "" {
		unmarked = format.Unmarked(files, c.Marker)
	}
	switch verdict := format.Judge(files); {
	case !written || policy == finalAlways:
	case verdict.Unfinished != "":
		why = "the save is unfinished: " + verdict.Unfinished
	case c.Marker != "" || (policy == finalIfVerified && !verdict.Proven):
		why = unmarked
	}
	return why, written
}

func (c *Committer) legacyConcern(states []State, policy snapshotPolicy) string {
	unsavedFor := slices.MaxFunc(states, func(a, b State) int { return cmp.Compare(a.UnsavedFor, b.UnsavedFor) }).UnsavedFor
	if policy != whenSaveEnds || unsavedFor <= max(legacyConcernDelay, 3*c.Quiet) {
		return ""
	}
	busiest := slices.MinFunc(states, func(a, b State) int { return cmp.Compare(a.QuietFor, b.QuietFor) })
	why := cmp.Or(c.legacy.lastRefusal, fmt.Sprintf("rank %d: %s is never quiet for %s", busiest.Rank, saves.Shown(busiest.LastChanged), c.Quiet))
	return why + "; some pods are of an earlier release of jobwire, which needs all files to be closed and quiet"
}

// snapshotThePresent is the member's side.
func (m *Member) snapshotThePresent(c *call) {
	m.performFor(c, Sync{Rescan: true}, func(Result) {
		onDisk := m.journal.OnDisk()
		for _, name := range slices.Sorted(maps.Keys(onDisk)) {
			if f := onDisk[name]; f.Open && f.Role == snapshotmsg.Ordinary {
				m.finishCall(c, refusal(saves.Shown(name)+" is open for writing"))
				return
			}
		}
		m.snapshotAt(c, snapshotmsg.Cut{Position: m.journal.Position(), AsItIs: true}, func(s *journal.Snapshot, changed []string) {
			_, deleted := m.journal.Diff(s)
			c.answer.Changes = checkpoint.Changes{Rank: m.Rank, Deleted: deleted}
			c.answer.WrittenAt = map[string]time.Time{}
			for _, name := range changed {
				f := s.Files[name]
				c.answer.Changes.Written = append(c.answer.Changes.Written, f.Entry(name))
				if f.Role == snapshotmsg.Ordinary || (f.Role == snapshotmsg.Log && !f.Open) {
					c.answer.WrittenAt[name] = time.Unix(0, f.Stamp.Changed)
				}
				if f.Integrity == snapshotmsg.CutShort {
					c.answer.CutShort = append(c.answer.CutShort, name)
				}
			}
			m.finishCall(c, nil)
		})
	})
}
