package wrapper

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// controlTimeout is for one request and its answer.
const controlTimeout = 5 * time.Second

// controlRequest and controlAnswer pass between two processes of one program, so they are no stored format.
type (
	controlRequest struct{ Command string }
	controlAnswer  struct {
		Done bool
		Text string
	}
)

// serveControl answers those who may run commands in the coordinator's pod, until the listener is closed.
func (m *membership) serveControl(listener net.Listener) {
	for {
		connection, err := listener.Accept()
		if err != nil {
			return
		}
		_ = connection.SetDeadline(time.Now().Add(controlTimeout)) // it has just been opened
		var request controlRequest
		if json.NewDecoder(connection).Decode(&request) == nil && request.Command == protocol.Restart {
			_ = json.NewEncoder(connection).Encode(m.restartOnRequest()) // the caller says that it got no answer
		}
		connection.Close()
	}
}

func (m *membership) restartOnRequest() controlAnswer {
	attempt, ran := m.coordinator.restart(m.grace())
	if !ran {
		return controlAnswer{Text: "no attempt is running; jobwire status says why"}
	}
	return controlAnswer{Done: true, Text: fmt.Sprintf("attempt %d has up to %s to stop, and attempt %d follows in the same pods", attempt, m.grace(), attempt+1)}
}

// requestRestart is the command that "jobwire restart" runs in the coordinator's container.
func requestRestart() int {
	answer, err := askCoordinator(controlRequest{Command: protocol.Restart})
	if err != nil {
		answer.Text = "no attempt is running, since the coordinator does not answer; jobwire status says why"
	}
	if !answer.Done {
		fmt.Fprintln(os.Stderr, answer.Text)
		return 1
	}
	fmt.Println(answer.Text)
	return 0
}

func askCoordinator(request controlRequest) (answer controlAnswer, err error) {
	connection, err := net.Dial("unix", protocol.ControlSocket)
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
