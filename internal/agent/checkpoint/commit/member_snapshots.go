package commit

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
	"jobwire.io/jobwire/internal/agent/checkpoint/poll"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// heldSnapshot is a snapshot that has not been committed.
type heldSnapshot struct {
	Info
	*journal.Snapshot
	// uploaded has the entries of its changes, once they are in the store.
	uploaded []checkpoint.Entry
}

// isInLastSave reports whether a file was written with the newest of the snapshot's files.
func (s *heldSnapshot) isInLastSave(f *journal.File) bool {
	return !f.IsStream() && !f.Stamp.IsFolder() && (f.Save() == 0 || f.Save() >= s.Save.Number)
}

const (
	errForgotten = refusal("its sidecar has forgotten the snapshot")
	errOvertaken = refusal("a later save goes first")
)

func (m *Member) held(id string) *heldSnapshot {
	if i := slices.IndexFunc(m.snapshots, func(s *heldSnapshot) bool { return s.ID == id }); i >= 0 {
		return m.snapshots[i]
	}
	return nil
}

// keepSnapshots forgets all but some snapshots, and cancels the upload of any other.
func (m *Member) keepSnapshots(keep func(*heldSnapshot) bool) {
	m.snapshots = slices.DeleteFunc(m.snapshots, func(s *heldSnapshot) bool { return !keep(s) })
	for _, c := range m.calls.uploads {
		if c.request.Op == OpUpload && c.transfer != 0 && m.held(c.request.SnapshotID) == nil {
			c.overtaken = true
			m.effects.Cancel = append(m.effects.Cancel, c.transfer)
		}
	}
	m.freeBytes()
}

func (m *Member) takeListing(r Result, moves []track.Move, slack time.Duration) {
	m.takeFolder(r.Folder)
	m.journal.Take(r.Listing, moves, slack)
	m.restless = r.Listing.Restless
}

func (m *Member) takeSnapshot(c *call) {
	if m.memory.Abandoned {
		m.finishCall(c, refusal("the checkpoint has been rolled back"))
		return
	}
	look := Look{}
	if c.request.Final {
		look.Writing = &poll.Writing{Ended: true}
	}
	m.perform(List{look}, func(r Result) {
		m.takeListing(r, c.request.Moves, c.request.Slack)
		s := &heldSnapshot{Info: Info{ID: c.request.SnapshotID, At: m.now, Final: c.request.Final}, Snapshot: m.journal.Snapshot()}
		var candidate *journal.Snapshot
		if held := m.held(c.request.Candidate); held != nil {
			candidate = held.Snapshot
		}
		c.answer.Account = m.journal.Account(candidate, *cmp.Or(c.request.Stop, &m.programs.stop), m.Marker)
		if c.request.Final && m.volume.isOpen && r.Folder.Err == nil {
			m.volume.judged = maps.Clone(m.journal.OnDisk())
		}
		m.snapshots = append(m.snapshots, s)
		m.keepSnapshots(func(other *heldSnapshot) bool { return other == s || other.Accepted || other.ID == c.request.Candidate })
		if m.starved {
			m.effects.Secure = append(m.effects.Secure, s.Handles()...)
		}
		m.finishCall(c, r.Folder.Err)
	})
}

// prepare tells the committer whether a snapshot needs this member, and whether all members have written the same paths.
func (m *Member) prepare(c *call) {
	s := m.held(c.request.SnapshotID)
	if s == nil {
		m.finishCall(c, errForgotten)
		return
	}
	s.Save = c.request.Save
	m.journal.SetAside(s.Snapshot, c.request.SetAside)
	changed, deleted := m.journal.Diff(s.Snapshot)
	// On a volume that outlives the pod, a save is worth knowing of even if it cannot be uploaded.
	if lost := s.FirstLost(changed); lost != "" && !m.Lasts() {
		m.starved = true
		m.finishCall(c, fmt.Errorf("%s %w", detect.Shown(lost), ErrOverwritten))
		return
	}
	c.answer.Changed = len(changed)+len(deleted) > 0
	if slices.ContainsFunc(m.snapshots, func(s *heldSnapshot) bool { return s.Accepted }) || (m.Lasts() && !m.HasStore()) {
		c.answer.Changed = m.journal.IsNews(s.Snapshot)
	}
	c.answer.Changed = c.answer.Changed || (s.Save.Number > 0 && s.HasPendingWrites())
	if m.IsWorkdir && len(deleted) == 0 && !slices.ContainsFunc(changed, func(name string) bool { return !s.Files[name].Stamp.IsFolder() }) {
		c.answer.Changed = false
	}
	paths := sha256.New()
	for _, name := range changed {
		f := s.Files[name]
		isLog := format.IsEventFile(name) || (f.IsStream() && f.Content.IsText)
		// A program that has come to rest may have saved by appending.
		isState := !isLog || (s.Save.Evidence == checkpoint.LogsAlone && !format.IsEventFile(name))
		c.answer.Resumable = c.answer.Resumable || (isState && !f.Stamp.IsFolder())
		if !isLog && !f.Stamp.IsFolder() {
			c.answer.Wrote = true
			_, _ = fmt.Fprintf(paths, "%q %t", name, s.isInLastSave(f)) // a hash never fails
		}
	}
	c.answer.Paths = string(paths.Sum(nil))
	s.Wrote = c.answer.Wrote
	for _, f := range s.Files {
		if f.Content.Owner == m.Rank {
			c.answer.Bytes += f.Stamp.Size
		}
	}
	m.finishCall(c, nil)
}

func (m *Member) accept(c *call) {
	s := m.held(c.request.SnapshotID)
	if s == nil {
		m.finishCall(c, errForgotten)
		return
	}
	s.Accepted = true
	s.Save = c.request.Save
	m.journal.Accept(s.Snapshot, s.Save.Number, s.Final)
	m.effects.Secure = append(m.effects.Secure, s.Handles()...)
	m.keepSnapshots(func(other *heldSnapshot) bool { return other == s || slices.Contains(c.request.Keep, other.ID) })
	if !m.volume.isOpen {
		m.finishCall(c, nil)
		return
	}
	m.memory.Volume.SnapshotID = s.ID
	m.memory.Volume.Save = s.Save
	m.storeMemory(m.memory, func() { m.finishCall(c, nil) })
}

// abort forgets a snapshot, and what has been uploaded of it.
func (m *Member) abort(c *call) {
	m.keepSnapshots(func(s *heldSnapshot) bool { return s.ID != c.request.SnapshotID })
	m.starved = true
	// What stays in the store goes with the next pruning.
	m.perform(DiscardUploads{}, func(Result) { m.finishCall(c, nil) })
}
