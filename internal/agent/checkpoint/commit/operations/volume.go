package operations

import (
	"context"
	"slices"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// partsAtOnce bounds the files that are open for an upload.
const partsAtOnce = 512

// openFolder may take over a later pod's claim that has lapsed. It then goes on from that pod's memory, so nothing is set back.
func (p *Performer) openFolder(ctx context.Context, claim checkpoint.Claim) commit.Result {
	if _, err := p.Disk.State().Claim(ctx, claim, p.Unfinished); err != nil {
		return commit.Result{Err: err}
	}
	return commit.Result{Memory: p.Disk.LoadMemory()}
}

func (p *Performer) storeMemory(ctx context.Context, w commit.StoreMemory) {
	if w.Claim == nil {
		p.StoreMemory(w)
	} else if p.Disk.State().CheckHolder(ctx, *w.Claim) == nil {
		p.Disk.StoreMemory(w)
	}
}

func (p *Performer) stage(ctx context.Context, restore commit.Restore) (r commit.Result) {
	r.Err = p.Disk.Stage(ctx, restore, func(wants checkpoint.Wants) error {
		if p.IsShared {
			r.Wants = wants
			return nil
		}
		place, err := p.Open(ctx)
		if err != nil {
			return err
		}
		return p.Disk.Fetch(ctx, place, wants)
	})
	return r
}

func (p *Performer) send(ctx context.Context, place checkpoint.Place, w commit.Send) (pieces [][]checkpoint.Piece, err error) {
	for parts := range slices.Chunk(w.Parts, partsAtOnce) {
		var known [][]checkpoint.Piece
		var entries []checkpoint.Entry
		for _, part := range parts {
			known = append(known, part.Known)
			entries = append(entries, checkpoint.Entry{Path: part.Name, Kind: checkpoint.File, Size: part.Length})
		}
		upload := p.uploadFor(w.Target, known)
		upload.Entries = entries
		if err := p.Disk.ReadParts(ctx, parts, func(read func(int, []byte, int64) error) error {
			upload.Read = func(part int, buffer []byte, offset int64) error {
				retry.Progress(ctx, int64(len(buffer)))
				return read(part, buffer, parts[part].Offset+offset)
			}
			return place.Upload(ctx, upload)
		}); err != nil {
			return nil, err
		}
		for _, e := range entries {
			pieces = append(pieces, e.Pieces)
		}
	}
	return pieces, nil
}
