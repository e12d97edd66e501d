package keeper

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/internal/storage/checkpoint/format"
)

// catchUp is for members that missed the news of a generation.
func (r *round) catchUp(ctx context.Context) error {
	ahead := slices.MaxFunc(r.states, func(a, b State) int { return a.Base - b.Base })
	_, err := r.call(ctx, Request{Step: adopt, Take: ahead.BaseTake, Generation: ahead.Base}, func(s State) bool {
		return slices.ContainsFunc(s.Takes, func(t Take) bool { return t.Name == ahead.BaseTake })
	})
	if errors.Is(err, checkpoint.ErrDamaged) {
		return fmt.Errorf("generation %d: %w", ahead.Base, err)
	}
	return err
}

// baseGeneration returns the one that the members go on from.
func (r *round) baseGeneration(ctx context.Context) (*checkpoint.Generation, error) {
	number := r.states[0].Base
	if slices.ContainsFunc(r.states, func(s State) bool { return s.Base != number }) {
		return nil, errors.New("a member's sidecar has been restarted, and has lost track of its files; the next attempt mends that")
	}
	if r.base == nil || r.base.Number != number {
		place, err := r.Open(ctx)
		if err != nil {
			return nil, err
		}
		g, err := place.Generation(ctx, number)
		if err != nil {
			return nil, fmt.Errorf("generation %d: %w", number, err)
		}
		r.goOnFrom(g)
	}
	return r.base, nil
}

func (l *Leader) goOnFrom(g *checkpoint.Generation) {
	l.base, l.report.Generation, l.report.Taken, l.hindrance, l.voids, l.refused = g, g.Number, g.Taken, "", 0, nil
}

func (r *round) versions() (versions []int) {
	for _, s := range r.states {
		versions = append(versions, s.Version)
	}
	return versions
}

func (r *round) takeIfDue(ctx context.Context, now moment) error {
	spare, quiet := pending(r.states), r.versions()
	if now == undecided || now == over || spare.Last {
		return nil
	}
	if i := slices.IndexFunc(r.states, func(s State) bool { return s.Unreadable != "" }); i >= 0 {
		return fmt.Errorf("rank %d: %s: %s", r.states[i].Rank, shown(""), r.states[i].Unreadable)
	}
	unsaved := slices.ContainsFunc(r.states, func(s State) bool { return s.Unsaved > 0 })
	restless := slices.ContainsFunc(r.states, func(s State) bool { return s.Still < r.Quiet })
	if now == working && (!unsaved || restless || r.Now().Before(r.notBefore) || slices.Equal(quiet, r.refused)) {
		return nil
	}
	base, err := r.baseGeneration(ctx)
	if err != nil {
		return err
	}
	began, request := r.Now(), Request{Step: take, Take: rand.Text(), Spare: spare.Name, Last: now.isLast()}
	answers, err := r.call(ctx, request, everyone)
	// Each take reads every folder, and must not keep the members busy.
	if r.notBefore = r.Now().Add(10 * r.Now().Sub(began)); err != nil {
		return err
	}
	// Only if nothing has happened between the two answers of each member was there a moment at which all were as they say.
	if momentOf(r.states) != now || (now == working && !slices.Equal(quiet, r.versions())) {
		return nil
	}
	why, worthIt := refusalIn(answers), true
	if why == "" {
		r.refused = quiet
		why, worthIt = r.judge(base, answers, now)
	}
	if r.hindrance = cmp.Or(why, r.hindrance); why != "" && now.isLast() {
		r.notice = "the programs' last files are in no generation: " + why
	}
	if why != "" || !worthIt {
		return nil
	}
	r.refused = nil
	if _, err = r.call(ctx, Request{Step: accept, Take: request.Take}, everyone); err == nil {
		r.refused = quiet
	}
	return err
}

