//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

// Two jobs have their members replaced one by one. While the releases are mixed, the coordinator and the committer
// are old in one job and new in the other, and each job saves, crashes and resumes.
func TestUpgradeOfJobsWithRestartsAndACheckpoint(t *testing.T) {
	released := releasedDist(t)
	if strings.HasSuffix(released, "28bd219") {
		t.Skip("that release has no restarts")
	}
	s := alone(t)
	s.use(servers.S3(t, nodeIP))
	s.installReleased(released)

	replacedFirst := map[string]int{"old-leads": 1, "new-leads": 0}
	for name := range replacedFirst {
		s.Create(undisturbed(kube.Script(name, `cd /checkpoints; echo $$$$ >/tmp/pid; echo found $(cat part-*) in attempt $JOBWIRE_ATTEMPT
			echo $JOBWIRE_ATTEMPT >part-$JOBWIRE_RANK; `+working, "checkpoint=s3://results", quickly, "max-restarts=1", credentials).With(grace(10)).IndexedJob(name, 2)))
	}
	// saved waits until an attempt has resumed from the one before, and has saved.
	saved := func(job string, attempt int) []corev1.Pod {
		pods := s.running(job, attempt)
		for _, pod := range pods {
			if attempt > 0 {
				s.Contains(s.logs(&pod, "main"), fmt.Sprintf("found %d %[1]d in attempt %d\n", attempt-1, attempt))
			}
		}
		s.Eventually(func() error {
			folder := t.TempDir()
			_, _ = s.try("dist/jobwire", "checkpoint", "get", job, folder)
			want := fmt.Sprintf("part-0: %d\npart-1: %[1]d\n", attempt)
			return kube.Expect(filesIn(folder) == want, want, filesIn(folder))
		})
		return pods
	}
	for name := range replacedFirst {
		saved(name, 0)
	}
	oldImage := s.agentImage("old-leads", 0)

	s.must(command(nil, "test/cluster/install"))
	s.scaleManager(2)
	for name, rank := range replacedFirst {
		s.evict(&saved(name, 0)[rank])
	}
	for name, rank := range replacedFirst {
		pods := saved(name, 1)
		if kept, replaced := s.agentImage(name, 1-rank), s.agentImage(name, rank); kept != oldImage || replaced == oldImage {
			t.Fatalf("the agents are %s and %s, and the release's is %s", kept, replaced, oldImage)
		}
		s.inPod(&pods[1], "kill -9 $(cat /tmp/pid)")
	}
	for name, rank := range replacedFirst {
		s.evict(&saved(name, 2)[1-rank])
	}
	for name := range replacedFirst {
		s.open(saved(name, 3)...)
		s.completes(name)
		s.hadAttempts(name, 1, "Interrupted", "Failed worker-1", "Interrupted", "Succeeded")
		folder := t.TempDir()
		s.must(s.try(released+"/jobwire", "checkpoint", "get", name, folder))
		s.Equal(filesIn(folder), "part-0: 3\npart-1: 3\n")
	}
}
