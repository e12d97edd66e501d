package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/crypto/ssh"

	"jobwire.io/jobwire/internal/storage/retry"
)

// dialTime covers a worker that is restarting, and a stale answer in a DNS cache.
const dialTime = time.Minute

// Streams are a command's standard streams.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// Run runs a shell command at an address that must prove to hold the job's key, and returns its exit code.
func Run(ctx context.Context, address string, key Key, command string, streams Streams) (int, error) {
	var connection net.Conn
	err := retry.Do(ctx, dialTime, func(attempt retry.Attempt) (err error) {
		connection, err = (&net.Dialer{Timeout: 5 * time.Second}).DialContext(attempt, "tcp", address)
		return err
	})
	if err != nil {
		return 0, err
	}
	defer connection.Close()
	secured, channels, requests, err := ssh.NewClientConn(connection, address, &ssh.ClientConfig{
		Auth: []ssh.AuthMethod{ssh.PublicKeys(key.client)}, HostKeyCallback: ssh.FixedHostKey(key.host.PublicKey()),
	})
	if err != nil {
		return 0, fmt.Errorf("%s is not a member of this job: %w", address, err)
	}
	session, err := ssh.NewClient(secured, channels, requests).NewSession()
	if err != nil {
		return 0, err
	}
	session.Stdin, session.Stdout, session.Stderr = streams.In, streams.Out, streams.Err
	err = session.Run(command)
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
		return exit.ExitStatus(), nil
	}
	return 0, err
}