// judge returns why the changes make no generation, if they do not, and whether any file has been written.
func (r *round) judge(base *checkpoint.Generation, answers []Answer, now moment) (why string, written bool) {
	files := format.Files{Paths: map[string]bool{}, Changed: map[string]time.Time{}, Slack: r.slack, Members: len(answers)}
	var changes []checkpoint.Changes
	for i, a := range answers {
		changes, files.Cut = append(changes, a.Changes), append(files.Cut, a.Cut...)
		written = written || slices.ContainsFunc(a.Changes.Written, func(e checkpoint.Entry) bool { return e.Kind != checkpoint.Folder })
		for name, at := range a.Changed {
			if at = at.Add(r.offsets[i]); at.After(files.Changed[name]) {
				files.Changed[name] = at
			}
		}
	}
	entries := base.After(changes)
	for _, e := range entries {
		files.Paths[e.Path] = e.Kind == checkpoint.Folder
	}
	unmarked := "no format or marker proves that the save is finished, and not every program has exited 0"
	if r.Marker != "" {
		unmarked = format.Unmarked(files, r.Marker)
	}
	switch unfinished, proven := format.Judge(files); {
	case !written:
	case len(entries) > checkpoint.MaxEntries:
		why = shown("") + ", over all members: " + errTooMany.Error()
	case unfinished != "":
		why = "the save is unfinished: " + unfinished
	case (now == working && r.Marker != "") || (now == doubtful && !proven):
		why = unmarked
	}
	return why, written
}

// commit sends what was taken, and makes a generation of it.
func (r *round) commit(ctx context.Context, t Take) error {
	base, err := r.baseGeneration(ctx)
	if err != nil {
		return err
	}
	place, err := r.claim(ctx, r.states[0].Released, false)
	if err != nil {
		return err
	}
	numbers, err := place.Numbers(ctx)
	if err != nil {
		return err
	}
	newest := max(append(numbers, 0)[0], base.Number)
	// A manifest may have been written although its writing seemed to fail.
	g := base
	if newest != base.Number {
		if g, err = place.Generation(ctx, newest); err != nil && !errors.Is(err, checkpoint.ErrDamaged) {
			return err
		}
	}
	if g == nil || g.Take != t.Name {
		if g, err = r.send(ctx, place, base, t, newest+1); err != nil || g == nil {
			return err
		}
	}
	r.goOnFrom(g)
	files, bytes := checkpoint.Size(g.Entries)
	slog.Info("saved", "generation", g.Number, "files", files, "bytes", bytes)
	if _, err := r.call(ctx, Request{Step: adopt, Take: t.Name, Generation: g.Number}, everyone); err != nil {
		return err
	}
	// A successor that has claimed the place before this check may be restoring an earlier generation.
	if _, err = r.claim(ctx, r.states[0].Released, false); err == nil {
		err = place.Prune(ctx, g, r.Keep)
	}
	if err != nil {
		r.notice = "old generations could not be removed: " + err.Error()
	}
	return nil
}

// send returns nil if the take is void.
func (r *round) send(ctx context.Context, place checkpoint.Place, base *checkpoint.Generation, t Take, number int) (*checkpoint.Generation, error) {
	lost, err := place.Lost(ctx, base)
	if err != nil {
		return nil, err
	}
	answers, err := r.call(ctx, Request{Step: send, Take: t.Name, Generation: number, Lost: lost}, everyone)
	if why := refusalIn(answers); why != "" {
		r.hindrance, r.voids, r.refused = why, r.voids+1, nil
		_, err = r.call(ctx, Request{Step: void}, everyone)
		return nil, err
	} else if err != nil {
		return nil, err
	}
	var changes []checkpoint.Changes
	mended := &checkpoint.Known{}
	for _, a := range answers {
		changes = append(changes, a.Changes)
		mended.Add(a.Mended...)
	}
	g := &checkpoint.Generation{
		Number: number, Parent: base.Number, Take: t.Name, Taken: t.At.UTC(), Namespace: r.Claim.Namespace, Job: r.Claim.Job,
		Attempt: r.states[0].Released.Number, Members: len(answers), Entries: base.After(changes),
	}
	if err := mend(g, lost, mended); err != nil {
		return nil, err
	}
	if _, err := r.claim(ctx, r.states[0].Released, false); err != nil {
		return nil, err
	}
	return g, place.Commit(ctx, g)
}

// mend puts pieces that were sent again in place of those that the store has lost.
func mend(g *checkpoint.Generation, lost map[string]bool, mended *checkpoint.Known) error {
	for i, e := range g.Entries {
		for j, piece := range e.Pieces {
			if !lost[piece.Object] {
				continue
			}
			again, found := mended.Find(piece.SHA256, lost)
			if !found {
				return fmt.Errorf("the store has lost a part of %s, and no member has that file; write it again, or delete it", shown(e.Path))
			}
			g.Entries[i].Pieces = slices.Clone(g.Entries[i].Pieces)
			g.Entries[i].Pieces[j] = again
		}
	}
	return nil
}
