package commit

import (
	"slices"

	"jobwire.io/jobwire/internal/protocol"
)

// This file gives a member its rank, under jobwire.io/size. One that takes a rank over is like a new pod, which happens to have some files.

// placement is what a member knows of that.
type placement struct {
	// told is the last that the driver has been given, or nil.
	told *protocol.Place
	// waiting is a wrapper's last word, while that is for a tenure which the member has yet to begin.
	waiting *protocol.Program
	// isStoring says that the memory of a new tenure is being stored.
	isStoring bool
}

// takePlace reports whether a wrapper's word can be taken now.
func (m *Member) takePlace(p protocol.Program) bool {
	pl := &m.placement
	switch {
	case p.Place == nil:
	case p.Place.Tenure() != m.memory.Tenure || pl.waiting != nil:
		pl.waiting = &p
		return false
	case pl.told == nil || pl.told.Attempt != p.Place.Attempt:
		pl.told = p.Place
		m.effects.Placed = p.Place
	}
	return true
}

// beginTenureIfDue waits until nothing is being done under the old rank.
func (m *Member) beginTenureIfDue() {
	pl := &m.placement
	if pl.waiting == nil || pl.isStoring || len(m.calls.all()) > 0 || len(m.sync.programs) > 0 {
		return
	}
	tenure := pl.waiting.Place.Tenure()
	switch {
	case tenure == m.memory.Tenure:
		p := *pl.waiting
		pl.waiting = nil
		m.programChanged(p)
	case pl.told != nil && pl.told.Rank == 0:
		m.effects.Displaced = true
	default:
		m.beginTenure(tenure)
	}
}

func (m *Member) beginTenure(tenure protocol.Tenure) {
	hasEarlierFiles := m.memory.Tenure != protocol.Tenure{}
	m.effects.TenureBegins = &TenureBeginning{Rank: tenure.Rank, IsFirst: !hasEarlierFiles}
	m.keepSnapshots(func(*heldSnapshot) bool { return false })
	m.Rank = tenure.Rank
	m.journal.SetRank(tenure.Rank)
	// Without Finished, the files of the earlier rank would be taken for an init container's.
	m.memory = Memory{Tenure: tenure, Finished: hasEarlierFiles && !m.Lasts()}
	m.programs = newPrograms()
	m.hasWholeView = true
	m.resumable = false
	m.placement.isStoring = true
	m.storeMemory(m.memory, func() { m.placement.isStoring = false })
}

// TenureBeginning says that a member takes a rank. It must leave its committer, and join the one of the Place that follows.
type TenureBeginning struct {
	Rank    int
	IsFirst bool
}

// isSettled reports whether the ranks may change hands with no loss of a save.
func (m *Member) isSettled() bool {
	return !slices.ContainsFunc(m.currentPrograms(), isAlive) && (m.hasDoneItsPart() || m.isCommitterless())
}
