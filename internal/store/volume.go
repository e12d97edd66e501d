package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/wire"
)

// volume is a folder. gocloud's fileblob will not do: it never syncs, and it follows links.
type volume struct{ *os.Root }

func openClaim(_ context.Context, at location.Location) (Store, error) {
	return OpenFolder(path.Join(wire.ClaimsDir, at.Bucket))
}

// OpenFolder returns a store that keeps each object as a file.
func OpenFolder(folder string) (Store, error) {
	root, err := os.OpenRoot(folder)
	return volume{root}, retry.Permanent(err)
}

func (v volume) Put(_ context.Context, key string, content *io.SectionReader) error {
	folder := path.Dir(key)
	if err := v.MkdirAll(folder, 0o775); err != nil {
		return classifyFile(err)
	}
	partial := path.Join(folder, wire.ReservedPrefix+"partial-"+rand.Text())
	file, err := v.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o664)
	if err != nil {
		return classifyFile(err)
	}
	_, err = io.Copy(file, content)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = v.Rename(partial, key)
	}
	if err != nil {
		return classifyFile(errors.Join(err, v.Remove(partial)))
	}
	return classifyFile(v.syncUp(folder))
}

// syncUp makes a name durable, with the folders that were made for it.
func (v volume) syncUp(folder string) error {
	dir, err := v.Open(folder)
	if err != nil {
		return err
	}
	// Some network file systems cannot sync a folder, and have no need to.
	if err := errors.Join(dir.Sync(), dir.Close()); err != nil && !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	if folder == "." {
		return nil
	}
	return v.syncUp(path.Dir(folder))
}

func (v volume) Get(_ context.Context, key string) (io.ReadCloser, error) {
	if info, err := v.Stat(key); errors.Is(err, syscall.ENOTDIR) || (err == nil && !info.Mode().IsRegular()) {
		return nil, retry.Permanent(fs.ErrNotExist)
	}
	file, err := v.Open(key)
	if err != nil {
		return nil, retry.Permanent(err)
	}
	return file, nil
}

func (v volume) Delete(_ context.Context, key string) error {
	if err := v.Remove(key); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return classifyFile(err)
	}
	return classifyFile(v.syncUp(path.Dir(key)))
}

func (v volume) List(_ context.Context, prefix string) ([]Object, error) {
	var objects []Object
	start := path.Dir(prefix + "x")
	err := fs.WalkDir(v.FS(), start, func(key string, entry fs.DirEntry, err error) error {
		switch wanted := strings.HasPrefix(key, prefix); {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return err
		case entry.IsDir() && key != start && (!wanted || key == "lost+found"):
			return fs.SkipDir
		case entry.IsDir() || !wanted:
			return nil
		}
		info, err := v.Stat(key)
		if err == nil && info.Mode().IsRegular() {
			objects = append(objects, Object{Key: key, Size: info.Size(), Version: fmt.Sprint(info.ModTime().UnixNano())})
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	return objects, retry.Permanent(err)
}

// classifyFile leaves to a retry what an operator or the network may mend: a full or an unreachable volume.
func classifyFile(err error) error {
	for _, passing := range []error{syscall.ENOSPC, syscall.EDQUOT, syscall.EIO, syscall.ESTALE, syscall.ETIMEDOUT} {
		if errors.Is(err, passing) {
			return err
		}
	}
	if errors.Is(err, fs.ErrPermission) {
		err = fmt.Errorf("%w; let the pod's user write to the volume, for instance with securityContext.fsGroup", err)
	}
	return retry.Permanent(err)
}
