package commit

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"syscall"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// This file restores a folder on a volume that outlives the pod. It deletes no file there, and cuts none.

// AsideFolder is where such a folder keeps the files that a restore has taken out of the way.
const AsideFolder = protocol.ReservedPrefix + "aside"

// maxSights is how many of a restore's changes each member looks for. Opening one's folder shows it the others there.
const maxSights = 16

// plan is what a restore is to give the folder.
type plan struct {
	target journal.Files
	// generation is nil for a return to the last accepted snapshot. view has the files that it gives.
	generation *checkpoint.Generation
	view       journal.Files
}

// survey takes the files that it finds for the newest state, and says what that is.
func (m *Member) survey(c *call) {
	m.beforeRestore(c, func() {
		judged := m.volume.judged
		switch hasRun := m.memory.Started.Epoch != ""; {
		case judged != nil:
		case hasRun && !c.request.IsOneFolder:
			// One member's part of a save is no state to go on from.
			judged = m.journal.OnDisk()
		default:
			judged = m.journal.Accepted()
		}
		found := m.journal.AcceptFound(judged, c.request.IsOneFolder)
		m.volume.judged = maps.Clone(m.journal.OnDisk())
		m.memory.Finished = true

		state := &m.memory.Volume
		if written := lastWrite(found); !written.IsZero() || m.sync.folder.Err != nil {
			state.Save = Save{ID: c.request.SnapshotID, Evidence: checkpoint.ByCrash, Ended: written, BeganAfresh: state.Save.BeganAfresh}
		} else if lastWrite(m.journal.WayBack()).IsZero() || state.IsPartial {
			state.Save = Save{NothingToResume: true}
		}
		c.answer.LastSave = new(state.Save)
		m.finishCall(c, nil)
	})
}

// lastWrite returns the zero time if none of some files is one that a program could resume from.
func lastWrite(files journal.Files) (last time.Time) {
	for name, f := range files {
		if at := time.Unix(0, f.Stamp.Modified); !f.Stamp.IsFolder() && !format.IsEventFile(name) && at.After(last) {
			last = at
		}
	}
	return last
}

func (m *Member) downloadToVolume(c *call) {
	r := c.request
	switch {
	case !r.GoesBack:
		m.withView(c, r.Generation, func(g *checkpoint.Generation) { m.stageOnVolume(c, m.planGeneration(g)) })
	case r.SnapshotID != "" && r.SnapshotID != m.memory.Volume.SnapshotID:
		m.finishCall(c, errForgotten)
	default:
		m.stageOnVolume(c, &plan{target: m.journal.WayBack()})
	}
}

// planGeneration leaves the files that no generation has had and no save has written, unless the user has asked for a rollback.
func (m *Member) planGeneration(g *checkpoint.Generation) *plan {
	p := &plan{generation: g, view: m.filesOf(g)}
	p.target = maps.Clone(p.view)
	isRollback := m.memory.Abandoned || (g.RolledBack && g.Number > m.memory.Newest)
	for name, f := range m.journal.WayBack() {
		isFound := f.IsStream() && !f.Content.Stored && !isRollback
		if m.journal.OnDisk()[name] != nil && (isFound || (format.IsEventFile(name) && !f.Stamp.IsFolder())) {
			m.journal.Keep(p.target, name)
		}
	}
	return p
}

func (m *Member) stageOnVolume(c *call, p *plan) {
	restore, err := m.restoreOf(p.target)
	if err != nil {
		m.finishCall(c, err)
		return
	}
	c.reads = p.target
	c.transfer = m.perform(Stage{restore}, func(r Result) {
		c.transfer = 0
		if isFull := errors.Is(r.Err, syscall.ENOSPC) || errors.Is(r.Err, syscall.EDQUOT); isFull && p.generation == nil {
			r.Err = refusal(r.Err.Error())
		}
		m.volume.planned = p
		c.answer.Wants = r.Wants
		m.finishCall(c, r.Err)
	})
}

