package supervisor

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
)

// TestMain lets the tests start this program as the wrapper, and the benchmark as a coordinator whose memory can be measured.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "run" {
		os.Exit(Main(os.Args, nil))
	}
	if size, err := strconv.Atoi(os.Getenv("COORDINATE")); err == nil {
		address, coordinator := startCoordinator(context.Background(), size)
		fmt.Println(address)
		for requests := bufio.NewScanner(os.Stdin); requests.Scan(); {
			fmt.Println(protocol.Encode(coordinator.survey()))
		}
		return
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
	got = fmt.Sprint(got, string(rest), cmd.Wait())
	if got != "ready\nusr1\npost 9\nexit status 9" {
		t.Errorf("got %q", got)
	}
}

// The helper is a copy of the shell under the name of a DataLoader's worker.
func TestSIGTERMReachesTheProcessGroupAndSparesHelpers(t *testing.T) {
	helper := filepath.Join(t.TempDir(), "pt_data_worker")
	expect.Error(t, CopyFile("/bin/sh", helper, 0o755), "")
	const child = `trap 'echo $0 got SIGTERM; exit' TERM; echo ready; while [ ! -e "$1" ]; do sleep 0.05; done 2>/dev/null; echo $0 was stopped by its parent`
	const program = `sh -c "$0" child "$2" & child=$!; "$1" -c "$0" helper "$2" & trap 'wait $child; touch "$2"; wait; exit 0' TERM; echo ready; wait`
	cmd := exec.Command(os.Args[0], "run", "--message-file="+os.DevNull, "--post=true", "--", "sh", "-c", program, child, helper, helper+".stop")
	out := bufio.NewReader(expect.Must(cmd.StdoutPipe()))
	expect.Error(t, cmd.Start(), "")
	for range 3 {
		expect.Equal(t, expect.Must(out.ReadString('\n')), "ready\n")
	}
	expect.Error(t, cmd.Process.Signal(syscall.SIGTERM), "")
	expect.Equal(t, string(expect.Must(io.ReadAll(out))), "child got SIGTERM\nhelper was stopped by its parent\n")
	expect.Error(t, cmd.Wait(), "")
}

func TestTorchrunsLimitFollowsTheGracePeriodUnlessItIsSet(t *testing.T) {
	for setting, want := range map[string]string{"UNRELATED=1": "120\n", "TORCH_ELASTIC_SHUTDOWN_TIMEOUT=7": "7\n"} {
		cmd := exec.Command(os.Args[0], "run", "--grace=2m", "--", "printenv", "TORCH_ELASTIC_SHUTDOWN_TIMEOUT")
		cmd.Env = append(os.Environ(), setting)
		expect.Equal(t, string(expect.Must(cmd.Output())), want)
	}
}

func TestSIGTERMReachesPostAfterAFailure(t *testing.T) {
	cmd := wrapped("true", "exit 4", "trap 'echo stopped; exit' TERM; echo ready; while :; do sleep 0.05; done 2>/dev/null")
	out := bufio.NewReader(expect.Must(cmd.StdoutPipe()))
	expect.Error(t, cmd.Start(), "")
	expect.Equal(t, expect.Must(out.ReadString('\n')), "ready\n")
	expect.Error(t, cmd.Process.Signal(syscall.SIGTERM), "")
	expect.Equal(t, string(expect.Must(io.ReadAll(out))), "stopped\n")
	expect.Error(t, cmd.Wait(), "exit status 4")
}

func TestALoneMembersLogHasNoAttemptsAndNamesAFailureOnce(t *testing.T) {
	out, _ := wrapped("exit 3", "true", "echo post ${JOBWIRE_ATTEMPT-unset}").CombinedOutput()
	expect.Equal(t, string(out), "post unset\njobwire: jobwire.io/pre failed with exit code 3\n")
}
