// Package volume is the driver for persistent volumes, and for folders in general.
package volume

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/store"
)

// volume is a folder. gocloud's fileblob will not do: it never syncs, and it follows links.
type volume struct{ *os.Root }

// Open opens a claim where the webhook has mounted it.
func Open(_ context.Context, at location.Location) (store.Store, error) {
	return OpenFolder(path.Join(protocol.ClaimsDir, at.Bucket))
}

// OpenFolder returns a store that keeps each object as a file.
func OpenFolder(folder string) (store.Store, error) {
	root, err := os.OpenRoot(folder)
	return volume{root}, retry.Permanent(err)
}

func (v volume) Put(_ context.Context, key string, content *io.SectionReader, expected store.Version) error {
	folder := path.Dir(key)
	if err := v.MkdirAll(folder, 0o775); err != nil {
		return classifyFile(err)
	}
	partial := path.Join(folder, protocol.ReservedPrefix+"partial-"+rand.Text())
	file, err := v.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o664)
	if err != nil {
		return classifyFile(err)
	}
	_, err = io.Copy(file, content)
	// The kernel's own times are too coarse to tell two quick writes apart. Not every volume lets them be set.
	_ = v.Chtimes(partial, time.Time{}, time.Now())
	err = errors.Join(err, file.Sync(), file.Close())
	switch {
	case err != nil:
	case expected == store.IfNotExists:
		err = v.create(partial, key)
	default:
		err = v.expecting(key, expected, func() error { return v.Rename(partial, key) })
	}
	if err != nil {
		return classifyFile(errors.Join(err, v.Remove(partial)))
	}
	return classifyFile(v.syncUp(folder))
}

// create renames a file unless the name is taken. Only a hard link does that in one step, and not every volume has them.
func (v volume) create(partial, key string) error {
	if v.Link(partial, key) == nil {
		return v.Remove(partial)
	}
	if _, err := v.Lstat(key); err == nil {
		return store.ErrChanged
	}
	return v.Rename(partial, key)
}

// expecting makes a change under the file's lock, if the file has the version expected.
func (v volume) expecting(key string, expected store.Version, change func() error) error {
	if expected == store.Unconditional {
		return change()
	}
	// NFS locks only what is open for writing.
	file, err := v.OpenFile(key, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrPermission) {
		file, err = v.Open(key)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return store.ErrVanished
	} else if err != nil {
		return err
	}
	defer file.Close()
	// On a volume with no locks, the comparison has to do.
	if err := lock(file); errors.Is(err, syscall.EWOULDBLOCK) {
		return err
	}
	if info, err := v.Stat(key); err != nil || versionOf(info) != expected {
		return store.ErrChanged
	}
	return change()
}

func versionOf(info fs.FileInfo) store.Version {
	return store.Version(fmt.Sprint(info.ModTime().UnixNano(), "-", info.Size()))
}

func (v volume) Move(_ context.Context, from store.Object, key string) error {
	if err := v.MkdirAll(path.Dir(key), 0o775); err != nil {
		return classifyFile(err)
	}
	v.removeEmptyFolders(key)
	if err := v.Rename(from.Key, key); err != nil {
		return classifyFile(err)
	}
	return classifyFile(v.syncUp(path.Dir(key)))
}

