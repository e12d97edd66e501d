//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/test/kube"
)

func slowFault(t *testing.T) *space {
	t.Helper()
	leaveTo(t, "test-faults")
	needs(t, twoNodes)
	return alone(t)
}

// A frozen process of cgroup v1 is in state D, and outlives SIGKILL, as one does that waits for a dead device.
func TestFaultsAProcessThatOutlivesSIGKILLLosesItsPod(t *testing.T) {
	s := slowFault(t)
	const freezer = "/sys/fs/cgroup/freezer"
	if _, err := os.Stat(freezer); err != nil {
		t.Skip("only the freezer of cgroup v1 keeps a process from being killed")
	}
	s.Create(undisturbed(kube.Script("train", `sleep 4242$JOBWIRE_RANK & `+working, "max-restarts=0").With(grace(5)).IndexedJob("train", 2)))
	s.running("train", 0)
	group := filepath.Join(freezer, s.ID)
	s.Must(os.Mkdir(group, 0o755))
	s.Cleanup(func() {
		s.Must(os.WriteFile(group+"/freezer.state", []byte("THAWED"), 0))
		s.Eventually(func() error { return os.Remove(group) })
	})
	s.Must(os.WriteFile(group+"/cgroup.procs", []byte(s.must(command(nil, "pgrep", "-xf", "sleep 42421"))), 0))
	s.Must(os.WriteFile(group+"/freezer.state", []byte("FROZEN"), 0))

	s.jobwire("restart", "train")
	s.Event("LostPodRemoved", `its process "sleep"`, "in state D", "outlived SIGKILL")
	s.open(s.running("train", 1)...)
	s.completes("train")
}

func TestFaultsAJobWithEveryMemberOnALostNodeGoesOn(t *testing.T) {
	s := slowFault(t)
	s.Create(undisturbed(kube.Script("train", working, "max-restarts=0").With(preferSecondNode).With(func(spec *corev1.PodSpec, _ *corev1.Container) {
		spec.Tolerations = []corev1.Toleration{{Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(5))}}
	}).IndexedJob("train", 2)))
	for _, pod := range s.running("train", 0) {
		s.Equal(pod.Spec.NodeName, secondNode)
	}
	s.must(command(nil, onenode, "kill", "1"))
	defer func() { s.must(command(nil, onenode, "join", "1")) }()
	s.Event("LostPodRemoved", "the node of every member")
	s.open(s.running("train", 1)...)
	s.completes("train")
	s.hadAttempts("train", 0, "Interrupted worker-", "Succeeded")
}

func TestFaultsAJobsBackoffIsNamed(t *testing.T) {
	s := slowFault(t)
	j := undisturbed(kube.Script("train", working, "max-restarts=0").IndexedJob("train", 2))
	j.Spec.BackoffLimit, j.Spec.BackoffLimitPerIndex = nil, new(int32(3))
	s.Create(j)
	s.evict(&s.running("train", 0)[1])
	s.Eventually(func() error {
		out := s.jobwire("status", "train")
		return kube.Expect(strings.Contains(out, "Job train backs off until about"), "the back-off", out)
	})
	s.open(s.running("train", 1)...)
	s.completes("train")
}

func TestFaultsTheUsersTracebackIsShownUnderTorchrun(t *testing.T) {
	s := slowFault(t)
	s.runExample("pytorch", "pytorch", func(_ *corev1.PodSpec, main *corev1.Container) {
		main.Command = []string{"torchrun", "--no-python", "python", "-c", "import os, time\nif os.environ['RANK'] == '1': {}['lr']\ntime.sleep(600)"}
	}, "max-restarts=0")
	s.diagnoses("pytorch", "Failed", "worker-1")
	logs := s.jobwire("logs", "pytorch", "--failed")
	s.Contains(logs, "KeyError: 'lr'", "failed (exitcode: 1)")
	s.Equal(fmt.Sprint(strings.Contains(logs, "ChildFailedError")), "false")
}
