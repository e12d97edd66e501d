//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/test/kube"
)

func anyPod(*corev1.Pod) bool { return true }

func unlabelled(j *batchv1.Job) *batchv1.Job {
	j.Spec.Template.Labels = nil
	return j
}

// timeStart returns the seconds from submitting a Job of noting programs until all run, and then deletes it.
func (s *space) timeStart(template kube.Template, name string, size int32, change func(*batchv1.Job) *batchv1.Job) float64 {
	folder := s.TempDir()
	j := change(template.With(sharing(folder)).IndexedJob(name, size))
	start := uptime()
	s.Create(j)
	took := s.lastStart(folder, int(size)) - start
	s.kubectl("delete", "job", name, "--cascade=foreground")
	return took
}

// exitAndStart returns the seconds that an unlabelled pod takes from its eviction until it has ended, and from its Job's submission until it runs.
func (s *space) exitAndStart(name string) (exit, start float64) {
	folder := s.TempDir()
	j := unlabelled(kube.Script("", noting).With(sharing(folder)).IndexedJob(name, 1))
	submitted := uptime()
	s.Create(j)
	start = s.lastStart(folder, 1) - submitted
	pod := s.AwaitPods("job-name="+name, 1, kube.In(corev1.PodRunning))[0]
	time.Sleep(2 * time.Second)
	evicted := uptime()
	s.evict(&pod)
	for s.Get(pod.Name, &pod) == nil && pod.Status.Phase == corev1.PodRunning {
		time.Sleep(20 * time.Millisecond)
	}
	exit = uptime() - evicted
	s.Delete(j)
	return exit, start
}

// evictInTurn returns the seconds from each eviction until all programs run again. It goes round the ranks, from 1.
func (s *space) evictInTurn(made client.Object, folder string, size, count int) (took []float64) {
	s.lastStart(folder, size)
	for i := range count {
		time.Sleep(3 * time.Second)
		victim := s.AwaitPods(fmt.Sprint("batch.kubernetes.io/job-completion-index=", (i+1)%size), 1, kube.In(corev1.PodRunning))[0]
		evicted := uptime()
		s.evict(&victim)
		took = append(took, s.lastStart(folder, (i+2)*size)-evicted)
	}
	s.Delete(made)
	s.AwaitPods("job-name", 0, anyPod)
	return took
}

func BenchmarkEviction(b *testing.B) {
	needs(b, nodeAccess)
	const size, evictions = 4, 10
	s := alone(b)
	s.installJobSet()
	for b.Loop() {
		var exits, starts []float64
		for i := range 5 {
			exit, start := s.exitAndStart(fmt.Sprint("plain", i))
			exits, starts = append(exits, exit), append(starts, start)
		}
		s.AwaitPods("job-name", 0, anyPod)

		folder := s.TempDir()
		j := undisturbed(kube.Script("auto", noting, "max-restarts=0").With(sharing(folder)).IndexedJob("ours", size))
		s.Create(j)
		ours := s.evictInTurn(j, folder, size, evictions)
		folder = s.TempDir()
		theirs := s.evictInTurn(s.jobSet(kube.Script("", noting).With(sharing(folder)).IndexedJob("theirs", size), "Recreate"), folder, size, evictions)
		b.Logf("jobwire: %.1f\nJobSet: %.1f", ours, theirs)
		for name, seconds := range map[string]float64{
			"s-unlabelled-exit": median(exits), "s-unlabelled-start": median(starts), "s-first": ours[0], "s-tenth": ours[evictions-1], "s-slowest": slices.Max(ours),
			"s-median": median(ours), "s-over-unlabelled": median(ours) - median(exits) - median(starts), "s-jobset-median": median(theirs),
		} {
			b.ReportMetric(seconds, name)
		}
	}
}

// BenchmarkMadeAgain has programs that leave their names in the DNS cache.
func BenchmarkMadeAgain(b *testing.B) {
	needs(b, nodeAccess)
	s := alone(b)
	member := kube.Script("auto", "for host in $(cat /etc/jobwire/hosts); do nslookup $host."+s.ID+".svc.cluster.local >/dev/null || true; done; "+noting, "max-restarts=0", "wait=peers")
	var fresh, again []float64
	for i := 0; b.Loop(); i++ {
		name := fmt.Sprint("train", i)
		fresh = append(fresh, s.timeStart(member, name, 4, undisturbed))
		again = append(again, s.timeStart(member, name, 4, undisturbed))
	}
	b.ReportMetric(median(fresh), "s-new")
	b.ReportMetric(median(again), "s-again")
}
