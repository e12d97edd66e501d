package checkpoint

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/download"
	"jobwire.io/jobwire/internal/storage/meter"
	"jobwire.io/jobwire/internal/storage/store"
)

// Staging is where files wait, within the folder that they are for, until all are whole.
const Staging = protocol.ReservedPrefix + "restore"

// StagedPath returns where a file waits. It is named after its content too, so that what an earlier try has left is of use or out of the way.
func StagedPath(e Entry) string {
	name := []byte(e.Path)
	for _, piece := range e.Pieces {
		name = append(name, piece.SHA256...)
	}
	return Staging + "/" + checksum(name)[:32]
}

// want is a piece of a file.
type want struct {
	entry *Entry
	*Piece
	// file is where it is staged, and at its offset there.
	file string
	at   int64
}

// Stage downloads and verifies the files that are wanted, and changes nothing else in the folder. It downloads no piece that the folder's
// present file of that path has. It fails with ErrDamaged if the store does not have them whole.
func (p Place) Stage(ctx context.Context, to *os.Root, entries []Entry, wanted func(Entry) bool) error {
	byObject := map[string][]want{}
	var objects, files, empty []string
	size := int64(0)
	for i, e := range entries {
		if e.Kind != File || !wanted(e) {
			continue
		}
		file := StagedPath(e)
		files = append(files, file)
		size += e.Size
		if e.Size == 0 {
			empty = append(empty, file)
		}
		at := int64(0)
		for j, piece := range e.Pieces {
			if byObject[piece.Object] == nil {
				objects = append(objects, piece.Object)
			}
			byObject[piece.Object] = append(byObject[piece.Object], want{&entries[i], &e.Pieces[j], file, at})
			at += piece.Size
		}
	}
	again, err := prepareStaging(to, files, size)
	for _, file := range empty {
		err = errors.Join(err, to.WriteFile(file, nil, 0o600))
	}
	if err != nil {
		return err
	}
	defer meter.Begin(ctx, size)()
	return store.InParallel(ctx, Streams, len(objects), func(ctx context.Context, i int) error {
		return p.stageObject(ctx, to, byObject[objects[i]], again)
	})
}

// prepareStaging removes what an earlier try has left and is of no use. It reports whether there was one.
func prepareStaging(to *os.Root, files []string, size int64) (again bool, err error) {
	var left []string
	if folder, err := to.Open(Staging); err == nil {
		left, _ = folder.Readdirnames(0) // what is not seen is overwritten
		folder.Close()
	}
	if len(left) == 0 {
		if err := download.CheckRoom(to, size); err != nil {
			return false, err
		}
	}
	err = to.MkdirAll(Staging, 0o700)
	slices.Sort(files)
	for _, name := range left {
		if _, isWanted := slices.BinarySearch(files, Staging+"/"+name); !isWanted {
			err = errors.Join(err, to.RemoveAll(Staging+"/"+name))
		}
	}
	return len(left) > 0, err
}

func (p Place) stageObject(ctx context.Context, to *os.Root, wants []want, again bool) (err error) {
	done := func(w want) {
		meter.Add(ctx, w.Size)
		retry.Progress(ctx, w.Size)
	}
	wants = slices.DeleteFunc(wants, func(w want) bool {
		found := again && w.isIn(to, w.file, w.at, io.Discard)
		if !found && err == nil && w.isIn(to, w.entry.Path, w.at, io.Discard) {
			found, err = w.copyFrom(to, w.entry.Path, w.at)
		}
		if found {
			done(w)
		}
		return found
	})
	if err != nil || len(wants) == 0 {
		return err
	}
	slices.SortStableFunc(wants, func(a, b want) int { return cmp.Compare(a.Offset, b.Offset) })
	samePiece := func(a, b want) bool { return *a.Piece == *b.Piece }
	if err := p.downloadPieces(ctx, to, slices.CompactFunc(slices.Clone(wants), samePiece)); err != nil {
		return err
	}
	// A piece that several files have is downloaded into the first.
	var first want
	for i, w := range wants {
		if i == 0 || !samePiece(first, w) {
			first = w
		} else if found, err := w.copyFrom(to, first.file, first.at); err != nil || !found {
			return cmp.Or(err, fmt.Errorf("%q changed while it was being restored", first.entry.Path))
		}
		done(w)
	}
	return nil
}

