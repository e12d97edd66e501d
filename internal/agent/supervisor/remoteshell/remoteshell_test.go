package remoteshell

import (
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"
)

func TestOnlyHoldersOfTheKeyRunCommands(t *testing.T) {
	key, _ := NewKey([]byte(strings.Repeat("a", 32)))
	other, _ := NewKey([]byte(strings.Repeat("b", 32)))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	t.Setenv("FROM", "the worker")
	go func() {
		_ = Serve(listener, key, func(cmd *exec.Cmd) (<-chan int, error) {
			exited, err := make(chan int, 1), cmd.Start()
			go func() { state, _ := cmd.Process.Wait(); exited <- state.ExitCode() }()
			return exited, err
		})
	}()
	for want, key := range map[string]Key{
		"3 in from the worker\n err\n <nil>": key,
		"unable to authenticate":             {client: other.client, host: key.host},
		"host key mismatch":                  {client: key.client, host: other.host},
	} {
		var out, errs strings.Builder
		code, err := Run(t.Context(), listener.Addr().String(), key, `echo $(cat) from $FROM; echo err >&2; exit 3`, Streams{strings.NewReader("in"), &out, &errs})
		if got := fmt.Sprintln(code, out.String(), errs.String(), err); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
