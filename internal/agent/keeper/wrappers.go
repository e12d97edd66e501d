package keeper

import (
	"bufio"
	"encoding/json"
	"errors"
	"net"
	"os"
	"sync"

	"jobwire.io/jobwire/internal/protocol"
)

// Wrappers are those of the pod's programs. A connection shows that one is alive, as no file could.
type Wrappers struct {
	listener net.Listener
	mutex    sync.Mutex
	notice   protocol.Notice
	changed  map[net.Conn]chan struct{}
	// Spoke hears of each connection and each word.
	Spoke chan struct{}
}

// Listen opens a socket that any user of the pod may use.
func Listen(socket string) (*Wrappers, error) {
	_ = os.Remove(socket) // a sidecar that was killed leaves it
	listener, err := net.Listen("unix", socket)
	if err == nil {
		err = os.Chmod(socket, 0o666)
	}
	return &Wrappers{listener: listener, changed: map[net.Conn]chan struct{}{}, Spoke: make(chan struct{}, 1)}, err
}

func nudge(channel chan struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

// Notify never waits. A wrapper that is slow to read gets only the newest notice.
func (w *Wrappers) Notify(notice protocol.Notice) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.notice = notice
	for _, changed := range w.changed {
		nudge(changed)
	}
}

// Serve passes on to a member what the wrappers say.
func (w *Wrappers) Serve(member *Member) {
	for {
		connection, err := w.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err == nil {
			go w.serve(connection, member)
		}
	}
}

func (w *Wrappers) serve(connection net.Conn, member *Member) {
	changed := make(chan struct{}, 1)
	w.mutex.Lock()
	w.changed[connection] = changed
	w.mutex.Unlock()
	go func() {
		for range changed {
			w.mutex.Lock()
			notice := w.notice
			w.mutex.Unlock()
			_ = json.NewEncoder(connection).Encode(notice) // the reader tells of a broken connection
		}
	}()
	nudge(changed)
	nudge(w.Spoke)
	var last protocol.Program
	for lines := bufio.NewScanner(connection); lines.Scan(); nudge(w.Spoke) {
		var program protocol.Program
		if json.Unmarshal(lines.Bytes(), &program) == nil {
			last = program
			member.Hear(program)
		}
	}
	if last.Container != "" && !hasEnded(last) {
		last.State = protocol.ProgramFailed
		member.Hear(last)
	}
	nudge(w.Spoke)
	w.mutex.Lock()
	defer w.mutex.Unlock()
	delete(w.changed, connection)
	close(changed)
	connection.Close()
}