// downloadPieces takes pieces of one object, in order of offset.
func (p Place) downloadPieces(ctx context.Context, to *os.Root, wants []want) error {
	target := &pieceWriter{folder: to, wants: wants}
	defer target.reset()
	object := download.Object{From: p.Source(p.key(data + wants[0].Object)), Timeout: p.Timeout, Opened: func(content store.Content) error {
		target.reset()
		if content.Size > PieceSize {
			return wants[0].damaged("is too long")
		}
		return nil
	}}
	copied, err := object.Copy(ctx, target)
	// The meter counts the pieces, which may be fewer than the object has, or repeat.
	meter.Add(ctx, -copied.Size)
	switch {
	case errors.Is(err, fs.ErrNotExist) && !target.failed:
		return wants[0].damaged("has gone")
	case err != nil:
		return err
	}
	return target.finish()
}

func (w want) damaged(how string) error {
	return fmt.Errorf("%w: the object %s, of %q, %s", ErrDamaged, w.Object, w.entry.Path, how)
}

// isIn reports whether a file has the piece at an offset, and passes on what it reads.
func (w want) isIn(folder *os.Root, name string, at int64, to io.Writer) bool {
	file, err := folder.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	buffer := chunks.Get().(*[chunkSize]byte)
	defer chunks.Put(buffer)
	digest := sha256.New()
	_, err = io.CopyBuffer(io.MultiWriter(digest, to), io.NewSectionReader(file, at, w.Size), buffer[:])
	return err == nil && hex.EncodeToString(digest.Sum(nil)) == w.SHA256
}

// copyFrom stages the piece from a file, if that has it.
func (w want) copyFrom(folder *os.Root, name string, at int64) (found bool, err error) {
	staged, err := w.open(folder)
	if err != nil {
		return false, err
	}
	// A bufio.Writer keeps its first error, which tells a full disk from a piece that is not there.
	to := bufio.NewWriter(io.NewOffsetWriter(staged, w.at))
	found = w.isIn(folder, name, at, to)
	return found, errors.Join(to.Flush(), staged.Close())
}

func (w want) open(folder *os.Root) (*os.File, error) {
	return folder.OpenFile(w.file, os.O_WRONLY|os.O_CREATE, 0o600)
}

// Apply puts a view in place. has says which files are there already; the others must have been staged.
func Apply(to *os.Root, view []Entry, has func(Entry) bool) error {
	for _, e := range view {
		var err error
		switch {
		case e.Kind == Folder:
			err = errors.Join(to.MkdirAll(e.Path, 0o700), unlessAnothers(to.Chmod(e.Path, e.FileMode()|0o700)))
		case e.Kind == Link:
			err = errors.Join(to.RemoveAll(e.Path), to.Symlink(e.Target, e.Path))
		case !has(e):
			err = to.Rename(StagedPath(e), e.Path)
		}
		if err != nil {
			return err
		}
	}
	// What a folder holds comes before the folder, which may then be closed.
	for _, e := range slices.Backward(view) {
		if e.Kind == Link {
			continue
		}
		if err := unlessAnothers(errors.Join(to.Chtimes(e.Path, e.Time, e.Time), to.Chmod(e.Path, e.FileMode()))); err != nil {
			return err
		}
	}
	return to.RemoveAll(Staging)
}

// unlessAnothers passes over the refusal to change the mode or the times of another user's file.
func unlessAnothers(err error) error {
	if errors.Is(err, syscall.EPERM) {
		return nil
	}
	return err
}
