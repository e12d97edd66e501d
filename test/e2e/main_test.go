//go:build e2e

// Package e2e tests the packages of dist/ on a cluster with a real kubelet. Start it with test/e2e/run.
// Tests that disturb the whole cluster do not call t.Parallel, and so run first and alone.
package e2e

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	crlog "sigs.k8s.io/controller-runtime/pkg/log"

	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

var cluster *rest.Config

func TestMain(m *testing.M) {
	crlog.SetLogger(logr.Discard())
	if os.Getenv("JOBWIRE_CLUSTER") == "" {
		log.Fatal("start these tests with test/e2e/run, which chooses their cluster")
	}
	cluster = config.GetConfigOrDie()
	if err := os.Chdir(servers.Root()); err != nil {
		log.Fatal(err)
	}
	m.Run()
	fmt.Println(census.summary())
}

// space is a namespace on a cluster that runs pods.
type space struct {
	*kube.Namespace
	// env is added to the commands that the test runs.
	env []string
}

func alone(tb testing.TB) *space {
	tb.Helper()
	census.note(tb, "")
	s := &space{Namespace: kube.New(tb, cluster)}
	tb.Cleanup(func() {
		if tb.Failed() {
			status, _ := s.try("dist/jobwire", "status", "-o", "wide")
			tb.Logf("%.6000s", status)
			tb.Log(s.try("kubectl", "get", "events", "--field-selector", "type=Warning"))
			tb.Log(s.try("kubectl", "logs", "-l", "jobwire.io/id", "--all-containers", "--prefix", "--tail=15", "--ignore-errors"))
		}
	})
	return s
}

func parallel(t *testing.T) *space {
	t.Helper()
	t.Parallel()
	return alone(t)
}

func grace(seconds int64) func(*corev1.PodSpec, *corev1.Container) {
	return func(spec *corev1.PodSpec, _ *corev1.Container) { spec.TerminationGracePeriodSeconds = &seconds }
}

// evict passes over a pod that has gone.
func (s *space) evict(pod *corev1.Pod) {
	s.Helper()
	s.Must(client.IgnoreNotFound(s.API.SubResource("eviction").Create(s.Context(), pod, &policyv1.Eviction{ObjectMeta: kube.Named(pod.Name)})))
}

func long() bool { return os.Getenv("JOBWIRE_LONG") != "" }

// leaveToFull skips a test in the quick tier, where another test shows the same mechanism or it would take too long.
func leaveToFull(t *testing.T) {
	t.Helper()
	if os.Getenv("JOBWIRE_FULL") == "" {
		leaveTo(t, "test-e2e-full")
	}
}

// leaveTo skips a test outside the long runs, and names the make target that runs it.
func leaveTo(t *testing.T, target string) {
	t.Helper()
	if !long() {
		t.Skipf(`this is for "make %s"`, target)
	}
}

func command(env []string, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*kube.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	var out, errs bytes.Buffer
	cmd.Env = append(os.Environ(), env...)
	cmd.Stdout = &out
	cmd.Stderr = &errs
	if err := cmd.Run(); err != nil {
		return out.String(), fmt.Errorf("%s %s: %w: %s", program, strings.Join(args, " "), err, errs.String())
	}
	return out.String(), nil
}

// try runs kubectl or jobwire in the namespace.
func (s *space) try(program string, args ...string) (string, error) {
	return command(s.env, program, append([]string{"-n", s.ID}, args...)...)
}

func (s *space) must(out string, err error) string {
	s.Helper()
	s.Must(err)
	return out
}

func (s *space) kubectl(args ...string) string { s.Helper(); return s.must(s.try("kubectl", args...)) }
func (s *space) jobwire(args ...string) string {
	s.Helper()
	return s.must(s.try("dist/jobwire", args...))
}

func (s *space) logs(pod *corev1.Pod, container string) string {
	s.Helper()
	return s.kubectl("logs", pod.Name, "-c", container)
}

// awaitLog waits for the main container to print something, and returns all that it has printed.
func (s *space) awaitLog(pod *corev1.Pod, text string) (logs string) {
	s.Helper()
	s.Eventually(func() error {
		logs, _ = s.try("kubectl", "logs", pod.Name, "-c", "main")
		return kube.Expect(strings.Contains(logs, text), text, logs)
	})
	return logs
}

