// Package remoteshell starts a command in another pod of the job, over SSH, so that images need no ssh.
package remoteshell

import (
	"context"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/crypto/ssh"

	"jobwire.io/jobwire/internal/retry"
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
	session.Stdin = streams.In
	session.Stdout = streams.Out
	session.Stderr = streams.Err
	err = session.Run(command)
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
		return exit.ExitStatus(), nil
	}
	return 0, err
}

// Key is what the members of one job share: the client's key and the hosts'.
type Key struct {
	client, host ssh.Signer
}

// NewKey derives both from the job's secret.
func NewKey(secret []byte) (Key, error) {
	if len(secret) < ed25519.SeedSize {
		return Key{}, errors.New("the job's key is too short")
	}
	client, clientErr := derive(secret, "jobwire client v1")
	host, hostErr := derive(secret, "jobwire host v1")
	return Key{client, host}, errors.Join(clientErr, hostErr)
}

func derive(secret []byte, purpose string) (ssh.Signer, error) {
	seed, err := hkdf.Key(sha256.New, secret, nil, purpose, ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	return ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(seed))
}
