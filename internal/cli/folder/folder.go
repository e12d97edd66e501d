// Package folder packs the folder that "jobwire run" sends.
package folder

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"jobwire.io/jobwire/internal/protocol"
)

// A folder of code has at most so many bytes and entries. More than that is data, which jobwire.io/inputs fetches far faster.
const (
	MaxBytes   = 1 << 30
	MaxEntries = 100_000
)

// Folder is the entries that are to be sent, in order of name.
type Folder struct {
	// Path is absolute, and has no link in it.
	Path    string
	Entries []Entry
	Bytes   int64
	// Outside are the links that were left out, since they lead out of the folder.
	Outside []string
}

// Entry is a file, a folder or a link.
type Entry struct {
	// Name has slashes on every system.
	Name   string
	Mode   fs.FileMode
	Size   int64
	Target string
}

// Scan lists a folder, without .git, .env* and what .gitignore names. It reads no other file's content.
func Scan(name string) (*Folder, error) {
	absolute, err := filepath.Abs(name)
	if err == nil {
		absolute, err = filepath.EvalSymlinks(absolute)
	}
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(absolute); err != nil || !info.IsDir() {
		return nil, cmp.Or(err, fmt.Errorf("%s is no folder", name))
	}
	ignored, err := ignoredAbove(absolute)
	if err != nil {
		return nil, err
	}
	f := &Folder{Path: absolute}
	err = fs.WalkDir(os.DirFS(absolute), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("%w; make it readable, or name it in .gitignore", err)
		case name != "." && ignored.covers(name, entry.IsDir()):
			return skip(entry)
		case entry.IsDir():
			err = ignored.read(filepath.Join(absolute, name), name)
		}
		if err != nil || name == "." {
			return err
		}
		return f.add(name, entry)
	})
	if err == nil && f.Bytes > MaxBytes {
		err = f.TooLarge(fmt.Sprintf("at most %s are sent", protocol.Bytes(MaxBytes)))
	}
	return f, err
}

func skip(entry fs.DirEntry) error {
	if entry.IsDir() {
		return fs.SkipDir
	}
	return nil
}

func (f *Folder) add(name string, entry fs.DirEntry) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	e := Entry{Name: name, Mode: info.Mode() & (fs.ModeType | fs.ModePerm)}
	// Windows cannot say which files are programs.
	if runtime.GOOS == "windows" {
		e.Mode = e.Mode.Type() | 0o755
	}
	switch e.Mode.Type() {
	case fs.ModeDir:
	case fs.ModeSymlink:
		e.Target, err = f.targetOf(name)
		if errors.Is(err, errOutside) {
			f.Outside = append(f.Outside, name)
			return nil
		}
	case 0:
		e.Size = info.Size()
	default:
		return nil // a socket or a device means nothing on another machine
	}
	f.Entries = append(f.Entries, e)
	f.Bytes += e.Size
	if len(f.Entries) > MaxEntries {
		return fmt.Errorf("%s has more than %d files, and many are in %s; name what the job does not need in .gitignore, or choose another folder with --workdir", f.Path, MaxEntries, f.fullest())
	}
	return err
}

var errOutside = errors.New("it leads out of the folder")

// targetOf returns where a link ends, as a path from the link's own folder. An absolute one would mean nothing in a pod.
func (f *Folder) targetOf(name string) (string, error) {
	link := filepath.Join(f.Path, name)
	end, err := filepath.EvalSymlinks(link)
	if err != nil {
		// What it names may yet be made, in the pod.
		end, err = os.Readlink(link)
		if !filepath.IsAbs(end) {
			end = filepath.Join(filepath.Dir(link), end)
		}
	}
	if err != nil {
		return "", err
	}
	if within, err := filepath.Rel(f.Path, end); err != nil || !filepath.IsLocal(within) {
		return "", errOutside
	}
	target, err := filepath.Rel(filepath.Dir(link), end)
	return filepath.ToSlash(target), err
}

// fullest returns the subfolder with the most entries.
func (f *Folder) fullest() (name string) {
	counts := map[string]int{}
	for _, e := range f.Entries {
		top, _, _ := strings.Cut(path.Dir(e.Name), "/")
		counts[top]++
		if counts[top] > counts[name] {
			name = top
		}
	}
	return name
}

// TooLarge returns the refusal for a folder that passes a limit, with its largest files.
func (f *Folder) TooLarge(limit string) error {
	const named = 5
	largest := slices.SortedStableFunc(slices.Values(f.Entries), func(a, b Entry) int { return cmp.Compare(b.Size, a.Size) })
	var files strings.Builder
	for _, e := range largest[:min(len(largest), named)] {
		if e.Size > 0 {
			fmt.Fprintf(&files, "\n  %10s  %q", protocol.Bytes(e.Size), e.Name)
		}
	}
	return fmt.Errorf("%s has %s, and %s. Name what the job does not need in .gitignore, and fetch data with jobwire.io/inputs. The largest files are:%s",
		f.Path, protocol.Bytes(f.Bytes), limit, files.String())
}
