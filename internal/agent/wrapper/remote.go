package wrapper

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path"
	"strconv"
	"strings"

	"jobwire.io/jobwire/internal/agent/launch"
	"jobwire.io/jobwire/internal/protocol"
)

// exitNoConnection is ssh's, which launchers know.
const exitNoConnection = 255

func jobKey() (launch.Key, error) {
	secret, err := os.ReadFile(path.Join(protocol.KeyDir, protocol.KeyFile))
	if err != nil {
		return launch.Key{}, err
	}
	return launch.NewKey(secret)
}

func serve(r *reaper) error {
	key, err := jobKey()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", ":"+strconv.Itoa(protocol.LaunchPort))
	if err != nil {
		return err
	}
	go func() {
		slog.Error("no longer listening for the launcher", "error", launch.Serve(listener, key, r.start))
	}()
	return nil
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
	key, err := jobKey()
	if err != nil {
		return 0, err
	}
	address := net.JoinHostPort(args[0], strconv.Itoa(protocol.LaunchPort))
	return launch.Run(context.Background(), address, key, strings.Join(args[1:], " "), launch.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr})
}
