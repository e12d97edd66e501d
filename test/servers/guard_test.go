package servers

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"jobwire.io/jobwire/test/expect"
)

func listens(address string) bool {
	connection, err := net.Dial("tcp", address)
	if err == nil {
		connection.Close()
	}
	return err == nil
}

// The test starts itself again, as the run that is killed.
func TestAKilledTestLeavesNoServerBehind(t *testing.T) {
	if os.Getenv("TO_BE_KILLED") != "" {
		fmt.Println(S3(t, "127.0.0.1").Address)
		expect.Must(io.ReadAll(os.Stdin))
		return
	}
	run := exec.Command(os.Args[0], "-test.run", t.Name())
	run.Env = append(os.Environ(), "TO_BE_KILLED=true", "TMPDIR="+t.TempDir())
	run.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	defer expect.Must(run.StdinPipe()).Close()
	out := bufio.NewReader(expect.Must(run.StdoutPipe()))
	expect.Error(t, run.Start(), "")
	address := strings.TrimSpace(expect.Must(out.ReadString('\n')))
	expect.Equal(t, listens(address), true)

	expect.Error(t, syscall.Kill(-run.Process.Pid, syscall.SIGKILL), "")
	expect.ErrorWith(t, run.Wait(), "killed")
	for deadline := time.Now().Add(time.Minute); listens(address); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the server still listens at %s", address)
		}
	}
}
