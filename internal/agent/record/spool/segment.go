// Package spool holds a container's output on the pod's disk, from the wrapper that writes it to the sidecar that uploads it.
// Both are of one release, so this is no stored format.
package spool

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// segmentSize is when a segment is full. Each is one file in the store, which is written again whenever it has grown.
	segmentSize = 256 << 10
	// maxFile is above the size of any file here. The last frame of a segment may be as large as two reads of output.
	maxFile = 4 * segmentSize
	// A frame's header has its time in nanoseconds, and the length of its lines.
	headerSize = 8 + 4
)

// Log is one container's output in one attempt. Opened is when it was begun, in milliseconds of Unix time.
type Log struct {
	Container string
	Opened    int64
	Attempt   int
}

// Segment is one file of a log. Offset is how many bytes of output came before it. A log that is closed ends in an empty one.
type Segment struct {
	Log
	Number int
	Offset int64
	// FileSize is as it was listed.
	FileSize int64
}

func (s Segment) name() string {
	return fmt.Sprintf("%s %d %d %d %d", s.Container, s.Opened, s.Attempt, s.Number, s.Offset)
}

// Folder is where a pod's spool is.
type Folder string

func (f Folder) path(name string) string { return filepath.Join(string(f), name) }

// Segments lists a container's, oldest first.
func (f Folder) Segments(container string) (segments []Segment) {
	entries, _ := os.ReadDir(string(f)) // what cannot be listed now is listed in the next round
	for _, entry := range entries {
		var s Segment
		_, _ = fmt.Sscan(entry.Name(), &s.Container, &s.Opened, &s.Attempt, &s.Number, &s.Offset) // the comparison decides
		if s.Container != container || s.name() != entry.Name() || strings.Contains(entry.Name(), " -") {
			continue
		}
		if info, err := entry.Info(); err == nil {
			s.FileSize = info.Size()
			segments = append(segments, s)
		}
	}
	slices.SortFunc(segments, func(a, b Segment) int { return cmp.Or(cmp.Compare(a.Opened, b.Opened), a.Number-b.Number) })
	return segments
}

// Remove deletes a segment, which the other side may have done already.
func (f Folder) Remove(s Segment) { _ = os.Remove(f.path(s.name())) }

// Frames returns a segment's output, with the time of each piece. Every piece is whole lines.
func (f Folder) Frames(s Segment) (iter.Seq2[time.Time, []byte], error) {
	data, err := f.read(s.name())
	return func(yield func(time.Time, []byte) bool) {
		for rest := data; len(rest) >= headerSize; {
			end := headerSize + int(binary.LittleEndian.Uint32(rest[8:]))
			if end > len(rest) || !yield(time.Unix(0, int64(binary.LittleEndian.Uint64(rest))), rest[headerSize:end]) {
				return
			}
			rest = rest[end:]
		}
	}, err
}

// read distrusts the folder, in which a program could put a link to the sidecar's credentials, or a pipe.
func (f Folder) read(name string) ([]byte, error) {
	file, err := os.OpenFile(f.path(name), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(err, os.ErrInvalid)
	}
	return io.ReadAll(io.LimitReader(file, maxFile))
}

// create makes a file that the sidecar's user can read, whatever the umask.
func (f Folder) create(name string) (*os.File, error) {
	file, err := os.OpenFile(f.path(name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	if err == nil {
		_ = file.Chmod(0o644) // this process owns it
	}
	return file, err
}
