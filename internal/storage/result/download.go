package result

import (
	"cmp"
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
	"slices"
	"strings"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/retry"
	"jobwire.io/jobwire/internal/storage/store"
)

// Download copies a listing's contents into a folder, and checks each file that has a checksum.
// progress sees the bytes as they come.
func (p Place) Download(ctx context.Context, l *Listing, to *os.Root, progress io.Writer) error {
	links, files := slices.Clone(l.Links), []File{}
	for _, f := range l.Files {
		if f.Target == "" {
			files = append(files, f)
		} else {
			links = append(links, Link{f.Path, f.Target})
		}
	}
	for _, f := range l.Folders {
		// An earlier download may have left it read-only.
		if err := cmp.Or(checkLocal(f.Path), to.MkdirAll(f.Path, usualFolder), to.Chmod(f.Path, f.Mode.or(usualFolder)|0o700)); err != nil {
			return err
		}
	}
	err := store.Each(ctx, files, func(ctx context.Context, i int) error {
		return retry.Do(ctx, p.Patience, func(attempt retry.Attempt) error { return p.receive(attempt, files[i], to, progress) })
	})
	if err != nil {
		return p.explain(ctx, l, err)
	}
	for _, link := range links {
		if err := makeLink(to, link); err != nil {
			return err
		}
	}
	// The deepest come first, while their parents can still be entered.
	for _, f := range slices.SortedFunc(slices.Values(l.Folders), func(a, b Folder) int { return len(b.Path) - len(a.Path) }) {
		if err := to.Chmod(f.Path, f.Mode.or(usualFolder)); err != nil {
			return err
		}
	}
	return nil
}

func (p Place) receive(attempt retry.Attempt, f File, to *os.Root, progress io.Writer) error {
	if err := checkLocal(f.Path); err != nil {
		return err
	}
	if slices.Contains(strings.Split(f.Key+"/"+f.Staged, "/"), "..") {
		return retry.Permanent(fmt.Errorf("the key of %q leads out of its folder", f.Path))
	}
	r, _, err := p.Store.Get(attempt, cmp.Or(f.Staged, f.Key))
	if errors.Is(err, fs.ErrNotExist) && f.Staged != "" {
		r, _, err = p.Store.Get(attempt, f.Key)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f.Path, err)
	}
	defer r.Close()
	return Receive(to, f, io.TeeReader(r, io.MultiWriter(attempt, progress)))
}

// ErrReplaced says that what a place holds has changed since it was listed.
var ErrReplaced = errors.New("it was replaced while it was being read; try again")

// explain tells a result that has been replaced from one that is damaged.
func (p Place) explain(ctx context.Context, l *Listing, failure error) error {
	if _, wrong := errors.AsType[checksumError](failure); wrong || errors.Is(failure, fs.ErrNotExist) {
		if now, err := p.List(ctx); err == nil && now.Version != l.Version {
			return ErrReplaced
		}
	}
	return failure
}

func makeLink(to *os.Root, link Link) error {
	if !filepath.IsLocal(link.Path) || !staysInside(link.Path, link.Target) {
		return fmt.Errorf("the link %s leads out of the result", link.Path)
	}
	if err := to.MkdirAll(path.Dir(link.Path), usualFolder); err != nil {
		return err
	}
	if err := to.Remove(link.Path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return to.Symlink(link.Target, link.Path)
}

type checksumError struct{ error }

func checkLocal(name string) error {
	if !filepath.IsLocal(name) {
		return retry.Permanent(fmt.Errorf("%q leads out of its folder", name))
	}
	return nil
}

// Receive writes a file, which gets its name only once its checksum, if it has one, has matched.
// Only a failure to read is left open to a retry.
func Receive(to *os.Root, f File, content io.Reader) error {
	if err := to.MkdirAll(path.Dir(f.Path), usualFolder); err != nil {
		return retry.Permanent(err)
	}
	mode, partial := f.Mode.or(f.usualMode()), path.Join(path.Dir(f.Path), protocol.ReservedPrefix+"partial-"+rand.Text())
	file, err := to.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode.Perm())
	if err != nil {
		return retry.Permanent(err)
	}
	digest := sha256.New()
	_, err = io.Copy(io.MultiWriter(file, digest), content)
	if err == nil && f.Mode != "" {
		err = file.Chmod(mode)
	}
	err = errors.Join(err, file.Close())
	if _, local := errors.AsType[*fs.PathError](err); local {
		err = retry.Permanent(err)
	}
	if got := hex.EncodeToString(digest.Sum(nil)); err == nil && f.SHA256 != "" && got != f.SHA256 {
		err = retry.Permanent(checksumError{fmt.Errorf("%s has the checksum %s, and should have %s", f.Path, got, f.SHA256)})
	}
	if err != nil {
		return errors.Join(err, to.Remove(partial))
	}
	return retry.Permanent(to.Rename(partial, f.Path))
}
