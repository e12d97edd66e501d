package process

import (
	"bytes"
	"context"
	"os"
	"regexp"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

const (
	// chunk is how much output is passed on at once.
	chunk = 256 << 10
	// maxLine is as much of a line as the pattern is sure to see.
	maxLine = 4 << 10
	// progressInterval is how often progress is reported at most, which spares matching most lines.
	progressInterval = 100 * time.Millisecond
	// drainTimeout ends the wait for a writer that is not of the run, such as a shell of "kubectl exec". Its output is still passed on.
	drainTimeout = 2 * time.Second
)

// tap passes a program's output on unchanged, and tells when it shows progress.
type tap struct {
	// out and err are for the program to write to.
	out, err *os.File
	streams  []*stream
}

// stream is one of the wrapper's own, with a stand-in in its place. What is written to /proc/1/fd/1 is so seen too.
type stream struct {
	// number is that of the descriptor, and original what it stood for.
	number   int
	original *os.File
	// from and to are the ends of the stand-in. relayed is closed once no writer is left.
	from, to *os.File
	relayed  chan struct{}
}

// newTap returns a tap on standard output and standard error. With no pattern, any output is progress.
func newTap(pattern *regexp.Regexp, progressed func()) (*tap, error) {
	t := &tap{}
	for _, number := range []int{unix.Stdout, unix.Stderr} {
		s, err := t.replace(number)
		if err != nil {
			t.close()
			return nil, err
		}
		if s.from != nil {
			go s.relay(&progress{pattern: pattern, report: progressed})
		}
	}
	t.out = t.streams[0].to
	t.err = t.streams[1].to
	return t, nil
}

func (t *tap) replace(number int) (*stream, error) {
	original, err := unix.FcntlInt(uintptr(number), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	s := &stream{number: number, original: os.NewFile(uintptr(original), "output"), relayed: make(chan struct{})}
	// A terminal has one stream, and two would mix up the order.
	if len(t.streams) > 0 && term.IsTerminal(int(t.streams[0].original.Fd())) {
		s.to = t.streams[0].to
	} else if s.from, s.to, err = standIn(s.original); err != nil {
		return nil, err
	}
	t.streams = append(t.streams, s)
	return s, unix.Dup3(int(s.to.Fd()), number, 0)
}

// standIn returns the two ends of something that a program cannot tell from the real stream.
func standIn(stream *os.File) (from, to *os.File, err error) {
	if !term.IsTerminal(int(stream.Fd())) {
		from, to, err = os.Pipe()
		if err == nil {
			_, _ = unix.FcntlInt(from.Fd(), unix.F_SETPIPE_SZ, chunk) // the usual size is only slower
		}
		return from, to, err
	}
	from, to, err = pty.Open()
	if err == nil {
		// The real terminal turns line ends into its own, which must not happen twice.
		_, err = term.MakeRaw(int(to.Fd()))
		_ = pty.InheritSize(stream, to) // it has none until somebody attaches
	}
	return from, to, err
}

func (s *stream) relay(p *progress) {
	defer close(s.relayed)
	defer s.from.Close()
	buffer := make([]byte, chunk)
	for {
		n, err := s.from.Read(buffer)
		if err != nil {
			return
		}
		p.see(time.Now(), buffer[:n])
		_, _ = s.original.Write(buffer[:n]) // the program must go on, even if its log cannot
	}
}

// resize follows the real terminal, if there is one.
func (t *tap) resize() { _ = pty.InheritSize(t.streams[0].original, t.out) }

// close returns once all output has been passed on, which needs the run's processes to have ended.
func (t *tap) close() {
	for _, s := range t.streams {
		_ = unix.Dup3(int(s.original.Fd()), s.number, 0) // both descriptors are open
	}
	for _, s := range t.streams {
		s.to.Close()
	}
	deadline, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	for _, s := range t.streams {
		if s.from == nil {
			s.original.Close()
			continue
		}
		select {
		case <-s.relayed:
			s.original.Close()
		case <-deadline.Done():
		}
	}
}

// progress finds signs of progress in one stream.
type progress struct {
	pattern *regexp.Regexp
	report  func()
	// line is the end of a line that is not complete. Nothing is matched before nextCheck, since progress has just been reported.
	line      []byte
	nextCheck time.Time
}

// see looks at more output. It takes a carriage return for a line's end, as progress bars do. It matches a line that has no end yet, too.
func (p *progress) see(now time.Time, output []byte) {
	if !now.Before(p.nextCheck) && (p.pattern == nil || p.matches(output)) {
		p.nextCheck = now.Add(progressInterval)
		p.report()
	}
	if p.pattern != nil {
		if end := bytes.LastIndexAny(output, "\r\n"); end >= 0 {
			p.line = p.line[:0]
			output = output[end+1:]
		}
		p.line = append(p.line, output[max(len(output)-maxLine, 0):]...)
		p.line = p.line[:copy(p.line, p.line[max(len(p.line)-maxLine, 0):])]
	}
}

func (p *progress) matches(output []byte) bool {
	// What has matched already must not count again each time that its line grows.
	start := p.line
	if p.pattern.Match(start) {
		start = nil
	}
	for len(output) > 0 {
		line, rest, _ := bytes.Cut(output, []byte("\n"))
		for part := range bytes.SplitSeq(line, []byte("\r")) {
			if len(start) > 0 {
				part = append(start[:len(start):len(start)], part...)
				start = nil
			}
			if len(part) > 0 && p.pattern.Match(part) {
				return true
			}
		}
		output = rest
	}
	return false
}
