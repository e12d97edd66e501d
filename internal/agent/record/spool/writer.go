package spool

import (
	"bytes"
	"encoding/binary"
	"os"
	"slices"
	"sync"
	"time"

	"jobwire.io/jobwire/internal/record"
)

// maxLine is where a line that has no end yet is broken.
const maxLine = segmentSize

// Writer writes one container's output. It never fails: what it cannot write shows as a gap in the offsets.
type Writer struct {
	folder Folder
	limit  int64

	mutex   sync.Mutex
	current Segment
	// file is nil until the current segment has output. offset counts the log's output.
	file   *os.File
	offset int64
	// full has the earlier segments, which the sidecar may have removed by now. fullSize is the sum of their sizes.
	full     []Segment
	fullSize int64
	streams  []*stream
	frame    []byte
}

// stream has the start of a line that one stream has not ended.
type stream struct {
	open []byte
	at   time.Time
}

// NewWriter returns a writer that keeps the container's files within a limit, together with those of its earlier lives.
func NewWriter(folder Folder, container string, limit int64) *Writer {
	w := &Writer{folder: folder, limit: limit, current: Segment{Log: Log{Container: container}}}
	for _, s := range folder.Segments(container) {
		w.current.Opened = s.Opened
		w.keep(s)
	}
	return w
}

// Begin closes the last log, and opens one for an attempt.
func (w *Writer) Begin(attempt int, now time.Time) {
	w.Close()
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.current = Segment{Log: Log{Container: w.current.Container, Opened: max(now.UnixMilli(), w.current.Opened+1), Attempt: attempt}}
}

// Stream returns the function that takes one stream's output. Lines of several streams do not mix.
func (w *Writer) Stream() func(now time.Time, output []byte) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	s := &stream{}
	w.streams = append(w.streams, s)
	return func(now time.Time, output []byte) {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		if bytes.IndexByte(output, '\r') >= 0 {
			output = withoutOldFrames(slices.Concat(s.open, output))
			s.open = s.open[:0]
		}
		end := bytes.LastIndexByte(output, '\n') + 1
		if end == 0 && len(s.open)+len(output) >= maxLine {
			end = len(output)
		}
		if end > 0 {
			w.write(now, s.open, output[:end])
			s.open = s.open[:0]
		}
		s.open = append(s.open, output[end:]...)
		s.at = now
	}
}

// withoutOldFrames keeps of each line what a terminal would show at its end, or a progress bar would fill the record.
func withoutOldFrames(output []byte) (kept []byte) {
	for line := range bytes.Lines(output) {
		kept = append(kept, line[record.LastFrameAt(string(line)):]...)
	}
	return kept
}

// Close ends the log, with the lines that the streams have left open.
func (w *Writer) Close() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, s := range w.streams {
		if len(s.open) > 0 {
			w.write(s.at, s.open, nil)
			s.open = nil
		}
	}
	w.streams = nil
	if w.offset == 0 {
		return
	}
	w.rotate()
	// The empty segment says how long the log was, even if all the others have to make room.
	if file, err := w.folder.create(w.current.name()); err == nil {
		file.Close()
	}
	w.offset = 0
}

func (w *Writer) write(now time.Time, start, rest []byte) {
	length := len(start) + len(rest)
	w.frame = binary.LittleEndian.AppendUint64(w.frame[:0], uint64(now.UnixNano()))
	w.frame = binary.LittleEndian.AppendUint32(w.frame, uint32(length))
	w.frame = append(append(w.frame, start...), rest...)
	w.offset += int64(length)
	var err error
	if w.file == nil {
		w.file, err = w.folder.create(w.current.name())
	}
	if err == nil {
		_, err = w.file.Write(w.frame)
		w.current.FileSize += int64(len(w.frame))
	}
	if err != nil || w.current.FileSize >= segmentSize {
		w.rotate()
	}
	// The mark of the gap needs a number of its own.
	if err != nil {
		w.current.Number++
	}
}

// rotate ends the current segment, and makes room for the next.
func (w *Writer) rotate() {
	if w.file != nil {
		w.file.Close()
		w.file = nil
		w.keep(w.current)
		w.current.Number++
	}
	w.current.Offset = w.offset
	w.current.FileSize = 0
	for dropped := true; dropped; {
		dropped = w.dropFirst(w.isInTheMiddle)
	}
	// The oldest go first, since the sidecar has most likely had them. The start of the present log goes last.
	for dropped := true; dropped && w.fullSize+segmentSize > w.limit; {
		dropped = w.dropFirst(w.isNoHead) || w.dropFirst(func(Segment) bool { return true })
	}
}

func (w *Writer) keep(s Segment) {
	if s.FileSize > 0 {
		w.full = append(w.full, s)
		w.fullSize += s.FileSize
	}
}

// isInTheMiddle reports whether the record would not keep a segment anyway.
func (w *Writer) isInTheMiddle(s Segment) bool {
	return s.Log == w.current.Log && s.Offset >= record.HeadBytes && s.Offset < w.offset-record.TailBytes
}

// isNoHead leaves half of the limit to the start of the present log.
func (w *Writer) isNoHead(s Segment) bool { return s.Log != w.current.Log || s.Offset >= w.limit/2 }

func (w *Writer) dropFirst(chosen func(Segment) bool) bool {
	i := slices.IndexFunc(w.full, chosen)
	if i < 0 {
		return false
	}
	w.folder.Remove(w.full[i])
	w.fullSize -= w.full[i].FileSize
	w.full = slices.Delete(w.full, i, i+1)
	return true
}
