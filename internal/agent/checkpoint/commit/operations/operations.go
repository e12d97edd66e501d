// Package operations does the slow work that the checkpoint's committer and members ask for, on a store and a disk.
package operations

import (
	"context"
	"fmt"
	"sync"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// Disk is a member's directory. The methods that take done call it before any later one begins.
type Disk interface {
	Sync(look commit.Look, done func(commit.Result))
	List(look commit.Look, done func(commit.Result))
	Resume(known map[string]track.Adopted, done func(commit.Result))
	Apply(ctx context.Context, r commit.Restore, done func(commit.Result))
	Tidy(tidyings []journal.Tidying, done func(commit.Result))
	// Stage calls fetch only if it needs the store.
	Stage(ctx context.Context, r commit.Restore, fetch func(checkpoint.Wants) error) error
	Fetch(ctx context.Context, from checkpoint.Place, wants checkpoint.Wants) error
	// Size returns how many bytes a source has. Read fills a buffer with some of them.
	Size(s commit.Source) int64
	Read(s commit.Source, buffer []byte, offset int64) error
	Volume
}

// Volume is what a directory on a volume that outlives the pod needs too.
type Volume interface {
	// State returns the place in the directory that has its claim.
	State() checkpoint.Place
	LoadMemory() *commit.Memory
	StoreMemory(commit.StoreMemory)
	Prove(id string) error
	// See returns what does not look right after some time, or "".
	See(ctx context.Context, sights []commit.Sight, patience time.Duration) string
	// ReadParts lets use read the parts' files. It fails with commit.ErrOverwritten unless they have stayed as they were.
	ReadParts(ctx context.Context, parts []commit.Part, use func(read func(part int, buffer []byte, offset int64) error) error) error
}

// Performer does one sidecar's work. A committer's needs only Open, OpenSource and Unfinished.
type Performer struct {
	// Open returns the checkpoint's place.
	Open       func(context.Context) (checkpoint.Place, error)
	OpenSource func(context.Context, location.Location) (checkpoint.Place, error)
	// Part is nil in a pod that keeps only one folder.
	Part       *checkpoint.Part
	Unfinished checkpoint.Unfinished
	Disk       Disk
	// StoreMemory is for a memory that goes with the pod. FindWriting asks the wrappers.
	StoreMemory func(commit.StoreMemory)
	FindWriting func(context.Context) ([]string, error)
	// IsShared says that the disk is a shared volume, where the members fetch for a restore between them.
	IsShared bool

	mutex sync.Mutex
	// known has the pieces of the generation knownOf, and those that have been uploaded since.
	known   *checkpoint.Known
	knownOf string
}

// Perform does some work, and calls done with its result.
func (p *Performer) Perform(ctx context.Context, work commit.Work, done func(commit.Result)) {
	switch w := work.(type) {
	case commit.Sync:
		p.Disk.Sync(w.Look, done)
	case commit.List:
		p.Disk.List(w.Look, done)
	case commit.Resume:
		p.Disk.Resume(w.Known, done)
	case commit.Apply:
		p.Disk.Apply(ctx, w.Restore, done)
	case commit.Tidy:
		p.Disk.Tidy(w.Tidyings, done)
	case commit.Stage:
		done(p.stage(ctx, w.Restore))
	case commit.StoreMemory:
		p.storeMemory(ctx, w)
		done(commit.Result{})
	case commit.OpenFolder:
		done(p.openFolder(ctx, w.Claim))
	case commit.RenewFolder:
		_, err := p.Disk.State().Renew(ctx, w.Claim)
		done(commit.Result{Err: err})
	case commit.FindWriting:
		writing, err := p.FindWriting(ctx)
		done(commit.Result{Writing: writing, Err: err})
	case commit.Prove:
		done(commit.Result{Err: p.Disk.Prove(w.ID)})
	case commit.See:
		done(commit.Result{Unseen: p.Disk.See(ctx, w.Sights, w.Patience)})
	default:
		place, err := p.Open(ctx)
		if err != nil {
			done(commit.Result{Err: err})
			return
		}
		done(p.inStore(ctx, place, work))
	}
}

func (p *Performer) inStore(ctx context.Context, place checkpoint.Place, work commit.Work) (r commit.Result) {
	switch w := work.(type) {
	case commit.ReadGeneration:
		r.Generation, r.Err = place.Generation(ctx, w.Number)
	case commit.ReadOwnPart:
		r.Generation, r.Err = place.OwnPart(ctx, w.Number, w.Rank)
	case commit.Fetch:
		r.Err = p.Disk.Fetch(ctx, place, w.Wants)
	case commit.Send:
		r.Pieces, r.Err = p.send(ctx, place, w)
	case commit.ListGenerations:
		r.Numbers, r.Err = place.Numbers(ctx)
	case commit.FindLostObjects:
		r.Lost, r.Err = place.Lost(ctx, w.Of)
	case commit.WriteClaim:
		switch w.Takeover {
		case commit.FromAnybody:
			r.Claim, r.Err = place.Claim(ctx, w.Claim, p.Unfinished)
		case commit.FromPredecessors:
			r.Claim, r.Err = place.ClaimUnlessReplaced(ctx, w.Claim, p.Unfinished)
		case commit.FromNobody:
			r.Claim, r.Err = place.Renew(ctx, w.Claim)
		}
	case commit.Commit:
		r.Err = place.Commit(ctx, w.Generation)
	case commit.Prune:
		r.Err = place.Prune(ctx, w.Newest, w.Retention)
	case commit.Pin:
		r.Err = place.PinOwn(ctx, w.Name, w.Number)
	case commit.DiscardUploads:
		r.Err = place.Discard(ctx, p.takeKnown())
	case commit.Fork:
		r.Err = p.fork(ctx, place, w)
	case commit.PrepareRollback:
		r.Rollback, r.Err = place.PrepareRollback(ctx, w.Target)
	case commit.FinishRollback:
		r.Err = w.Rollback.Commit(ctx, place)
	case commit.Upload:
		r.Entries, r.Err = p.upload(ctx, place, w.Files, p.uploadFor(w.Target, w.Stored))
	case commit.UploadUnverified:
		r.Err = p.uploadUnverified(ctx, place.Unverified(w.Name), w)
	default:
		r.Err = fmt.Errorf("unknown work %T", work)
	}
	return r
}

func (p *Performer) fork(ctx context.Context, place checkpoint.Place, w commit.Fork) error {
	from, err := p.OpenSource(ctx, w.Source.At)
	if err != nil {
		return err
	}
	if p.Part != nil {
		return place.ForkPart(ctx, from, w.Source, w.Owner, *p.Part)
	}
	return place.Fork(ctx, from, w.Source, w.Owner)
}

// uploadFor keeps the pieces that it knows of for as long as the base stays the same, so that an upload which is tried again goes on where it was.
func (p *Performer) uploadFor(target commit.Target, stored [][]checkpoint.Piece) checkpoint.Upload {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.knownOf != target.Base {
		p.known = &checkpoint.Known{}
		p.knownOf = target.Base
	}
	for _, pieces := range stored {
		p.known.AddUnlessLost(pieces, target.Lost)
	}
	return checkpoint.Upload{Number: target.Number, PieceSize: target.PieceSize, Known: p.known, Lost: target.Lost}
}

// takeKnown returns the pieces that it knows of, which may be nil, and forgets them.
func (p *Performer) takeKnown() *checkpoint.Known {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	known := p.known
	p.known = nil
	p.knownOf = ""
	return known
}

func (p *Performer) upload(ctx context.Context, place checkpoint.Place, files commit.Sources, upload checkpoint.Upload) ([]checkpoint.Entry, error) {
	upload.Entries = files.Entries
	for i := range upload.Entries {
		upload.Entries[i].Size = p.Disk.Size(files.At(i))
	}
	upload.Read = func(entry int, buffer []byte, offset int64) error {
		retry.Progress(ctx, int64(len(buffer)))
		return p.Disk.Read(files.At(entry), buffer, offset)
	}
	return upload.Entries, place.Upload(ctx, upload)
}

// uploadUnverified makes the files the next generation of a place of their own, so that only what is new travels.
func (p *Performer) uploadUnverified(ctx context.Context, place checkpoint.Place, w commit.UploadUnverified) error {
	numbers, err := place.Numbers(ctx)
	if err != nil {
		return err
	}
	before, err := place.Generation(ctx, checkpoint.Newest(numbers))
	if err != nil {
		return err
	}
	g := w.Header
	g.Number = before.Number + 1
	entries, err := p.upload(ctx, place, w.Files, checkpoint.Upload{Number: g.Number, Known: checkpoint.PiecesOf(before)})
	if err != nil {
		return err
	}
	g.Entries = checkpoint.WithFolders(entries)
	if err := place.Commit(ctx, &g); err != nil {
		return err
	}
	return place.Prune(ctx, &g, location.Retention{Keep: 1})
}
