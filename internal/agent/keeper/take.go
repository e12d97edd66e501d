package keeper

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/internal/storage/checkpoint/format"
)

// taken is the folder's changes at one moment. Their content stays where it is, and the stamps show whether it still holds.
type taken struct {
	Take
	checkpoint.Changes
	Stamps map[string]stamp
}

func (m *Member) take(_ context.Context, request Request, answer *Answer) error {
	found := m.scan()
	// A write in the same tick as the last one leaves the stamp as it is.
	time.Sleep(min(time.Until(time.Unix(0, found[m.state().Busy].Changed).Add(clockTick)), clockTick))
	t := &taken{Take: Take{Name: request.Take, At: m.Now(), Last: request.Last}, Changes: checkpoint.Changes{Rank: m.rank}, Stamps: map[string]stamp{}}
	answer.Changed = map[string]time.Time{}
	names := slices.Sorted(maps.Keys(found))
	if _, there := found[m.suspect]; there {
		if err := m.inspect(m.suspect, found[m.suspect], false, answer); err != nil {
			return err
		}
	}
	for _, name := range names {
		s, before := found[name], m.Held[name].Stamp
		changed := s != before && (!alike(s, before) || s.Modified != before.Modified)
		if err := m.inspect(name, s, changed, answer); err != nil {
			return err
		}
		if changed {
			entry, err := m.describe(name, s)
			if err != nil {
				return refusal(shown(name) + " is changing")
			}
			t.Written, t.Stamps[name], answer.Changed[name] = append(t.Written, entry), s, time.Unix(0, s.Changed)
		}
	}
	for name, before := range m.Held {
		if found[name].kind() != before.Stamp.kind() {
			t.Deleted = append(t.Deleted, name)
		}
	}
	if again := m.scan(); found == nil || !maps.EqualFunc(found, again, alike) {
		return refusal(shown(m.state().Busy) + " is changing")
	}
	m.change(func() {
		m.Takes = append(slices.DeleteFunc(m.Takes, func(t *taken) bool { return t.Name != request.Spare }), t)
	})
	answer.Changes = t.Changes
	return nil
}

// inspect refuses a file that is open for writing, and notes one that is cut short.
func (m *Member) inspect(name string, s stamp, changed bool, answer *Answer) error {
	if s.kind() != checkpoint.File {
		return nil
	}
	file, err := m.folder.open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return refusal(shown(name) + " is changing")
	} else if err != nil {
		return err
	}
	defer file.Close()
	if isBeingWritten(file) {
		m.suspect = name
		return refusal(shown(name) + " is open for writing; close it, or name it in jobwire.io/checkpoint-ignore")
	}
	if changed && format.IsCut(name, file, s.Size) {
		answer.Cut = append(answer.Cut, name)
	}
	return nil
}

func (m *Member) describe(name string, s stamp) (e checkpoint.Entry, err error) {
	e = checkpoint.Entry{Path: name, Rank: m.rank, Kind: s.kind(), Mode: s.Mode & 0o7777, Time: time.Unix(0, s.Modified).UTC()}
	if e.Kind == checkpoint.File {
		e.Size = s.Size
	}
	if e.Kind == checkpoint.Link {
		e.Target, err = m.folder.Readlink(name)
	}
	return e, err
}

func (m *Member) taken(name string) (*taken, error) {
	i := slices.IndexFunc(m.Takes, func(t *taken) bool { return t.Name == name })
	if i < 0 {
		return nil, refusal("its sidecar has forgotten what it took")
	}
	return m.Takes[i], nil
}

func (m *Member) void(context.Context, Request, *Answer) error {
	m.record(func() { m.Takes = nil })
	return nil
}

func (m *Member) accept(_ context.Context, request Request, _ *Answer) error {
	t, err := m.taken(request.Take)
	if err == nil {
		m.record(func() { t.Accepted, m.Takes = true, []*taken{t} })
	}
	return err
}
