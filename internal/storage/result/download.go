package result

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/download"
	"jobwire.io/jobwire/internal/storage/meter"
	"jobwire.io/jobwire/internal/storage/store"
)

// Download copies a listing's contents into a folder, and checks each file that has a checksum.
func (p Place) Download(ctx context.Context, l *Listing, to *os.Root) error {
	links := slices.Clone(l.Links)
	files := []File{}
	for _, f := range l.Files {
		if f.Target == "" {
			files = append(files, f)
		} else {
			links = append(links, Link{f.Path, f.Target})
		}
	}
	size := (&Contents{Files: files}).Size()
	if err := download.CheckRoom(to, size); err != nil {
		return err
	}
	defer meter.Begin(ctx, size)()
	for _, f := range l.Folders {
		// An earlier download may have left it read-only.
		if err := cmp.Or(checkLocal(f.Path), to.MkdirAll(f.Path, usualFolder), to.Chmod(f.Path, f.Mode.or(usualFolder)|0o700)); err != nil {
			return err
		}
	}
	if err := store.Each(ctx, files, func(ctx context.Context, i int) error { return p.receive(ctx, files[i], to) }); err != nil {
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

func (p Place) receive(ctx context.Context, f File, to *os.Root) error {
	if err := checkLocal(f.Path); err != nil {
		return err
	}
	if slices.Contains(strings.Split(f.Key+"/"+f.Staged, "/"), "..") {
		return fmt.Errorf("the key of %q leads out of its folder", f.Path)
	}
	from := func(ctx context.Context, span store.Span) (store.Content, error) {
		content, err := p.Store.Get(ctx, cmp.Or(f.Staged, f.Key), span)
		if errors.Is(err, fs.ErrNotExist) && f.Staged != "" {
			return p.Store.Get(ctx, f.Key, span)
		}
		return content, err
	}
	return download.File{
		Object: download.Object{From: from, Timeout: p.Timeout}, Path: f.Path, Mode: f.Mode.or(f.usualMode()), Exact: f.Mode != "", Sum: f.SHA256,
	}.Save(ctx, to)
}

// ErrReplaced says that what a place holds has changed since it was listed.
var ErrReplaced = errors.New("it was replaced while it was being read; try again")

// explain works out whether a failed download means that the result was replaced, or is damaged.
func (p Place) explain(ctx context.Context, l *Listing, failure error) error {
	if _, wrong := errors.AsType[download.ChecksumError](failure); wrong || errors.Is(failure, fs.ErrNotExist) {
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

func checkLocal(name string) error {
	if !filepath.IsLocal(name) {
		return retry.Permanent(fmt.Errorf("%q leads out of its folder", name))
	}
	return nil
}
