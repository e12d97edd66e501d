// Package folder packs the folder that "jobwire run" sends.
package folder

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"jobwire.io/jobwire/internal/gitignore"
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
	// LeftOut names the secrets and the virtual environments.
	LeftOut []string
	// Commit is git's, or empty. Changed says that the folder differs from it.
	Commit  string
	Changed bool
}

// Entry is a file, a folder or a link.
type Entry struct {
	// Name has slashes on every system.
	Name   string
	Mode   fs.FileMode
	Size   int64
	Target string
	// Modified is set for a file.
	Modified time.Time
}

// visitor is given each entry that may be sent, perhaps twice. isTracked says that git has it.
type visitor func(name string, isTracked bool) error

// Scan lists what git would commit of a folder, less secrets and virtual environments, and with all that some patterns include.
func Scan(name string, include gitignore.Patterns) (*Folder, error) {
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
	s := &scan{Folder: &Folder{Path: absolute}, include: include, isSent: map[string]bool{".": true}, links: map[string]bool{}}
	if err := cmp.Or(s.addIncluded(), s.addListed()); err != nil {
		return nil, err
	}
	slices.SortFunc(s.Entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	slices.Sort(s.LeftOut)
	if s.Bytes > MaxBytes {
		return nil, s.TooLarge(fmt.Sprintf("at most %s are sent", protocol.Bytes(MaxBytes)))
	}
	return s.Folder, nil
}

type scan struct {
	*Folder
	include gitignore.Patterns
	// isSent has each entry that has been decided on.
	isSent map[string]bool
	// links are not looked into. git lists the files of a folder that a link has replaced.
	links map[string]bool
	// partial are the folders that would be left out, but for what is included.
	partial []string
}

func (s *scan) addListed() error {
	r, err := openRepository(s.Path)
	if err != nil {
		return err
	}
	if r == nil {
		return listPlain(s.Path, s.consider)
	}
	if s.Commit, s.Changed, err = r.commit(); err != nil {
		return err
	}
	return r.list(s.consider)
}

func (s *scan) addIncluded() error {
	if len(s.include) == 0 {
		return nil
	}
	return walk(s.Path, func(name string, entry fs.DirEntry) error {
		if !s.include.Cover(name, entry.IsDir()) {
			return nil
		}
		return s.force(name)
	})
}

// force adds an entry and the folders above it, whatever they are.
func (s *scan) force(name string) error {
	if s.isSent[name] {
		return nil
	}
	if err := s.force(path.Dir(name)); err != nil {
		return err
	}
	info, err := os.Lstat(filepath.Join(s.Path, name))
	if err != nil {
		return err
	}
	if info.IsDir() && (isEnvironment(filepath.Join(s.Path, name)) || strings.HasPrefix(info.Name(), ".env")) {
		s.partial = append(s.partial, name)
	}
	s.isSent[name] = true
	return s.add(name, info)
}

// consider adds an entry and the folders above it, unless one of them is an exception.
func (s *scan) consider(name string, isTracked bool) error {
	if _, isDecided := s.isSent[name]; isDecided {
		return nil
	}
	above := path.Dir(name)
	if err := s.consider(above, isTracked); err != nil {
		return err
	}
	s.isSent[name] = false
	if !s.isSent[above] || slices.Contains(s.partial, above) || s.links[above] {
		return nil
	}
	file := filepath.Join(s.Path, name)
	info, err := os.Lstat(file)
	// git also lists what has been deleted.
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	} else if err != nil {
		return err
	}
	switch {
	case strings.HasPrefix(info.Name(), ".env"):
		s.LeftOut = append(s.LeftOut, name)
	case info.IsDir() && isEnvironment(file):
		s.LeftOut = append(s.LeftOut, name+"/ (a virtual environment)")
	case info.Mode().IsRegular() && !isTracked && holdsCredentials(file, info.Size()):
		s.LeftOut = append(s.LeftOut, name+" (it holds a key)")
	default:
		s.isSent[name] = true
		return s.add(name, info)
	}
	return nil
}

func (s *scan) add(name string, info fs.FileInfo) (err error) {
	e := Entry{Name: name, Mode: info.Mode() & (fs.ModeType | fs.ModePerm)}
	// Windows cannot say which files are programs.
	if runtime.GOOS == "windows" {
		e.Mode = e.Mode.Type() | 0o755
	}
	switch e.Mode.Type() {
	case fs.ModeDir:
	case fs.ModeSymlink:
		s.links[name] = true
		e.Target, err = s.targetOf(name)
		if errors.Is(err, errOutside) {
			s.Outside = append(s.Outside, name)
			return nil
		}
	case 0:
		e.Size = info.Size()
		e.Modified = info.ModTime()
	default:
		return nil // a socket or a device means nothing on another machine
	}
	s.Entries = append(s.Entries, e)
	s.Bytes += e.Size
	if len(s.Entries) > MaxEntries {
		return fmt.Errorf("%s has more than %d files, and many are in %s; name what the job does not need in .gitignore, or choose another folder with --workdir", s.Path, MaxEntries, s.fullest())
	}
	return err
}

// Has reports whether a file is sent.
func (f *Folder) Has(name string) bool {
	i, found := slices.BinarySearchFunc(f.Entries, path.Clean(name), func(e Entry, name string) int { return strings.Compare(e.Name, name) })
	return found && !f.Entries[i].Mode.IsDir()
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

// TooLarge returns the refusal for a folder that passes a limit, with the largest of what it holds.
func (f *Folder) TooLarge(limit string) error {
	const named = 5
	sizes := map[string]int64{}
	for _, e := range f.Entries {
		top, _, isBelow := strings.Cut(e.Name, "/")
		if isBelow {
			top += "/"
		}
		sizes[top] += e.Size
	}
	largest := slices.SortedStableFunc(slices.Values(slices.Sorted(maps.Keys(sizes))), func(a, b string) int { return cmp.Compare(sizes[b], sizes[a]) })
	var lines strings.Builder
	for _, name := range largest[:min(len(largest), named)] {
		if sizes[name] > 0 {
			fmt.Fprintf(&lines, "\n  %10s  %q", protocol.Bytes(sizes[name]), name)
		}
	}
	return fmt.Errorf("%s has %s, and %s. Name what the job does not need in .gitignore, and fetch data with -a inputs=NAME=URL. The largest are:%s",
		f.Path, protocol.Bytes(f.Bytes), limit, lines.String())
}
