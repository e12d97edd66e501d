package commit

import (
	"cmp"
	"fmt"
	"path"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// volumeState is that of a member which keeps a folder on a volume that outlives the pod. Its memory lies there too, so its successor goes on from it.
type volumeState struct {
	// isOpen says that it has claimed the folder, and read that memory. isNew says that it has let no attempt start since.
	isOpen, isNew bool
	claim         checkpoint.Claim
	// renewAt is zero while a renewal is under way, and while it has no claim. lostClaim says who has taken that over.
	renewAt   time.Time
	hasClaim  bool
	lostClaim error
	// knowsBase says that the journal has the files of the base generation.
	knowsBase bool
	// judged is the disk as it was when the end of the last attempt was judged, or nil.
	judged journal.Files
	// planned is what a restore that has been staged is to give the folder.
	planned *plan
}

// awaitsOpening reports whether the folder may be opened. A wrapper speaks only once no program of an earlier attempt is left.
func (m *Member) awaitsOpening() bool {
	return m.Lasts() && !m.volume.isOpen && len(m.programs.latest) > 0
}

func (m *Member) latestAttempt() (attempt protocol.AttemptID) {
	for _, name := range m.Containers {
		attempt = cmp.Or(attempt, m.programs.latest[name].Attempt)
	}
	return attempt
}

func (m *Member) open(c *call) {
	if m.volume.isOpen {
		m.finishCall(c, nil)
		return
	}
	claim := m.claimFor(m.latestAttempt(), m.now)
	m.performFor(c, OpenFolder{claim}, func(opened Result) {
		m.volume = volumeState{claim: claim, hasClaim: true, renewAt: m.now.Add(checkpoint.RenewEvery)}
		memory := opened.Memory
		if earlier := memory.Volume; memory.hasFiles() && !m.MayInherit && (earlier.Namespace != m.Namespace || earlier.Job != m.Job) {
			m.finishCall(c, refusal(fmt.Sprintf("%s has the saves of another job, %s/%s; give this job a folder of its own, or to go on from that one's work, delete %s",
				m.Folder(), earlier.Namespace, earlier.Job, path.Join(m.Folder(), checkpoint.StateFolder))))
			return
		}
		m.performFor(c, Resume{memory.Adopted()}, func(r Result) {
			m.resume(memory, r)
			c.answer.LastSave = new(m.memory.Volume.Save)
			m.finishCall(c, nil)
		})
	})
}

// resume goes on from the memory of an earlier sidecar, given how the folder differs from it.
func (m *Member) resume(memory *Memory, folder Result) {
	earlier := memory.Volume
	accepted, onDisk, expected := memory.volumeFiles(folder.Stamps, earlier.URL == m.storeURL())
	m.journal = journal.Resume(m.Rank, accepted, onDisk, earlier.Save.Evidence != checkpoint.ByCrash)
	m.journal.MissRepeats()
	m.takeListing(folder, nil, 0)
	if memory.Finished && earlier.IsJudged {
		m.volume.judged = expected
		for _, held := range memory.Held {
			if f := m.journal.OnDisk()[held.Entry.Path]; held.IsLeftOver && f != nil && f.Stamp.Size == held.Stamp.Size && f.Stamp.Modified == held.Stamp.Modified {
				m.volume.judged[held.Entry.Path] = f
			}
		}
	}
	if pending := earlier.Pending; pending != nil && !pending.Save.NothingToResume {
		m.snapshots = []*heldSnapshot{{Info: *pending, Snapshot: m.journal.AcceptedSnapshot()}}
	}

	memory.Tenure = m.memory.Tenure
	m.memory = *memory
	m.memory.Held = nil
	m.memory.Finished = memory.Finished || earlier.Namespace != m.Namespace || earlier.Job != m.Job
	// An attempt's number is used again if no pod that knew of it is left.
	if earlier.Holder != m.Claim.Holder && !follows(m.latestAttempt(), memory.Started) {
		m.memory.Started.Epoch += " before"
	}
	if earlier.URL != m.storeURL() {
		m.memory.Base, m.memory.BaseSnapshotID, m.memory.Newest = 0, "", 0
	}
	m.memory.Volume.Save.NothingToResume = earlier.Save.NothingToResume || earlier.Save.ID == ""
	m.hasWholeView = false
	m.volume.isOpen = true
	m.volume.isNew = true
	m.followStartedPrograms()
}

func (c Config) storeURL() string {
	if c.HasStore() {
		return c.URL
	}
	return ""
}

// volumeFiles returns the last accepted snapshot, the part of it that is unchanged on the disk, and the part that was there when the memory was stored.
func (m *Memory) volumeFiles(unchanged map[string]track.Stamp, isOfThisStore bool) (accepted, onDisk, expected journal.Files) {
	accepted, onDisk, expected = journal.Files{}, journal.Files{}, journal.Files{}
	for _, held := range m.Held {
		if held.IsLeftOver {
			continue
		}
		name := held.Entry.Path
		f := held.file()
		accepted[name] = f
		if !held.IsAbsent {
			expected[name] = f
		}
		if held.Entry.Size > 0 && (len(held.Entry.Pieces) == 0 || !isOfThisStore) {
			f.Content.Stored = false
			f.Content.Pieces = nil
		}
		if stamp, isThere := unchanged[name]; isThere {
			f.Stamp = stamp
			onDisk[name] = f
			if !f.Content.Stored {
				f.Content.Handle = track.InPlace
			}
		}
	}
	return accepted, onDisk, expected
}

// renewClaim keeps other jobs from the folder, or frees it for a sidecar that is leaving.
func (m *Member) renewClaim() {
	v := &m.volume
	isLeaving := m.committerNeedsNothing() && len(m.calls.others) == 0
	if !v.hasClaim || v.renewAt.IsZero() || (!isLeaving && m.now.Before(v.renewAt)) {
		return
	}
	v.renewAt = time.Time{}
	v.claim.Renewed = m.now.UTC()
	if isLeaving {
		v.claim.Renewed = time.Time{}
	}
	m.perform(RenewFolder{v.claim}, func(r Result) {
		v.renewAt = m.now.Add(checkpoint.RenewEvery)
		if checkpoint.IsTaken(r.Err) {
			v.lostClaim = r.Err
		}
		v.hasClaim = !isLeaving && v.lostClaim == nil
	})
}
