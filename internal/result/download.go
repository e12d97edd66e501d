package result

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/wire"
)

// Download copies a listing's files into a folder, and checks each that has a checksum.
// progress sees the bytes as they come.
func (p Place) Download(ctx context.Context, l *Listing, to *os.Root, progress io.Writer) error {
	group, receiving := errgroup.WithContext(ctx)
	group.SetLimit(FilesAtOnce)
	for i := 0; i < len(l.Files) && receiving.Err() == nil; i++ {
		group.Go(func() error {
			f := l.Files[i]
			return retry.Do(receiving, p.Patience, func(attempt retry.Attempt) error {
				if err := checkLocal(f.Path); err != nil {
					return err
				}
				r, err := p.Store.Get(attempt, p.key(f.Path))
				if err != nil {
					return fmt.Errorf("%s: %w", f.Path, err)
				}
				defer r.Close()
				return Receive(to, f, io.TeeReader(r, io.MultiWriter(attempt, progress)))
			})
		})
	}
	if err := errors.Join(group.Wait(), ctx.Err()); err != nil {
		return err
	}
	for _, link := range l.Links {
		if err := errors.Join(checkLocal(link.Path), checkLocal(path.Join(path.Dir(link.Path), link.Target))); err != nil || path.IsAbs(link.Target) {
			return fmt.Errorf("the link %s leads out of the result", link.Path)
		}
		if err := to.MkdirAll(path.Dir(link.Path), 0o755); err != nil {
			return err
		}
		if err := to.Remove(link.Path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := to.Symlink(link.Target, link.Path); err != nil {
			return err
		}
	}
	return nil
}

func checkLocal(name string) error {
	if !filepath.IsLocal(name) {
		return retry.Permanent(fmt.Errorf("%q leads out of its folder", name))
	}
	return nil
}

// Receive writes a file, which gets its name only once its checksum, if it has one, has matched.
// Only a failure to read is left open to a retry.
func Receive(to *os.Root, f File, content io.Reader) error {
	if err := to.MkdirAll(path.Dir(f.Path), 0o755); err != nil {
		return retry.Permanent(err)
	}
	mode, partial := fs.FileMode(0o644), path.Join(path.Dir(f.Path), wire.ReservedPrefix+"partial-"+rand.Text())
	if f.Executable {
		mode = 0o755
	}
	file, err := to.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return retry.Permanent(err)
	}
	digest := sha256.New()
	_, err = io.Copy(io.MultiWriter(file, digest), content)
	err = errors.Join(err, file.Close())
	if _, local := errors.AsType[*fs.PathError](err); local {
		err = retry.Permanent(err)
	}
	if got := hex.EncodeToString(digest.Sum(nil)); err == nil && f.SHA256 != "" && got != f.SHA256 {
		err = retry.Permanent(fmt.Errorf("%s has the checksum %s, and should have %s", f.Path, got, f.SHA256))
	}
	if err != nil {
		return errors.Join(err, to.Remove(partial))
	}
	return retry.Permanent(to.Rename(partial, f.Path))
}
