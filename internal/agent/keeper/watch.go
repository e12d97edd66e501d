package keeper

import (
	"context"
	"maps"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// sight is the folder as it was last scanned.
type sight struct {
	seen       map[string]stamp
	unreadable error
	version    int
	// busy is the file that changed last. changed is when that was seen, and scanned when it was last seen to hold.
	busy             string
	changed, scanned time.Time
	// unsavedSince is zero while every file is in a generation.
	unsavedSince time.Time
}

// Watch scans the folder until ctx ends. It polls, since a node allows few inotify watches, and those miss what is written
// through a mapping. The pauses grow with the cost of a scan.
func (m *Member) Watch(ctx context.Context) {
	const shortest, longest, idleShare, busyShare = 200 * time.Millisecond, 30 * time.Second, 250, 20
	// A scan that waits for a busy node's CPU seems dearer than it is, so the cheapest of the last few counts.
	var costs [4]time.Duration
	for i := 0; ctx.Err() == nil; i++ {
		start, share := time.Now(), int64(idleShare)
		m.scan()
		costs[i%len(costs)] = time.Since(start)
		if state := m.state(); state.Unsaved > 0 && state.Still <= m.Quiet && state.Unsaved < worryAfter {
			share = busyShare
		}
		time.Sleep(min(max(slices.Min(costs[:])*time.Duration(share), shortest), longest))
	}
}

// scan looks at the folder once, and returns it, or nil if it cannot be read.
func (m *Member) scan() map[string]stamp {
	m.scanning.Lock()
	defer m.scanning.Unlock()
	began := m.Now()
	found, err := m.folder.scan(false, len(m.seen))
	same := maps.EqualFunc(found, m.seen, alike)
	m.change(func() {
		if m.seen, m.unreadable, m.scanned = found, err, began; same && err == nil && !m.changed.IsZero() {
			return
		}
		m.changed, m.version, m.progress = m.Now(), m.version+1, m.progress+1
		m.compare()
	})
	return found
}

// compare finds out whether any file is in no generation. Deletions and folders alone make none.
func (m *Member) compare() {
	newest := stamp{}
	m.busy = ""
	for name, s := range m.seen {
		if !s.isFolder() && s != m.Held[name].Stamp && s.Changed >= newest.Changed {
			m.busy, newest = name, s
		}
	}
	if m.busy == "" {
		m.unsavedSince = time.Time{}
	} else if m.unsavedSince.IsZero() {
		m.unsavedSince = m.Now()
	}
}

func hasEnded(p protocol.Program) bool {
	return p.State == protocol.ProgramSucceeded || p.State == protocol.ProgramQuit || p.State == protocol.ProgramFailed
}

func isAlive(p protocol.Program) bool {
	return p.State == protocol.ProgramRunning || p.State == protocol.ProgramStopping
}
