package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/download"
	"jobwire.io/jobwire/internal/storage/meter"
	"jobwire.io/jobwire/internal/storage/retry"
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

// want is a piece, and where it goes.
type want struct {
	Piece
	path, file string
	at         int64
}

// Stage downloads and verifies files, and changes nothing else in the folder. It downloads no piece that the folder's
// present file of that path has. It fails with ErrDamaged if the store does not have them whole.
func (p Place) Stage(ctx context.Context, to *os.Root, entries []Entry) error {
	byObject := map[string][]want{}
	names := map[string]bool{}
	var objects, empty []string
	for _, e := range entries {
		file := StagedPath(e)
		at := int64(0)
		names[file] = true
		if e.Kind == File && e.Size == 0 {
			empty = append(empty, file)
		}
		for _, piece := range e.Pieces {
			if byObject[piece.Object] == nil {
				objects = append(objects, piece.Object)
			}
			byObject[piece.Object] = append(byObject[piece.Object], want{piece, e.Path, file, at})
			at = at + piece.Size
		}
	}
	left, _ := fs.ReadDir(to.FS(), Staging) // there is usually none
	_, size := Size(entries)
	if len(left) == 0 {
		if err := download.CheckRoom(to, size); err != nil {
			return err
		}
	}
	defer meter.Begin(ctx, size)()
	err := to.MkdirAll(Staging, 0o700)
	for _, file := range left {
		if name := Staging + "/" + file.Name(); !names[name] {
			err = errors.Join(err, to.RemoveAll(name))
		}
	}
	for _, file := range empty {
		err = errors.Join(err, to.WriteFile(file, nil, 0o600))
	}
	if err != nil {
		return err
	}
	return store.Each(ctx, objects, func(ctx context.Context, i int) error {
		return p.stageObject(ctx, to, byObject[objects[i]], len(left) > 0)
	})
}

func (p Place) stageObject(ctx context.Context, to *os.Root, wants []want, again bool) (err error) {
	buffer := buffers.Get().(*[PieceSize]byte)
	defer buffers.Put(buffer)
	wants = slices.DeleteFunc(wants, func(w want) bool {
		content := buffer[:w.Size]
		if !again || !w.foundIn(to, w.file, content) {
			if !w.foundIn(to, w.path, content) {
				return false
			}
			err = errors.Join(err, w.write(to, content))
		}
		meter.Add(ctx, w.Size)
		retry.Progress(ctx, w.Size)
		return true
	})
	if err != nil || len(wants) == 0 {
		return err
	}
	copied, err := download.Object{From: p.Source(p.key(data + wants[0].Object)), Timeout: p.Timeout}.Copy(ctx, download.Buffer(buffer[:]))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: the object %s, of %q, has gone", ErrDamaged, wants[0].Object, wants[0].path)
	} else if errors.Is(err, download.ErrTooLong) {
		return fmt.Errorf("%w: the object %s, of %q, is too long", ErrDamaged, wants[0].Object, wants[0].path)
	}
	// The meter counts the pieces, which may be fewer than the object has, or repeat.
	object := buffer[:copied.Size]
	meter.Add(ctx, -copied.Size)
	for _, w := range wants {
		meter.Add(ctx, w.Size)
		if err != nil {
			break
		}
		if w.Offset+w.Size > int64(len(object)) || checksum(object[w.Offset:][:w.Size]) != w.SHA256 {
			return fmt.Errorf("%w: the object %s, of %q, does not match its checksum", ErrDamaged, w.Object, w.path)
		}
		err = w.write(to, object[w.Offset:][:w.Size])
	}
	return err
}

// foundIn reads the piece from a file, if that has it.
func (w want) foundIn(folder *os.Root, name string, content []byte) bool {
	file, err := folder.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	_, err = file.ReadAt(content, w.at)
	return err == nil && checksum(content) == w.SHA256
}

func (w want) write(to *os.Root, content []byte) error {
	file, err := to.OpenFile(w.file, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(content, w.at)
	return errors.Join(err, file.Close())
}

// Apply puts a view in place. has says which files are there already; the others must have been staged.
func Apply(to *os.Root, view []Entry, has func(Entry) bool) error {
	for _, e := range view {
		var err error
		switch {
		case e.Kind == Folder:
			err = errors.Join(to.MkdirAll(e.Path, 0o700), to.Chmod(e.Path, e.FileMode()|0o700))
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
		if err := errors.Join(to.Chtimes(e.Path, e.Time, e.Time), to.Chmod(e.Path, e.FileMode())); err != nil {
			return err
		}
	}
	return to.RemoveAll(Staging)
}
