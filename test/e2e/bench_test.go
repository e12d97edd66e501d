//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

const clock = "echo clock $(cut -d' ' -f1 /proc/uptime)"

// uptime is the one fine clock that busybox and this program share.
func uptime() float64 {
	data, _ := os.ReadFile("/proc/uptime")
	seconds, _ := strconv.ParseFloat(strings.Fields(string(data))[0], 64)
	return seconds
}

// clocked returns the latest moment at which one of some pods printed the clock.
func (s *space) clocked(pods []corev1.Pod) (latest float64) {
	for _, pod := range pods {
		_, after, _ := strings.Cut(s.awaitLog(&pod, "clock "), "clock ")
		seconds, _ := strconv.ParseFloat(strings.Fields(after)[0], 64)
		latest = max(latest, seconds)
	}
	return latest
}

// timeJob returns the seconds from submitting a Job until its last pod printed the clock.
func (s *space) timeJob(j *batchv1.Job) float64 {
	start := uptime()
	s.Create(j)
	took := s.clocked(s.AwaitPods("job-name="+j.Name, int(*j.Spec.Completions), kube.In(corev1.PodRunning))) - start
	s.Delete(j)
	s.AwaitPods("job-name="+j.Name, 0, func(*corev1.Pod) bool { return true })
	return took
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func BenchmarkSubmitToAllConnected(b *testing.B) {
	for _, size := range []int32{4, 16} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			s := alone(b)
			hand := []float64{}
			wired := []float64{}
			connect := func(hosts string) string {
				return "httpd -p 8000; for host in " + hosts + "; do until nc $host 8000 </dev/null 2>/dev/null; do sleep 0.2; done; done; " + clock + kube.Linger
			}
			for i := 0; b.Loop(); i++ {
				name := fmt.Sprint("hand", i)
				j := kube.Script("", connect(fmt.Sprintf("$(seq 0 %d | sed 's/.*/%s-&.%[2]s/')", size-1, name))).IndexedJob(name, size)
				j.Spec.Template.Labels, j.Spec.Template.Spec.Subdomain = nil, name
				s.Create(&corev1.Service{ObjectMeta: kube.Named(name), Spec: corev1.ServiceSpec{
					ClusterIP: corev1.ClusterIPNone, PublishNotReadyAddresses: true, Selector: map[string]string{"job-name": name},
				}})
				hand = append(hand, s.timeJob(j))
				wired = append(wired, s.timeJob(kube.Script("auto", connect("$(cat /etc/jobwire/hosts)"), "wait=peers").IndexedJob(fmt.Sprint("wired", i), size)))
			}
			b.ReportMetric(median(hand), "s-by-hand")
			b.ReportMetric(median(wired), "s-jobwire")
		})
	}
}

func BenchmarkCostOfTheLabel(b *testing.B) {
	needs(b, nodeAccess)
	s, times := alone(b), map[string][]float64{}
	for i := 0; b.Loop(); i++ {
		for _, kind := range []string{"plain", "label", "output"} {
			j := kube.Script("auto", clock+kube.Linger).Job(fmt.Sprint(kind, i), 1)
			switch kind {
			case "plain":
				j.Spec.Template.Labels = nil
			case "output":
				j.Spec.Template.Annotations["jobwire.io/output"] = "secret://out"
			}
			times[kind] = append(times[kind], s.timeJob(j))
		}
	}
	for kind, values := range times {
		b.ReportMetric(median(values), "s-"+kind)
	}
}

func BenchmarkFilesFollowScaling(b *testing.B) {
	needs(b, nodeAccess)
	s, times := alone(b), []float64{}
	for i := 0; b.Loop(); i++ {
		d := kube.Script("auto", "trap 'exit 0' TERM; echo up; until [ $(wc -l </etc/jobwire/hosts) = 3 ]; do sleep 0.05; done; "+clock+kube.Linger).Deployment(fmt.Sprint("d", i), 2)
		s.Create(d)
		pods := s.AwaitPods("app="+d.Name, 2, kube.In(corev1.PodRunning))
		start := uptime()
		s.Patch(d, `{"spec":{"replicas":3}}`)
		times = append(times, s.clocked(pods)-start)
		s.Delete(d)
	}
	b.ReportMetric(slices.Max(times), "s-worst")
}

func BenchmarkIdleSidecars(b *testing.B) {
	needs(b, nodeAccess)
	s := alone(b)
	s.use(servers.S3(b, hostIP(b)))
	s.Create(kube.Script("idle", kube.Linger, "output=s3://results", credentials).Pod("idle"))
	s.AwaitPods("jobwire.io/job", 1, kube.In(corev1.PodRunning))
	time.Sleep(3 * time.Second)
	sum := func(awk, file string) float64 {
		out := s.must(command(nil, "sh", "-c", "for p in $(pgrep -f '^/jobwire-agent'); do cat /proc/$p/"+file+"; done | awk '"+awk+" END { print sum }'"))
		value, _ := strconv.ParseFloat(strings.TrimSpace(out), 64)
		return value
	}
	const cpu, span = "{ sum += $1 }", 20 * time.Second
	for b.Loop() {
		before := sum(cpu, "task/*/schedstat")
		time.Sleep(span)
		b.ReportMetric((sum(cpu, "task/*/schedstat")-before)/float64(span)*1000, "millicores")
		b.ReportMetric(sum("/RssAnon/ { sum += $2 }", "status")/1024, "MiB")
	}
}

