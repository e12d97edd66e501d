package bench

import (
	"fmt"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/plane"
)

// creators is how many pods the benchmarks create at once.
const creators = 16

func awaitReleases(m *plane.Manager, count int) {
	for deadline := time.Now().Add(20 * time.Minute); m.Metric("jobwire_release_duration_seconds_count") < float64(count); time.Sleep(20*time.Millisecond + time.Duration(min(count, 10000))*10*time.Microsecond) {
		if time.Now().After(deadline) {
			panic("the pods were not ungated")
		}
	}
}

func BenchmarkScale(b *testing.B) {
	for _, c := range []struct {
		kind       string
		jobs, size int
	}{{"indexed", 1, 100}, {"observed", 1, 100}, {"indexed", 1, 1000}, {"observed", 1, 1000}, {"indexed", 1, 10000}, {"observed", 1, 10000}, {"indexed", 1000, 4}, {"indexed", 1, 100_000}} {
		b.Run(fmt.Sprint(c.kind, "-", c.jobs, "x", c.size), func(b *testing.B) {
			m, n := install(b)
			member := kube.Script("auto", "", fmt.Sprint("roles=worker=", c.size))
			jobs := make([]*batchv1.Job, c.jobs)
			total := c.jobs * c.size
			concurrently(c.jobs, creators, func(i int) error {
				jobs[i] = member.Job(fmt.Sprint("language-model-", i), int32(c.size))
				if c.kind == "indexed" {
					jobs[i].Spec.CompletionMode = new(batchv1.IndexedCompletion)
				}
				return n.API.Create(b.Context(), jobs[i])
			})
			writes := m.Writes()
			start := time.Now()
			small := make(chan time.Duration, 1)
			concurrently(total, creators, func(i int) error {
				if i == total/2 {
					go func() { small <- timeSmallJob(n) }()
				}
				// Among thousands of random names two may be the same, and a controller then tries again.
				return retry.OnError(retry.DefaultRetry, apierrors.IsAlreadyExists, func() error {
					return n.API.Create(b.Context(), kube.PodOf(jobs[i/c.size], i%c.size))
				})
			})
			created := time.Since(start)
			awaitReleases(m, total+1)
			b.ReportMetric(created.Seconds(), "s-created")
			b.ReportMetric(time.Since(start).Seconds(), "s-released")
			b.ReportMetric((<-small).Seconds(), "s-small-job")
			b.ReportMetric((m.Writes()-writes)/float64(total), "writes/member")
			b.ReportMetric(memory(m.PID(), "VmHWM"), "MiB-peak")
			b.ReportMetric(m.Metric("process_cpu_seconds_total"), "s-manager-cpu")

			if c.kind == "indexed" && c.size <= job.MaxListed {
				old := n.Pods("job-name=" + jobs[0].Name)[0]
				writes = m.Writes()
				n.Delete(&old)
				n.Create(kube.PodOf(jobs[0], 0))
				awaitReleases(m, total+2)
				time.Sleep(time.Second)
				b.ReportMetric(m.Writes()-writes, "writes/replacement")
			}
		})
	}
}

func timeSmallJob(n *kube.Namespace) time.Duration {
	start, pod := time.Now(), kube.Script("small", "").Pod("small")
	n.Create(pod)
	n.Eventually(func() error { return kube.Expect(n.Get("small", pod) == nil && kube.Ungated(pod), "a rank", "none") })
	return time.Since(start)
}

func BenchmarkMemoryBesideUnrelatedObjects(b *testing.B) {
	m, n := install(b)
	report := func(when string) {
		time.Sleep(3 * time.Second)
		b.ReportMetric(memory(m.PID(), "VmRSS"), "MiB-resident-"+when)
		b.ReportMetric(memory(m.PID(), "RssAnon"), "MiB-own-"+when)
	}
	report("idle")
	concurrently(20000, creators, func(i int) error {
		switch name := fmt.Sprint("unrelated-", i); i % 3 {
		case 0:
			return n.API.Create(b.Context(), kube.Secret(name, "key", name))
		case 1:
			return n.API.Create(b.Context(), &corev1.ConfigMap{ObjectMeta: kube.Named(name)})
		default:
			return n.API.Create(b.Context(), &corev1.Pod{ObjectMeta: kube.Named(name), Spec: kube.Script("", "").Spec})
		}
	})
	report("after")
}