// awaitOutput runs a script in a pod until it prints what is wanted.
func (s *space) awaitOutput(pod *corev1.Pod, script, want string) {
	s.Helper()
	s.Eventually(func() error {
		out, err := s.try("kubectl", "exec", pod.Name, "-c", "main", "--", "sh", "-ec", script)
		return kube.Expect(strings.TrimSpace(out) == want, fmt.Sprintf("%q (%v)", want, err), out)
	})
}

// ending waits for a Job to complete or fail.
func (s *space) ending(name string) (end batchv1.JobConditionType) {
	s.Helper()
	s.Eventually(func() error {
		var j batchv1.Job
		err := s.Get(name, &j)
		for _, c := range j.Status.Conditions {
			end = c.Type
			if c.Status == corev1.ConditionTrue && (end == batchv1.JobComplete || end == batchv1.JobFailed) {
				return nil
			}
		}
		return kube.Expect(false, fmt.Sprintf("Job %s to end (%v)", name, err), j.Status)
	})
	return end
}

// completes returns the pods of a Job that must complete.
func (s *space) completes(name string) []corev1.Pod {
	s.Helper()
	if s.ending(name) != batchv1.JobComplete {
		s.Fatalf("Job %s failed", name)
	}
	return s.Pods("job-name=" + name)
}

// failsWith waits for a bare pod to fail, and checks how one of its containers ended.
func (s *space) failsWith(pod, container string, code int32, words ...string) {
	s.Helper()
	var p corev1.Pod
	s.Eventually(func() error {
		return kube.Expect(s.Get(pod, &p) == nil && (p.Status.Phase == corev1.PodFailed || p.Status.Phase == corev1.PodSucceeded), "pod "+pod+" to end", p.Status.Phase)
	})
	s.Equal(pod+" "+string(p.Status.Phase), pod+" Failed")
	s.endedWith(&p, container, code, words...)
}

func (s *space) endedWith(pod *corev1.Pod, container string, code int32, words ...string) {
	s.Helper()
	for _, status := range append(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses...) {
		for _, end := range []*corev1.ContainerStateTerminated{status.State.Terminated, status.LastTerminationState.Terminated} {
			if status.Name == container && end != nil && end.ExitCode == code {
				s.Contains(end.Message, words...)
				return
			}
		}
	}
	s.Errorf("container %s did not end with %d: %+v", container, code, pod.Status)
}

// diagnoses waits for the first line of "jobwire status" to name a cause.
func (s *space) diagnoses(job string, words ...string) {
	s.Helper()
	s.Eventually(func() error {
		out, err := s.try("dist/jobwire", "status", job)
		first, _, _ := strings.Cut(out, "\n")
		for _, word := range words {
			if !strings.Contains(first, word) {
				return kube.Expect(false, fmt.Sprintf("%q in the first line (%v)", word, err), out)
			}
		}
		return nil
	})
}

// awaitCommand runs jobwire until it prints all of some words.
func (s *space) awaitCommand(args []string, words ...string) {
	s.Helper()
	s.Eventually(func() error {
		out, err := s.try("dist/jobwire", args...)
		for _, word := range words {
			if !strings.Contains(out, word) {
				return kube.Expect(false, fmt.Sprintf("%q (%v)", word, err), out)
			}
		}
		return nil
	})
}

// scaleManager returns once jobwire has this many replicas, and no others.
func (s *space) scaleManager(replicas int) {
	s.Helper()
	s.must(command(nil, "kubectl", "-n", "jobwire-system", "scale", "deployment/jobwire", fmt.Sprint("--replicas=", replicas)))
	s.Eventually(func() error {
		out, _ := command(nil, "kubectl", "-n", "jobwire-system", "get", "pods", "-o", "jsonpath={.items[*].status.containerStatuses[*].ready}")
		return kube.Expect(out == strings.TrimSpace(strings.Repeat("true ", replicas)), fmt.Sprint(replicas, " ready replicas"), out)
	})
	if replicas > 0 {
		s.Eventually(s.Probe)
	}
}
