//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

// gate is a script's wait for the test.
const gate = "until [ -e /tmp/go ]; do sleep 0.2; done; "

func (s *space) open(pods ...corev1.Pod) {
	s.Helper()
	for _, pod := range pods {
		s.awaitOutput(&pod, "echo ok; touch /tmp/go", "ok")
	}
}

func retried(j *batchv1.Job) *batchv1.Job {
	j.Spec.BackoffLimit = new(int32(3))
	return j
}

// releasedDist returns the folder with the packages of a released commit.
func releasedDist(t *testing.T) string {
	t.Helper()
	released := os.Getenv("JOBWIRE_RELEASED")
	if released == "" {
		t.Skip(`this is for "make test-upgrade"`)
	}
	return released
}

func (s *space) installReleased(dist string) {
	s.Helper()
	archives, _ := filepath.Glob(dist + "/images/*.tar")
	for _, archive := range archives {
		s.must(command(nil, onenode, "load", archive))
	}
	s.must(command(nil, "helm", "uninstall", "jobwire", "-n", "jobwire-system", "--wait"))
	s.must(command([]string{"JOBWIRE_DIST=" + dist}, "test/cluster/install"))
	s.scaleManager(2)
}

// TestUpgrade starts jobs under a released commit, and finishes them under this one.
func TestUpgrade(t *testing.T) {
	released := releasedDist(t)
	s := alone(t)
	s.use(servers.S3(t, hostIP(t)))
	s.installReleased(released)

	const result = `echo "$JOBWIRE_JOB $JOBWIRE_RANK of $JOBWIRE_SIZE" >/outputs/result`
	s.Create(
		kube.Profile("p", `spec: {containers: [{name: "*", env: [{name: FROM, value: profile}]}]}`),
		kube.Script("done", result, "output=s3://results", credentials).IndexedJob("done", 3),
		kube.Script("token", "echo old >/outputs/key", "output=secret://token").Job("token", 1),
		retried(kube.Script("barrier", gate+`[ $FROM = profile ]; `+result, "wait=peers", "profile=p", "output=s3://results", credentials).IndexedJob("barrier", 2)),
		kube.Script("until", gate, "role=chief", "roles=chief=1,worker=2").IndexedJob("chief", 1),
		retried(kube.Script("until", result+kube.Linger, "until=chief", "roles=chief=1,worker=2", "output=secret://until-{member}").IndexedJob("followers", 2)),
		kube.Script("mpi", gate+"for host in $(cut -d' ' -f1 /etc/jobwire/mpi.hostfile); do until $PRTE_MCA_plm_ssh_agent $host hostname 2>/dev/null; do sleep 1; done; done",
			"framework=mpi", "role=launcher").IndexedJob("launcher", 1),
		retried(kube.Script("mpi", "", "framework=mpi").With(func(_ *corev1.PodSpec, main *corev1.Container) { main.Command = nil }).IndexedJob("ranks", 2)),
	)
	s.completes("done")
	s.completes("token")
	s.AwaitPods("jobwire.io/job", 8, kube.In(corev1.PodRunning))
	before := s.agentImage("barrier", 0)

	s.upgrade()
	for _, name := range []string{"barrier", "followers", "ranks"} {
		s.Delete(&s.Pods("job-name=" + name)[1])
	}
	s.AwaitPods("jobwire.io/job", 8, kube.In(corev1.PodRunning))
	if kept, replaced := s.agentImage("barrier", 0), s.agentImage("barrier", 1); kept != before || replaced == before {
		t.Fatalf("the agents are %s and %s, and the release's is %s", kept, replaced, before)
	}
	s.open(s.AwaitPods("job-name in (barrier, chief, launcher)", 4, kube.In(corev1.PodRunning))...)
	for _, name := range []string{"barrier", "chief", "followers", "ranks"} {
		s.completes(name)
	}
	s.Equal(s.logs(&s.completes("launcher")[0], "main"), "ranks-0\nranks-1\n")
	s.Equal(s.secret("until-worker-0", "result")+s.secret("until-worker-1", "result"), "until 1 of 3\nuntil 2 of 3\n")

	// One member of the job "barrier" has saved with the old agent, and one with the new. Either CLI reads both.
	for _, cli := range []string{"dist/jobwire", released + "/jobwire"} {
		for _, from := range []string{"barrier", "s3://results/barrier"} {
			folder := t.TempDir()
			s.must(s.try(cli, "output", "get", from, folder))
			s.Equal(filesIn(folder), "worker-0/main/result: barrier 0 of 2\nworker-1/main/result: barrier 1 of 2\n")
		}
	}
	s.Equal(s.must(s.saved("done", "worker-2/main/result")), "done 2 of 3\n")

	// New runs take over what the release stored.
	s.kubectl("delete", "job", "done", "token", "--cascade=foreground")
	s.Create(
		kube.Script("done", result, "output=s3://results", credentials).IndexedJob("done", 1),
		kube.Script("token", "echo new >/outputs/key", "output=secret://token").Job("token", 1),
	)
	s.completes("done")
	s.completes("token")
	s.Equal(s.fetched("s3://results/done"), "worker-0/main/result: done 0 of 1\n")
	s.Equal(s.secret("token-v1", "key")+s.secret("token-v2", "key")+s.secret("token", "key"), "old\nnew\nnew\n")

	s.must(command(nil, "helm", "rollback", "jobwire", "-n", "jobwire-system", "--wait"))
	s.scaleManager(2)
	s.Create(kube.Script("back", "[ $FROM = profile ]", "profile=p").Job("back", 1))
	s.completes("back")
}

func (s *space) agentImage(job string, index int) string {
	s.Helper()
	return s.AwaitPods(fmt.Sprintf("job-name=%s,%s=%d", job, batchv1.JobCompletionIndexAnnotation, index), 1, kube.In(corev1.PodRunning))[0].Spec.InitContainers[0].Image
}
