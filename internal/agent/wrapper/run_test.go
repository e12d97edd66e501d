package wrapper

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// TestMain lets the tests start this program as the wrapper.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "run" {
		os.Exit(Main(os.Args, nil))
	}
	m.Run()
}

func wrapped(pre, main, post string) *exec.Cmd {
	args := []string{"run", "--message-file=" + os.DevNull}
	for flag, script := range map[string]string{"--pre=": pre, "--post=": post} {
		args = append(args, flag+"sh", flag+"-c", flag+script)
	}
	return exec.Command(os.Args[0], append(args, "--", "sh", "-c", main)...)
}

func TestExitCodesAndStreams(t *testing.T) {
	const report = "echo post $JOBWIRE_EXIT_CODE"
	for _, c := range []struct{ pre, main, post, want string }{
		{"echo pre", "cat", report, "pre\ninput\npost 0\n0"},
		{"exit 3", "echo main", report, "post 3\n3"},
		{"true", "exit 4", report + "; exit 5", "post 4\n4"},
		{"true", "true", "exit 5", "5"},
		{"true", "kill -9 $$", report, "post 137\n137"},
		// The orphan must be gone, and not a zombie.
		{"true", "p=$(sh -c 'sleep 0.1 >/dev/null & echo $!'); while [ -e /proc/$p ]; do sleep 0.05; done; echo reaped", "true", "reaped\n0"},
	} {
		cmd := wrapped(c.pre, c.main, c.post)
		cmd.Stdin = strings.NewReader("input\n")
		out, _ := cmd.Output()
		if got := fmt.Sprint(string(out), cmd.ProcessState.ExitCode()); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestSignalsArePassedOn(t *testing.T) {
	cmd := wrapped("true", "trap 'echo usr1' USR1; trap 'exit 9' TERM; echo ready; while :; do sleep 0.05; done", "echo post $JOBWIRE_EXIT_CODE")
	pipe, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	out, got := bufio.NewReader(pipe), ""
	for _, signal := range []syscall.Signal{syscall.SIGUSR1, syscall.SIGTERM} {
		line, _ := out.ReadString('\n')
		got += line
		_ = cmd.Process.Signal(signal)
	}
	rest, _ := io.ReadAll(out)
	if got = fmt.Sprint(got, string(rest), cmd.Wait()); got != "ready\nusr1\npost 9\nexit status 9" {
		t.Errorf("got %q", got)
	}
}
