package remoteshell

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"jobwire.io/jobwire/internal/protocol"
)

// handshakeTime keeps a stranger from holding a connection open.
const handshakeTime = 10 * time.Second

// Starter starts a process and returns where its exit code will arrive. PID 1 must do all waiting in one place.
type Starter = func(*exec.Cmd) (<-chan int, error)

// Serve runs commands for holders of the key, as this process's user and with its environment, until the listener closes.
func Serve(listener net.Listener, key Key, start Starter) error {
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, offered ssh.PublicKey) (*ssh.Permissions, error) {
		if !bytes.Equal(offered.Marshal(), key.client.PublicKey().Marshal()) {
			return nil, errors.New("not the job's key")
		}
		return &ssh.Permissions{}, nil
	}}
	config.AddHostKey(key.host)
	for {
		connection, err := listener.Accept()
		if err != nil {
			return err
		}
		go serveConnection(connection, config, start)
	}
}

// serveConnection logs no failed handshake, since each readiness probe is one.
func serveConnection(connection net.Conn, config *ssh.ServerConfig, start Starter) {
	defer connection.Close()
	cutOff := time.AfterFunc(handshakeTime, func() { connection.Close() })
	_, channels, requests, err := ssh.NewServerConn(connection, config)
	cutOff.Stop()
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for offer := range channels {
		if offer.ChannelType() != "session" {
			_ = offer.Reject(ssh.UnknownChannelType, "only commands are served")
		} else if channel, requests, err := offer.Accept(); err == nil {
			go serveSession(channel, requests, start)
		}
	}
}

// serveSession ignores failures to write, which mean that the client has gone.
func serveSession(channel ssh.Channel, requests <-chan *ssh.Request, start Starter) {
	defer channel.Close()
	for request := range requests {
		var payload struct{ Command string }
		accepted := request.Type == "exec" && ssh.Unmarshal(request.Payload, &payload) == nil
		_ = request.Reply(accepted, nil)
		if !accepted {
			continue
		}
		go ssh.DiscardRequests(requests)
		code, err := execute(channel, payload.Command, start)
		if err != nil {
			_, _ = fmt.Fprintln(channel.Stderr(), "jobwire: MPI starts its processes through /bin/sh:", err)
			code = protocol.ExitNotFound
		}
		_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(code)}))
		return
	}
}

func execute(channel ssh.Channel, command string, start Starter) (int, error) {
	cmd := exec.Command("/bin/sh", "-c", command)
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	errs, errsErr := cmd.StderrPipe()
	if err := errors.Join(inErr, outErr, errsErr); err != nil {
		return 0, err
	}
	exited, err := start(cmd)
	if err != nil {
		return 0, err
	}
	defer in.Close()
	go pump(in, channel, in)
	var output sync.WaitGroup
	output.Go(func() { pump(channel, out, out) })
	output.Go(func() { pump(channel.Stderr(), errs, errs) })
	output.Wait()
	return <-exited, nil
}

func pump(to io.Writer, from io.Reader, pipe io.Closer) {
	_, _ = io.Copy(to, from) // either end may hang up first
	pipe.Close()
}
