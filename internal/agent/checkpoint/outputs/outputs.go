// Package outputs keeps a copy of a member's /outputs beside its checkpoint, so that a program which resumes in a new pod ends with its whole result.
//
// The copy has the layout of a checkpoint with one generation. Only files that have changed are read, and only their new pieces are sent.
package outputs

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// Copy is one member's. Its methods must not be called at the same time.
type Copy struct {
	// Folder has each container's /outputs under the container's name.
	Folder string
	Open   func(context.Context) (checkpoint.Place, error)
	// Header says whose the copy is. One of another job's is never restored, unless MayInherit.
	Header     checkpoint.Generation
	MayInherit bool

	// stored is the copy as it was last read or written, or nil.
	stored *checkpoint.Generation
}

// Restore puts the copy's files into the folder, if there is a copy.
func (c *Copy) Restore(ctx context.Context) error {
	place, err := c.open(ctx)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(c.Folder)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := c.read(ctx, place); err != nil {
		return err
	}
	isOwn := c.stored.Namespace == c.Header.Namespace && c.stored.Job == c.Header.Job
	if !isOwn && !c.MayInherit {
		return nil
	}
	// Each container's is a volume of its own, and a file cannot be renamed from one to another.
	containers, err := fs.ReadDir(root.FS(), ".")
	for _, container := range containers {
		err = errors.Join(err, c.restoreContainer(ctx, place, root, container.Name()))
	}
	return err
}

// Clear empties each container's /outputs.
func (c *Copy) Clear() error {
	names, err := fs.Glob(os.DirFS(c.Folder), "*/*")
	for _, name := range names {
		err = errors.Join(err, os.RemoveAll(path.Join(c.Folder, name)))
	}
	return err
}

func (c *Copy) restoreContainer(ctx context.Context, place checkpoint.Place, root *os.Root, container string) error {
	var entries []checkpoint.Entry
	for _, e := range c.stored.Entries {
		if name, isBelow := strings.CutPrefix(e.Path, container+"/"); isBelow {
			e.Path = name
			entries = append(entries, e)
		}
	}
	if len(entries) == 0 {
		return nil
	}
	to, err := root.OpenRoot(container)
	if err != nil {
		return err
	}
	defer to.Close()
	if err := place.Download(ctx, to, entries); err != nil {
		return errors.Join(err, to.RemoveAll(checkpoint.Staging))
	}
	for _, e := range entries {
		_ = to.Lchown(e.Path, int(e.User), int(e.Group)) // only some pods may
	}
	return nil
}

func (c *Copy) open(ctx context.Context) (checkpoint.Place, error) {
	place, err := c.Open(ctx)
	// That remembers the checkpoint's own manifest.
	place.Recent = nil
	return place, err
}

// read takes a copy that is damaged for an empty one.
func (c *Copy) read(ctx context.Context, place checkpoint.Place) error {
	numbers, err := place.Numbers(ctx)
	if err != nil {
		return err
	}
	c.stored, err = place.Generation(ctx, checkpoint.Newest(numbers))
	if errors.Is(err, checkpoint.ErrDamaged) {
		c.stored, err = &checkpoint.Generation{Number: checkpoint.Newest(numbers)}, nil
	}
	return err
}

// Update makes the copy equal to the folder. Of a file that is cut short or being rewritten, it keeps the version that it has.
func (c *Copy) Update(ctx context.Context) error {
	root, err := os.OpenRoot(c.Folder)
	if err != nil {
		return err
	}
	defer root.Close()
	entries, err := list(root)
	// A copy that is up to date needs no store.
	if err != nil || (c.stored != nil && slices.EqualFunc(entries, c.stored.Entries, isUnchanged)) {
		return err
	}
	place, err := c.open(ctx)
	if err != nil {
		return err
	}
	if c.stored == nil {
		if err := c.read(ctx, place); err != nil {
			return err
		}
	}
	before := c.stored
	// After a failure it is not known what the store has.
	c.stored = nil
	g := c.Header
	g.Number = before.Number + 1
	g.Taken = time.Now().UTC()
	if g.Entries, err = upload(ctx, place, root, entries, before); err != nil {
		return err
	}
	if slices.EqualFunc(g.Entries, before.Entries, isUnchanged) {
		c.stored = before
		return nil
	}
	if err := place.Commit(ctx, &g); err != nil {
		return err
	}
	c.stored = &g
	return place.Prune(ctx, &g, location.Retention{Keep: 1})
}

func isUnchanged(a, b checkpoint.Entry) bool {
	hasSameTime := a.Kind != checkpoint.File || a.Time.Equal(b.Time)
	return a.Path == b.Path && a.Kind == b.Kind && a.Mode == b.Mode && a.Size == b.Size && a.Target == b.Target && hasSameTime
}

// list returns, in order, what the containers' folders hold.
func list(root *os.Root) (entries []checkpoint.Entry, err error) {
	err = fs.WalkDir(root.FS(), ".", func(name string, _ fs.DirEntry, err error) error {
		if len(entries) > protocol.MaxEntries {
			return protocol.ErrTooMany
		}
		if err == nil && path.Dir(name) != "." {
			var e checkpoint.Entry
			if e, err = entryOf(root, name); err == nil && e.Kind != "" {
				entries = append(entries, e)
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	slices.SortFunc(entries, func(a, b checkpoint.Entry) int { return checkpoint.ByPath(a, b.Path) })
	return entries, err
}

// entryOf gives a pipe, a socket or a device no kind.
func entryOf(root *os.Root, name string) (e checkpoint.Entry, err error) {
	info, err := root.Lstat(name)
	if err != nil {
		return e, err
	}
	stat := info.Sys().(*syscall.Stat_t)
	e = checkpoint.Entry{Path: name, Mode: uint32(info.Mode().Perm()), User: stat.Uid, Group: stat.Gid, Time: info.ModTime().UTC()}
	switch info.Mode().Type() {
	case 0:
		e.Kind = checkpoint.File
		e.Size = info.Size()
	case fs.ModeDir:
		e.Kind = checkpoint.Folder
	case fs.ModeSymlink:
		e.Kind = checkpoint.Link
		e.Target, err = root.Readlink(name)
	}
	return e, err
}

// isCutShort reports whether a file's own content shows that it is not whole.
func isCutShort(root *os.Root, e checkpoint.Entry) bool {
	file, err := root.OpenFile(e.Path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return true
	}
	defer file.Close()
	return format.Check(e.Path, file, e.Size) == format.CutShort
}