// timeline returns, for each step of a Job's life, the seconds from its submission until the API server showed it for every pod.
func (s *space) timeline(j *batchv1.Job) map[string]float64 {
	watcher, err := client.NewWithWatch(cluster, client.Options{})
	s.Must(err)
	// A watch from the very newest version can time out while the API server's cache is idle.
	fromCache := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}
	changes, err := watcher.Watch(s.Context(), &corev1.PodList{}, fromCache, client.InNamespace(s.ID), client.MatchingLabels{"job-name": j.Name})
	s.Must(err)
	defer changes.Stop()
	start := time.Now()
	steps := map[string]float64{}
	seen := map[string]bool{}
	ended := int32(0)
	s.Create(j)
	for timeout := time.After(kube.Patience); ended < *j.Spec.Completions; {
		var pod *facts.Pod
		select {
		case change := <-changes.ResultChan():
			changed, ok := change.Object.(*corev1.Pod)
			if !ok {
				s.Fatal("the watch failed:", change.Object)
			}
			pod = facts.NewPod(changed, &protocol.PodSettings{}, "")
		case <-timeout:
			s.Fatal("the pods did not end")
		}
		for step, reached := range map[string]bool{
			"1-scheduled": pod.Spec.NodeName != "", "2-has-address": pod.Status.PodIP != "", "3-main-runs": pod.HasRun("main"), "4-told-to-start": pod.Signal().Start != nil,
			"5-main-exited": pod.Container("main").State.Terminated != nil, "6-told-to-save": pod.Signal().Save != nil,
			"7-saved": pod.Container(protocol.WaiterContainer).State.Terminated != nil, "8-ended": pod.Stopped(),
		} {
			if reached && !seen[string(pod.UID)+step] {
				seen[string(pod.UID)+step], steps[step] = true, time.Since(start).Seconds()
				if step == "8-ended" {
					ended++
				}
			}
		}
	}
	s.completes(j.Name)
	steps["9-complete"] = time.Since(start).Seconds()
	s.kubectl("delete", "job", j.Name, "--cascade=foreground")
	return steps
}

// BenchmarkTimeline shows where a short Job's time goes. The job "again" is made under the same name each time.
func BenchmarkTimeline(b *testing.B) {
	needs(b, nodeAccess)
	plain := kube.Script("", "echo 1 >/tmp/result")
	plain.Labels = nil
	for name, job := range map[string]func(name string) *batchv1.Job{
		"plain": func(name string) *batchv1.Job { return plain.Job(name, 1) },
		"output": func(name string) *batchv1.Job {
			return kube.Script("auto", "echo 1 >/outputs/result", "output=secret://out").Job(name, 1)
		},
		"barrier": func(name string) *batchv1.Job { return kube.Script("auto", "true", "wait=peers").IndexedJob(name, 4) },
		"again":   func(string) *batchv1.Job { return kube.Script("auto", "true", "wait=peers").IndexedJob("again", 4) },
	} {
		b.Run(name, func(b *testing.B) {
			s, times := alone(b), map[string][]float64{}
			for i := 0; b.Loop(); i++ {
				for step, seconds := range s.timeline(job(fmt.Sprint(name, i))) {
					times[step] = append(times[step], seconds)
				}
			}
			for step, values := range times {
				b.ReportMetric(median(values), "s-"+step)
			}
		})
	}
}

// BenchmarkImageVolumes starts 16 pods with a barrier, with the wrapper copied and mounted in turn.
func BenchmarkImageVolumes(b *testing.B) {
	needs(b, nodeAccess)
	const size = 16
	s, times := alone(b), map[string][]float64{}
	for i := 0; b.Loop(); i++ {
		for _, kind := range []string{"mounted", "copied"} {
			s.must(command(nil, "test/cluster/install", "--set", fmt.Sprint("agent.imageVolume=", kind == "mounted")))
			s.scaleManager(2)
			times["plain"] = append(times["plain"], s.timeStart(kube.Script("", noting), fmt.Sprint("plain", kind, i), size, unlabelled))
			times[kind] = append(times[kind], s.timeStart(kube.Script("auto", noting, "wait=peers"), fmt.Sprint(kind, i), size, retried))
			if i == 0 {
				b.Log(kind, s.timeline(kube.Script("auto", "sleep 5", "wait=peers").IndexedJob("timed-"+kind, size)))
			}
		}
	}
	b.Log(times)
	for kind, values := range times {
		b.ReportMetric(median(values), "s-"+kind)
	}
	b.ReportMetric(median(times["mounted"])/median(times["plain"]), "x-unlabelled")
}
