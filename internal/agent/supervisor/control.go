package supervisor

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// controlTimeout is for one request and its answer.
const controlTimeout = 10 * time.Second

const noAttempt = "no attempt is running; jobwire status says why"

// controlRequest and controlAnswer pass between two processes of one program, so they are no stored format.
type (
	controlRequest struct{ Command string }
	controlAnswer  struct {
		Done bool
		Text string
	}
)

// commands are those that a socket serves, by name.
type commands map[string]func() controlAnswer

// containerSocket is where a container's own wrapper listens. A hash keeps the path within the limit for sockets.
func containerSocket(container string) string {
	return fmt.Sprintf("%s-%.5x", protocol.ControlSocket, sha256.Sum256([]byte(container)))
}

// serveControl answers those who may run commands in the pod, until the listener is closed.
func serveControl(listener net.Listener, served commands) {
	for {
		connection, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer connection.Close()
			_ = connection.SetDeadline(time.Now().Add(controlTimeout)) // it has just been opened
			var request controlRequest
			if json.NewDecoder(connection).Decode(&request) == nil && served[request.Command] != nil {
				_ = json.NewEncoder(connection).Encode(served[request.Command]()) // the caller says that it got no answer
			}
		}()
	}
}

func (m *membership) restartOnRequest() controlAnswer {
	attempt, ran := m.coordinator.Load().restart(m.grace())
	if !ran {
		return controlAnswer{Text: noAttempt}
	}
	return controlAnswer{Done: true, Text: fmt.Sprintf("attempt %d has up to %s to stop, and attempt %d follows in the same pods", attempt, m.grace(), attempt+1)}
}

// request is what the CLI runs in a container, to pass a command to the wrapper there.
func request(socket, command string) int {
	answer, err := askWrapper(socket, controlRequest{Command: command})
	if err != nil {
		answer.Text = "no attempt is running, since the wrapper does not answer; jobwire status says why"
	}
	if !answer.Done {
		fmt.Fprintln(os.Stderr, answer.Text)
		return 1
	}
	fmt.Println(answer.Text)
	return 0
}

func askWrapper(socket string, request controlRequest) (answer controlAnswer, err error) {
	connection, err := net.Dial("unix", socket)
	if err != nil {
		return answer, err
	}
	defer connection.Close()
	_ = connection.SetDeadline(time.Now().Add(controlTimeout)) // it has just been opened
	if err := json.NewEncoder(connection).Encode(request); err != nil {
		return answer, err
	}
	err = json.NewDecoder(connection).Decode(&answer)
	return answer, err
}
