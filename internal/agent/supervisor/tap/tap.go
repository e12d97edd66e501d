// Package tap stands between a container's output and its log. It passes everything on, and shows it to watchers.
// All that it adds is a line's end now and then, in a progress bar.
package tap

import (
	"context"
	"os"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

const (
	// chunk is how much output is passed on at once.
	chunk = 256 << 10
	// drainTimeout ends the wait for a writer that is no child, such as a shell of "kubectl exec". Its output is still passed on.
	drainTimeout = 2 * time.Second
)

// Watcher sees what is written to one stream. It must not keep the bytes.
type Watcher func(now time.Time, output []byte)

// Tap has taken the place of this process's standard output and standard error, and so of its new children's.
type Tap struct{ streams []*stream }

// stream is one of the wrapper's own, with a stand-in in its place. What is written to /proc/1/fd/1 is so seen too.
type stream struct {
	// number is that of the descriptor, and original what it stood for.
	number   int
	original *os.File
	// from and to are the ends of the stand-in. relayed is closed once no writer is left.
	from, to *os.File
	relayed  chan struct{}
}

// New puts a tap in place. It calls watchers once for each stream.
func New(watchers func() []Watcher) (*Tap, error) {
	t := &Tap{}
	for _, number := range []int{unix.Stdout, unix.Stderr} {
		s, err := t.replace(number)
		if err != nil {
			t.Close()
			return nil, err
		}
		if s.from != nil {
			go s.relay(watchers())
		}
	}
	return t, nil
}

func (t *Tap) replace(number int) (*stream, error) {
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

func (s *stream) relay(watchers []Watcher) {
	defer close(s.relayed)
	defer s.from.Close()
	buffer := make([]byte, chunk)
	isTerminal := term.IsTerminal(int(s.original.Fd()))
	var bars bars
	for {
		n, err := s.from.Read(buffer)
		if err != nil {
			return
		}
		now := time.Now()
		output := buffer[:n]
		if !isTerminal {
			output = bars.pass(now, output)
		}
		for _, watch := range watchers {
			watch(now, output)
		}
		_, _ = s.original.Write(output) // the program must go on, even if its log cannot
	}
}

// Resize follows the real terminal, if there is one.
func (t *Tap) Resize() { _ = pty.InheritSize(t.streams[0].original, t.streams[0].to) }

// Close puts the streams back. It returns once all output has been passed on, which needs the children to have ended.
func (t *Tap) Close() {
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
