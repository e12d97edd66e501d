//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"jobwire.io/jobwire/test/kube"
)

func exitCode(err error) string {
	if exit, exited := errors.AsType[*exec.ExitError](err); exited {
		return fmt.Sprint(exit.ExitCode())
	}
	return fmt.Sprint(err)
}

func TestLogsFollowAJobThroughARestartAndAReplacement(t *testing.T) {
	s := parallel(t)
	s.Create(undisturbed(kube.Script("train", `echo running $JOBWIRE_ATTEMPT; [ $JOBWIRE_RANK.$JOBWIRE_ATTEMPT != 1.0 ] || { seq 40; exit 3; }
		until [ -e /tmp/go ]; do sleep 0.2; done; echo done`, "max-restarts=1").IndexedJob("train", 2)))
	followed := make(chan string, 1)
	go func() { out, err := s.try("dist/jobwire", "logs", "train", "-f"); followed <- fmt.Sprint(out, err) }()
	pods := s.running("train", 1)
	s.Equal(s.jobwire("logs", "train", "--failed", "--tail=2"), "--- attempt 0 ---\nworker-1 | 39\nworker-1 | 40\n")
	s.Equal(s.jobwire("logs", "train", "--rank=0", "--attempt=1"), "--- attempt 1 ---\nworker-0 | running 1\n")
	_, err := s.try("dist/jobwire", "wait", "train", "--timeout=2s")
	s.Equal(exitCode(err), "124")

	s.evict(&pods[1])
	s.open(s.running("train", 2)...)
	s.Equal(s.jobwire("wait", "train"), "Job train: Succeeded\n")
	all := <-followed
	for _, once := range []string{"worker-1 | 40\n", "--- attempt 1 ---\n", "--- attempt 2 ---\n", "worker-0 | running 2\n", "worker-1 | running 2\n", "worker-1 | done\n", "<nil>"} {
		if strings.Count(all, once) != 1 {
			t.Errorf("%q is not once in:\n%s", once, all)
		}
	}
}

func TestWaitExitsAsTheFirstFailureDidUntilTheJobIsRunAgain(t *testing.T) {
	s := parallel(t)
	s.Create(kube.Script("sweep", "echo trial $JOBWIRE_RANK; [ $JOBWIRE_RANK != 1 ] || exit 7").IndexedJob("first", 2))
	_, err := s.try("dist/jobwire", "wait", "sweep")
	s.Equal(exitCode(err), "7")
	s.Equal(s.jobwire("logs", "sweep", "--failed"), "worker-1 | trial 1\n")
	s.Create(kube.Script("sweep", "true").IndexedJob("second", 2))
	s.Equal(s.jobwire("wait", "sweep"), "Job sweep: Succeeded\n")
}
