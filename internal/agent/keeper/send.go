package keeper

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"jobwire.io/jobwire/internal/storage/checkpoint"
)

func (m *Member) send(ctx context.Context, request Request, answer *Answer) error {
	t, err := m.taken(request.Take)
	if err != nil {
		return err
	}
	place, err := m.Open(ctx)
	if err == nil {
		_, err = m.generation(ctx, place, m.Base)
	}
	if err != nil {
		return err
	}
	source := &source{Member: m, stamps: maps.Clone(t.Stamps), last: t.Last}
	entries := append(slices.Clone(t.Written), m.menders(request.Lost, source.stamps)...)
	defer source.hold(entries)()
	if err := place.Send(ctx, checkpoint.Sending{Number: request.Generation, Entries: entries, Read: source.read, Known: m.known, Lost: request.Lost}); err != nil {
		return err
	}
	answer.Changes = checkpoint.Changes{Rank: m.rank, Deleted: t.Deleted}
	for _, e := range entries[len(t.Written):] {
		answer.Mended = append(answer.Mended, e.Pieces...)
	}
	entries = entries[:len(t.Written)]
	for i, e := range entries {
		// After a mere chmod of its copy of another's file, a member must still get what that one writes later.
		if before, had := m.Held[e.Path]; had && before.Entry.Rank != m.rank && e.SameContent(before.Entry) && e.Time.Equal(before.Entry.Time) {
			entries[i].Rank = before.Entry.Rank
		} else {
			answer.Changes.Written = append(answer.Changes.Written, e)
		}
	}
	m.record(func() { t.Written = entries })
	return nil
}

// menders returns the unchanged files that have pieces which the store has lost, and adds their stamps.
func (m *Member) menders(lost map[string]bool, stamps map[string]stamp) (entries []checkpoint.Entry) {
	for name, h := range m.Held {
		isLost := func(p checkpoint.Piece) bool {
			known, found := m.known.Find(p.SHA256, nil)
			return lost[p.Object] || (found && lost[known.Object])
		}
		if _, changed := stamps[name]; len(lost) > 0 && !changed && slices.ContainsFunc(h.Entry.Pieces, isLost) {
			if now, _ := m.folder.stamp(name); now == h.Stamp {
				entries, stamps[name] = append(entries, h.Entry), h.Stamp
			}
		}
	}
	return entries
}

// source reads files for as long as they are as they were taken.
type source struct {
	*Member
	stamps map[string]stamp
	held   map[string]*os.File
	last   bool
}

// hold opens the large files, so that the program may prune them while they are being sent.
func (s *source) hold(entries []checkpoint.Entry) (release func()) {
	const most = 512
	s.held = map[string]*os.File{}
	for _, e := range entries {
		if e.Size >= checkpoint.PieceSize && len(s.held) < most {
			if file, err := s.folder.open(e.Path); err == nil {
				s.held[e.Path] = file
			}
		}
	}
	return func() {
		for _, file := range s.held {
			file.Close()
		}
	}
}

func (s *source) read(name string, buffer []byte, offset int64) (err error) {
	changed := refusal(shown(name) + " changed before it had been sent; save less often, or under a new name each time")
	file := s.held[name]
	if file == nil {
		if file, err = s.folder.open(name); errors.Is(err, fs.ErrPermission) {
			return err
		} else if err != nil {
			return changed
		}
		defer file.Close()
	}
	_, err = file.ReadAt(buffer, offset)
	var raw unix.Stat_t
	err = errors.Join(err, unix.Fstat(int(file.Fd()), &raw))
	now, want := stampOf(&raw), s.stamps[name]
	if raw.Nlink == 0 {
		now.Changed = want.Changed
	}
	if now != want || errors.Is(err, io.EOF) {
		return changed
	}
	if s.last {
		s.change(func() { s.progress++ })
	}
	return err
}

// adopt goes on from a generation that now exists, and only now deletes what others have deleted.
func (m *Member) adopt(ctx context.Context, request Request, _ *Answer) error {
	t, err := m.taken(request.Take)
	if err != nil {
		return err
	}
	place, err := m.Open(ctx)
	if err != nil {
		return err
	}
	g, err := m.generation(ctx, place, request.Generation)
	if err != nil {
		return err
	}
	next, remaining, gone := maps.Clone(m.Held), map[string]bool{}, map[string]bool{}
	for _, name := range t.Deleted {
		delete(next, name)
	}
	for _, e := range t.Written {
		next[e.Path] = held{t.Stamps[e.Path], e}
	}
	for _, e := range g.Entries {
		remaining[e.Path] = true
	}
	maps.DeleteFunc(next, func(name string, h held) bool {
		if remaining[name] {
			return false
		}
		if now, _ := m.folder.stamp(name); alike(now, h.Stamp) {
			gone[name] = true
		}
		return true
	})
	// What cannot be erased counts as new, and so is in the next generation again.
	if err := m.folder.erase(gone); err != nil {
		slog.Warn("cannot delete what another member has deleted", "error", err)
	}
	m.scan()
	m.record(func() {
		m.Held, m.Base, m.BaseTake, m.Takes, m.unsavedSince = next, g.Number, t.Name, nil, time.Time{}
	})
	return nil
}