// restoreOf fails if the bytes of some file can no longer be had.
func (m *Member) restoreOf(target journal.Files) (Restore, error) {
	if err := m.sync.folder.Err; err != nil {
		return Restore{}, refusal(err.Error())
	}
	restore := m.planRestore(target)
	restore.Surplus = m.journal.Surplus(target)
	restore.Aside = path.Join(AsideFolder, fmt.Sprint(m.now.UTC().Format("20060102T150405.000"), "-attempt-", m.memory.Started.Number))
	for _, e := range restore.Entries {
		if handle, isHeld := restore.Held[e.Path]; isHeld && e.Size > 0 && (handle == 0 || handle == track.InPlace) {
			return Restore{}, refusal("the earlier " + detect.Shown(e.Path) + " has been overwritten or deleted, and no store has it")
		}
	}
	return restore, nil
}

func (m *Member) applyToVolume(c *call) {
	p := m.volume.planned
	m.volume.planned = nil
	if c.request.Stays {
		m.stay(c)
		return
	}
	if p == nil {
		m.finishCall(c, errForgotten)
		return
	}
	restore, err := m.restoreOf(p.target)
	if err != nil {
		m.finishCall(c, errors.New(err.Error()))
		return
	}
	m.describeChanges(&c.answer, restore)
	state := &m.memory.Volume
	if g := p.generation; g != nil {
		m.snapshots = nil
		state.IsPartial = true
		state.SnapshotID = g.SnapshotID
		state.Save = *saveOf(g)
		state.Save.NothingToResume = g.NothingToResume || lastWrite(p.target).IsZero()
	}
	// A successor finishes a restore that is interrupted.
	m.journal.Intend(p.target)
	m.replaceFiles(c, p.target, restore, func(target, onDisk journal.Files) {
		base := m.journal.Base()
		if g := p.generation; g != nil {
			base = partOf(target, p.view)
			m.goOnFrom(g.Number, g.SnapshotID, g.Evidence != checkpoint.ByCrash)
			m.hasWholeView = true
		}
		m.beginAfresh(c, base, target, onDisk)
	})
}

// stay leaves the files as they are.
func (m *Member) stay(c *call) {
	target := maps.Clone(m.journal.OnDisk())
	save := &m.memory.Volume.Save
	*save = Save{ID: c.request.SnapshotID, Evidence: checkpoint.ByCrash, Ended: lastWrite(target), BeganAfresh: save.BeganAfresh}
	m.replaceFiles(c, target, Restore{Stays: true, Entries: m.planRestore(target).Entries}, func(target, onDisk journal.Files) {
		m.beginAfresh(c, m.journal.Base(), target, onDisk)
	})
}

func (m *Member) beginAfresh(c *call, base, target, onDisk journal.Files) {
	state := &m.memory.Volume
	m.journal.Reset(base, target, onDisk, state.Save.Evidence != checkpoint.ByCrash)
	m.volume.judged = nil
	m.memory.Rewound = c.request.Attempt
	m.resumable = !state.Save.NothingToResume
	state.IsPartial = false
	c.answer.LastSave = new(state.Save)
}

// describeChanges tells users what is set aside, and the other members what to wait for.
func (m *Member) describeChanges(a *Answer, restore Restore) {
	var sights []Sight
	for _, e := range restore.Entries {
		if e.Kind == checkpoint.File && !restore.Present[e.Path] {
			sights = append(sights, Sight{Path: e.Path, Size: e.Size, Modified: e.Time.UnixNano()})
		}
	}
	for _, name := range restore.Surplus {
		if _, isReplaced := slices.BinarySearchFunc(restore.Entries, name, checkpoint.ByPath); !isReplaced {
			sights = append(sights, Sight{Path: name, Absent: true})
		}
		if !m.journal.OnDisk()[name].Stamp.IsFolder() {
			a.SetAside++
			a.Example = name
			a.Aside = path.Join(m.Folder(), restore.Aside)
		}
	}
	for i := 0; i < len(sights); i += len(sights)/maxSights + 1 {
		a.Sights = append(a.Sights, sights[i])
	}
}
