package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strconv"
	"strings"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/supervisor/remoteshell"
	"jobwire.io/jobwire/internal/protocol"
)

// exitNoConnection is ssh's, which launchers know.
const exitNoConnection = 255

// serve runs a launcher's commands, until the result is closed.
func serve(start remoteshell.Starter) (io.Closer, error) {
	key, err := container.JobKey(remoteshell.NewKey)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", ":"+strconv.Itoa(protocol.LaunchPort))
	if err != nil {
		return nil, fmt.Errorf("listening for the launcher: %w", err)
	}
	go func() {
		if err := remoteshell.Serve(listener, key, start); !errors.Is(err, net.ErrClosed) {
			slog.Error("no longer listening for the launcher", "error", err)
		}
	}()
	return listener, nil
}

// remoteShell is rsh as MPI calls it: options, a host, and the words of a command.
func remoteShell(args []string) int {
	code, err := runRemotely(args)
	if err != nil {
		fmt.Fprintln(os.Stderr, protocol.MessagePrefix+err.Error())
		return exitNoConnection
	}
	return code
}

func runRemotely(args []string) (int, error) {
	// Images made for sshd often configure options such as "-o StrictHostKeyChecking=no", which mean nothing here.
	for len(args) > 1 && strings.HasPrefix(args[0], "-") {
		if len(args[0]) == 2 && strings.Contains("oplFi", args[0][1:]) {
			args = args[1:]
		}
		args = args[1:]
	}
	if len(args) < 2 {
		return 0, errors.New("usage: jobwire-rsh HOST COMMAND")
	}
	key, err := container.JobKey(remoteshell.NewKey)
	if err != nil {
		return 0, err
	}
	address := net.JoinHostPort(args[0], strconv.Itoa(protocol.LaunchPort))
	return remoteshell.Run(context.Background(), address, key, strings.Join(args[1:], " "), remoteshell.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr})
}