// Copy makes a hard link where it can. No object is ever changed in place.
func (v volume) Copy(ctx context.Context, from store.Object, key string) error {
	if v.MkdirAll(path.Dir(key), 0o775) == nil && v.Link(from.Key, key) == nil {
		return classifyFile(v.syncUp(path.Dir(key)))
	}
	file, err := v.Open(from.Key)
	if err != nil {
		return classifyFile(err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return classifyFile(err)
	}
	return v.Put(ctx, key, io.NewSectionReader(file, 0, info.Size()), store.Unconditional)
}

// removeEmptyFolders makes way for a file where an earlier result had a folder. What stays fails the renaming.
func (v volume) removeEmptyFolders(name string) {
	if info, err := v.Lstat(name); err == nil && info.IsDir() {
		entries, _ := fs.ReadDir(v.FS(), name)
		for _, entry := range entries {
			v.removeEmptyFolders(path.Join(name, entry.Name()))
		}
		_ = v.Remove(name)
	}
}

func (volume) Holds(key string) bool { return utf8.ValidString(key) }

// syncUp makes a name durable, with the folders that were made for it.
func (v volume) syncUp(folder string) error {
	dir, err := v.Open(folder)
	if err != nil {
		return err
	}
	// Some network file systems cannot sync a folder, and have no need to.
	if err := errors.Join(syncFolder(dir), dir.Close()); err != nil && !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	if folder == "." {
		return nil
	}
	return v.syncUp(path.Dir(folder))
}

func (v volume) Get(_ context.Context, key string, span store.Span) (store.Content, error) {
	// Opening a pipe would block.
	info, err := v.Stat(key)
	if errors.Is(err, syscall.ENOTDIR) || (err == nil && !info.Mode().IsRegular()) {
		err = fs.ErrNotExist
	}
	if err != nil {
		return store.Content{}, retry.Permanent(err)
	}
	file, err := v.Open(key)
	if err != nil {
		return store.Content{}, retry.Permanent(err)
	}
	info, err = file.Stat()
	if err == nil {
		_, err = file.Seek(span.Offset, io.SeekStart)
	}
	if err != nil {
		return store.Content{}, errors.Join(err, file.Close())
	}
	limited := struct {
		io.Reader
		io.Closer
	}{io.LimitReader(file, cmp.Or(span.Length, math.MaxInt64)), file}
	return store.Content{ReadCloser: limited, Version: versionOf(info), Size: info.Size(), Spans: true}, nil
}

func (v volume) Delete(_ context.Context, key string, expected store.Version) error {
	if err := v.expecting(key, expected, func() error { return v.Remove(key) }); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return classifyFile(err)
	}
	return classifyFile(v.syncUp(path.Dir(key)))
}

// DeleteAll syncs each folder once.
func (v volume) DeleteAll(ctx context.Context, keys []string) error {
	folders := map[string]bool{}
	for _, key := range keys {
		if err := v.Remove(key); err == nil {
			folders[path.Dir(key)] = true
		} else if !errors.Is(err, fs.ErrNotExist) {
			return classifyFile(err)
		}
		retry.Progress(ctx, 1)
	}
	for folder := range folders {
		if err := v.syncUp(folder); err != nil {
			return classifyFile(err)
		}
	}
	return nil
}

func (v volume) Scan(ctx context.Context, prefix string, visit func(store.Object)) error {
	start := path.Dir(prefix + "x")
	err := fs.WalkDir(v.FS(), start, func(key string, entry fs.DirEntry, err error) error {
		retry.Progress(ctx, 1)
		wanted := strings.HasPrefix(key, prefix)
		holdsNothingWanted := !wanted || key == "lost+found"
		switch {
		case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
			return nil
		case err != nil:
			return err
		case entry.IsDir() && key != start && holdsNothingWanted:
			return fs.SkipDir
		case entry.IsDir() || !wanted:
			return nil
		}
		info, err := v.Stat(key)
		if err == nil && info.Mode().IsRegular() {
			visit(store.Object{Key: key, Size: info.Size(), Version: versionOf(info)})
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	return retry.Permanent(err)
}

// classifyFile leaves to a retry what an operator or the network may mend: a full or an unreachable volume.
func classifyFile(err error) error {
	for _, passing := range []error{syscall.ENOSPC, syscall.EDQUOT, syscall.EIO, syscall.ESTALE, syscall.ETIMEDOUT, syscall.EWOULDBLOCK} {
		if errors.Is(err, passing) {
			return err
		}
	}
	if errors.Is(err, fs.ErrPermission) {
		err = fmt.Errorf("%w; let the pod's user write to the volume, for instance with securityContext.fsGroup, or with runAsUser if the volume squashes root", err)
	}
	return retry.Permanent(err)
}
