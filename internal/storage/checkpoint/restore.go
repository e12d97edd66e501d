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

// Want is a piece of a file that is to be staged.
type Want struct {
	*Piece
	// Path is the file's. Staged is where it waits, and At the piece's offset in it.
	Path, Staged string
	At           int64
}

// Wants are what a folder lacks of a restore.
type Wants struct {
	// ByObject has the wants of each object.
	ByObject [][]Want
	// Again says that an earlier try may have staged some.
	Again bool
}

// SizeOf returns the bytes of some wants.
func SizeOf(wants []Want) (bytes int64) {
	for _, w := range wants {
		bytes += w.Size
	}
	return bytes
}

// WantsOf returns the pieces of the files that are wanted, by object.
func WantsOf(entries []Entry, wanted func(Entry) bool) (byObject [][]Want) {
	indexes := map[string]int{}
	for _, e := range entries {
		if e.Kind != File || !wanted(e) {
			continue
		}
		staged, at := StagedPath(e), int64(0)
		for i, piece := range e.Pieces {
			index, isKnown := indexes[piece.Object]
			if !isKnown {
				index = len(byObject)
				indexes[piece.Object] = index
				byObject = append(byObject, nil)
			}
			byObject[index] = append(byObject[index], Want{&e.Pieces[i], e.Path, staged, at})
			at += piece.Size
		}
	}
	return byObject
}

// BeginStaging makes a folder ready for the files that are wanted, and changes nothing else in it.
func BeginStaging(to *os.Root, entries []Entry, wanted func(Entry) bool) (wants Wants, err error) {
	wants.ByObject = WantsOf(entries, wanted)
	var files []string
	size := int64(0)
	for _, ofObject := range wants.ByObject {
		size += SizeOf(ofObject)
		for _, w := range ofObject {
			files = append(files, w.Staged)
		}
	}
	wants.Again, err = prepareStaging(to, files, size)
	for _, e := range entries {
		if e.Kind == File && e.Size == 0 && wanted(e) {
			err = errors.Join(err, to.WriteFile(StagedPath(e), nil, 0o600))
		}
	}
	return wants, err
}

// Fetch downloads and verifies pieces, but none that the folder's present file of that path has.
// It fails with ErrDamaged if the store does not have them whole.
func (p Place) Fetch(ctx context.Context, to *os.Root, wants Wants) error {
	sizes := make([]int64, len(wants.ByObject))
	total := int64(0)
	for i, ofObject := range wants.ByObject {
		sizes[i] = SizeOf(ofObject)
		total += sizes[i]
	}
	defer meter.Begin(ctx, total)()
	return store.Transfer(ctx, sizes, func(ctx context.Context, i int) error {
		return p.stageObject(ctx, to, slices.Clone(wants.ByObject[i]), wants.Again)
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

func (p Place) stageObject(ctx context.Context, to *os.Root, wants []Want, again bool) (err error) {
	done := func(w Want) {
		meter.Add(ctx, w.Size)
		retry.Progress(ctx, w.Size)
	}
	wants = slices.DeleteFunc(wants, func(w Want) bool {
		found := again && w.isIn(to, w.Staged, w.At, io.Discard)
		if !found && err == nil && w.isIn(to, w.Path, w.At, io.Discard) {
			found, err = w.copyFrom(to, w.Path, w.At)
		}
		if found {
			done(w)
		}
		return found
	})
	if err != nil || len(wants) == 0 {
		return err
	}
	slices.SortStableFunc(wants, func(a, b Want) int { return cmp.Compare(a.Offset, b.Offset) })
	samePiece := func(a, b Want) bool { return *a.Piece == *b.Piece }
	if err := p.downloadPieces(ctx, to, slices.CompactFunc(slices.Clone(wants), samePiece)); err != nil {
		return err
	}
	// A piece that several files have is downloaded into the first.
	var first Want
	for i, w := range wants {
		if i == 0 || !samePiece(first, w) {
			first = w
		} else if found, err := w.copyFrom(to, first.Staged, first.At); err != nil || !found {
			return cmp.Or(err, fmt.Errorf("%q changed while it was being restored", first.Path))
		}
		done(w)
	}
	return nil
}

// downloadPieces takes pieces of one object, in order of offset.
func (p Place) downloadPieces(ctx context.Context, to *os.Root, wants []Want) error {
	target := &pieceWriter{folder: to, wants: wants}
	defer target.reset()
	object := download.Object{From: p.Source(p.objectKey(wants[0].Object)), Timeout: p.Timeout, InOrder: true, Opened: func(content store.Content) error {
		target.reset()
		if content.Size > protocol.MaxPieceSize {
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

func (w Want) damaged(how string) error {
	return fmt.Errorf("%w: the object %s, of %q, %s", ErrDamaged, w.Object, w.Path, how)
}

// isIn reports whether a file has the piece at an offset, and passes on what it reads.
func (w Want) isIn(folder *os.Root, name string, at int64, to io.Writer) bool {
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
func (w Want) copyFrom(folder *os.Root, name string, at int64) (found bool, err error) {
	staged, err := w.open(folder)
	if err != nil {
		return false, err
	}
	// A bufio.Writer keeps its first error, which tells a full disk from a piece that is not there.
	to := bufio.NewWriter(io.NewOffsetWriter(staged, w.At))
	found = w.isIn(folder, name, at, to)
	return found, errors.Join(to.Flush(), staged.Close())
}

func (w Want) open(folder *os.Root) (*os.File, error) {
	return folder.OpenFile(w.Staged, os.O_WRONLY|os.O_CREATE, 0o600)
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
