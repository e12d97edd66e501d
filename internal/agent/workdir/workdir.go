// Package workdir tells the files that a program has written to its working folder from those that were sent there.
package workdir

import (
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"jobwire.io/jobwire/internal/gitignore"
	"jobwire.io/jobwire/internal/protocol"
)

// neverKept are caches, and files of secrets. docs/run.md lists them.
var neverKept = gitignore.Patterns{
	"__pycache__/", ".cache/", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", "*.egg-info/", ".venv/", "venv/", "node_modules/", ".env*", ".netrc",
}

// MaxEntries is how many new files, folders and links are kept. It leaves the checkpoint's folder half of the sidecar's memory.
const MaxEntries = protocol.MaxEntries / 2

// Folder is a working folder. A nil one leaves nothing out.
type Folder struct {
	Path string
	// Limit is how many new entries it may have.
	Limit int

	ignore gitignore.Patterns
	// sent has the time of each file and link that was sent, in Unix nanoseconds.
	sent map[string]int64

	mutex sync.Mutex
	// crowded are the topmost folders that have been left out for the Limit.
	crowded []string
}

func listOf(folder string) string {
	return filepath.Join(filepath.Dir(folder), protocol.ReservedPrefix+"sent-"+filepath.Base(folder))
}

// Prepare notes what has been fetched into a folder. It dates the files just before the run's start, in the order that they had.
// A tool such as make then takes an earlier run's products for stale, and those of this run's earlier pods for fresh.
func Prepare(folder string, start time.Time) error {
	sent := map[string]int64{}
	isLink := map[string]bool{}
	err := walk(folder, func(name string, info fs.FileInfo) error {
		if !info.IsDir() {
			sent[name] = info.ModTime().UnixNano()
			isLink[name] = info.Mode()&fs.ModeSymlink != 0
		}
		return nil
	})
	if err != nil {
		return err
	}
	times := slices.Compact(slices.Sorted(maps.Values(sent)))
	for name, was := range sent {
		if isLink[name] {
			continue
		}
		place, _ := slices.BinarySearch(times, was)
		if sent[name], err = redate(filepath.Join(folder, name), start.Add(time.Duration(place-len(times))*time.Microsecond)); err != nil {
			return err
		}
	}
	var list []byte
	for name, at := range sent {
		list = fmt.Appendf(list, "%d %s\x00", at, name)
	}
	return os.WriteFile(listOf(folder), list, 0o644)
}

// redate returns the time as the file system has kept it.
func redate(file string, at time.Time) (int64, error) {
	if err := os.Chtimes(file, at, at); err != nil {
		return 0, err
	}
	info, err := os.Lstat(file)
	if err != nil {
		return 0, err
	}
	return info.ModTime().UnixNano(), nil
}

// walk visits all that is below a folder, by names that start there. It passes over what cannot be read.
func walk(folder string, visit func(name string, info fs.FileInfo) error) error {
	return filepath.Walk(folder, func(file string, info fs.FileInfo, _ error) error {
		if info == nil || file == folder {
			return nil
		}
		return visit(file[len(folder)+1:], info)
	})
}

// Open reads what Prepare has noted.
func Open(w protocol.Workdir) (*Folder, error) {
	f := &Folder{Path: w.Path, Limit: MaxEntries, ignore: slices.Concat(neverKept, w.Ignore), sent: map[string]int64{}}
	list, err := os.ReadFile(listOf(w.Path))
	if err != nil {
		return nil, fmt.Errorf("reading which files were sent to %s: %w", w.Path, err)
	}
	for entry := range strings.SplitSeq(string(list), "\x00") {
		if at, name, isEntry := strings.Cut(entry, " "); isEntry {
			f.sent[name], _ = strconv.ParseInt(at, 10, 64) // with any other time, the file is kept
		}
	}
	return f, nil
}

// WasSent reports whether the folder came with a file of some name.
func (f *Folder) WasSent(name string) bool {
	if f == nil {
		return false
	}
	_, wasSent := f.sent[name]
	return wasSent
}

// LeavesOut reports whether an entry is not to be kept. A file that was sent is, once the program has changed it.
func (f *Folder) LeavesOut(name string, isFolder bool) bool {
	switch {
	case f == nil:
		return false
	case f.IsCrowded(name) || f.ignore.Match(name, isFolder):
		return true
	case !f.WasSent(name):
		return false
	}
	info, err := os.Lstat(filepath.Join(f.Path, name))
	return err == nil && info.ModTime().UnixNano() == f.sent[name]
}

// IsCrowded reports whether a path is in a folder that has been left out for the Limit.
func (f *Folder) IsCrowded(name string) bool {
	if f == nil {
		return false
	}
	top, _, _ := strings.Cut(name, "/")
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return slices.Contains(f.crowded, top)
}

// LeaveOutFullest leaves out the topmost folder that has the most of some paths, since part of a dataset would pass for all of it.
// It reports whether there is any.
func (f *Folder) LeaveOutFullest(paths iter.Seq[string]) bool {
	counts := map[string]int{}
	for name := range paths {
		if top, _, isBelow := strings.Cut(name, "/"); isBelow && !f.IsCrowded(top) {
			counts[top]++
		}
	}
	if len(counts) == 0 {
		return false
	}
	fullest := slices.MaxFunc(slices.Sorted(maps.Keys(counts)), func(a, b string) int { return counts[a] - counts[b] })
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.crowded = append(f.crowded, fullest)
	return true
}

// Crowding names the folders that have been left out for the Limit, or returns "".
func (f *Folder) Crowding() string {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if len(f.crowded) == 0 {
		return ""
	}
	return fmt.Sprintf("%q of the working folder (more than %d new files in all)", strings.Join(f.crowded, "/, ")+"/", f.Limit)
}

// NewFiles returns the size of each file and link that is to be kept.
func (f *Folder) NewFiles() map[string]int64 {
	sizes := map[string]int64{}
	_ = walk(f.Path, func(name string, info fs.FileInfo) error { // nothing here fails
		isLeftOut := f.LeavesOut(name, info.IsDir())
		switch {
		case info.IsDir() && isLeftOut:
			return fs.SkipDir
		case !info.IsDir() && !isLeftOut:
			sizes[name] = info.Size()
		}
		if len(sizes) > f.Limit && f.LeaveOutFullest(maps.Keys(sizes)) {
			maps.DeleteFunc(sizes, func(name string, _ int64) bool { return f.IsCrowded(name) })
		}
		return nil
	})
	return sizes
}
