package outputs

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// upload returns the entries of the next copy.
func upload(ctx context.Context, place checkpoint.Place, root *os.Root, listed []checkpoint.Entry, before *checkpoint.Generation) ([]checkpoint.Entry, error) {
	var entries, changed []checkpoint.Entry
	var fingerprints []track.Fingerprint
	for _, e := range listed {
		earlier := earlierFile(before, e.Path)
		switch {
		case e.Kind != checkpoint.File:
			entries = append(entries, e)
		case (len(earlier) > 0 && isUnchanged(e, earlier[0])) || isCutShort(root, e):
			entries = append(entries, earlier...)
		default:
			changed = append(changed, e)
			fingerprints = append(fingerprints, fingerprintOf(root, e))
		}
	}
	_, bytes := checkpoint.Size(listed)
	if err := place.Upload(ctx, checkpoint.Upload{
		Number: before.Number + 1, PieceSize: protocol.PieceSizeFor(bytes), Entries: changed, Known: checkpoint.PiecesOf(before),
		Read: func(i int, buffer []byte, offset int64) error { return read(root, changed[i].Path, buffer, offset) },
	}); err != nil {
		return nil, err
	}
	for i, e := range changed {
		now, err := entryOf(root, e.Path)
		// A log that has only grown was read whole, as far as it had got.
		hasOnlyGrown := now.Size > e.Size && fingerprintOf(root, e) == fingerprints[i]
		if err == nil && (isUnchanged(e, now) || hasOnlyGrown) {
			entries = append(entries, e)
		} else {
			entries = append(entries, earlierFile(before, e.Path)...)
		}
	}
	slices.SortFunc(entries, func(a, b checkpoint.Entry) int { return checkpoint.ByPath(a, b.Path) })
	return entries, nil
}

// earlierFile returns the one entry that a copy has for a file, or none.
func earlierFile(before *checkpoint.Generation, name string) []checkpoint.Entry {
	i, found := slices.BinarySearchFunc(before.Entries, name, checkpoint.ByPath)
	if !found || before.Entries[i].Kind != checkpoint.File {
		return nil
	}
	return before.Entries[i : i+1]
}

// fingerprintOf returns that of as much of a file as its entry has, or zero if it has gone.
func fingerprintOf(root *os.Root, e checkpoint.Entry) track.Fingerprint {
	file, err := root.OpenFile(e.Path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return 0
	}
	defer file.Close()
	return track.FingerprintOf(file, e.Size)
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
