package servers

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// guardVariable marks the processes that a test has started. Those that they start inherit it.
const guardVariable = "JOBWIRE_GUARDED_BY"

// watchdog waits for its pipe to be closed, which the kernel does however the test ends.
// It goes into the background, so that it is not among the test's descendants.
const watchdog = `(read -r _ <&3; grep -lsxzF "$0" /proc/[0-9]*/environ | cut -d/ -f3 | xargs -r kill -9) &`

// lifeline is the pipe's other end. The garbage collector would close it if nothing referred to it.
var lifeline *os.File

// Guard makes every process that is started from now on end with this one, even if this one is killed. It needs /proc.
var Guard = sync.OnceValue(func() error {
	watched, held, err := os.Pipe()
	if err != nil {
		return err
	}
	defer watched.Close()
	lifeline = held
	pid := fmt.Sprint(os.Getpid())
	cmd := exec.Command("sh", "-c", watchdog, guardVariable+"="+pid)
	// A signal to the test's process group must not reach it, nor must the watchdog of a test that started this one.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	cmd.ExtraFiles = []*os.File{watched}
	if err := cmd.Run(); err != nil {
		return errors.Join(err, lifeline.Close())
	}
	return os.Setenv(guardVariable, pid)
})
