package process

import (
	"bytes"
	"os"
	"regexp"
	"sync"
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
)

// tap passes a program's output on unchanged, and tells when it shows progress.
type tap struct {
	// out and err are for the program to write to.
	out, err *os.File
	copying  sync.WaitGroup
}

// newTap returns a tap on standard output and standard error. With no pattern, any output is progress.
func newTap(pattern *regexp.Regexp, progressed func()) (*tap, error) {
	t := &tap{}
	for _, stream := range []struct {
		end  **os.File
		file *os.File
	}{{&t.out, os.Stdout}, {&t.err, os.Stderr}} {
		// A terminal has one stream, and two would mix up the order.
		if t.out != nil && term.IsTerminal(int(os.Stdout.Fd())) {
			t.err = t.out
			break
		}
		from, to, err := standIn(stream.file)
		if err != nil {
			t.close()
			return nil, err
		}
		*stream.end = to
		t.copying.Go(func() { relay(from, stream.file, &progress{pattern: pattern, report: progressed}) })
	}
	return t, nil
}

// standIn returns the two ends of something that a program cannot report from the real stream.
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

func relay(from, to *os.File, p *progress) {
	defer from.Close()
	buffer := make([]byte, chunk)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		p.see(time.Now(), buffer[:n])
		_, _ = to.Write(buffer[:n]) // the program must go on, even if its log cannot
	}
}

// resize follows the real terminal, if there is one.
func (t *tap) resize() { _ = pty.InheritSize(os.Stdout, t.out) }

// close returns once all output has been passed on, which needs all processes to have ended.
func (t *tap) close() {
	t.out.Close()
	t.err.Close()
	t.copying.Wait()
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
