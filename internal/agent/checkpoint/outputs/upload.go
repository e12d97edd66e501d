package outputs

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// upload returns the entries of the next copy.
func upload(ctx context.Context, place checkpoint.Place, root *os.Root, listed []checkpoint.Entry, before *checkpoint.Generation) ([]checkpoint.Entry, error) {
	var entries, changed []checkpoint.Entry
	keepEarlier := func(e checkpoint.Entry) {
		if i, found := slices.BinarySearchFunc(before.Entries, e.Path, checkpoint.ByPath); found && before.Entries[i].Kind == checkpoint.File {
			entries = append(entries, before.Entries[i])
		}
	}
	for _, e := range listed {
		i, found := slices.BinarySearchFunc(before.Entries, e.Path, checkpoint.ByPath)
		switch {
		case e.Kind != checkpoint.File:
			entries = append(entries, e)
		case (found && isUnchanged(e, before.Entries[i])) || isCutShort(root, e):
			keepEarlier(e)
		default:
			changed = append(changed, e)
		}
	}
	_, bytes := checkpoint.Size(listed)
	if err := place.Upload(ctx, checkpoint.Upload{
		Number: before.Number + 1, PieceSize: protocol.PieceSizeFor(bytes), Entries: changed, Known: checkpoint.PiecesOf(before),
		Read: func(i int, buffer []byte, offset int64) error { return read(root, changed[i].Path, buffer, offset) },
	}); err != nil {
		return nil, err
	}
	for _, e := range changed {
		// A log that has only grown was read whole, as far as it had got.
		if now, err := entryOf(root, e.Path); err == nil && (isUnchanged(e, now) || now.Size > e.Size) {
			entries = append(entries, e)
		} else {
			keepEarlier(e)
		}
	}
	slices.SortFunc(entries, func(a, b checkpoint.Entry) int { return checkpoint.ByPath(a, b.Path) })
	return entries, nil
}

// read gives zeros for what has gone, since that file is then left out.
func read(root *os.Root, name string, buffer []byte, offset int64) error {
	n := 0
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err == nil {
		n, err = file.ReadAt(buffer, offset)
		file.Close()
	}
	if errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
		clear(buffer[n:])
		return nil
	}
	return err
}
