//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"jobwire.io/jobwire/internal/agent/supervisor/restart"
	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

// oneOnEachOf spreads a job's pods over the further nodes up to some number, which it starts if need be.
func (s *space) oneOnEachOf(nodes int, job string) func(*corev1.PodSpec, *corev1.Container) {
	var names []string
	for number := 1; number <= nodes; number++ {
		names = append(names, fmt.Sprint("node", number))
		if _, err := s.try("kubectl", "get", "node", names[number-1]); err != nil {
			s.must(command(nil, onenode, "join", fmt.Sprint(number)))
		}
	}
	return func(spec *corev1.PodSpec, _ *corev1.Container) {
		spec.Affinity = &corev1.Affinity{
			NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: names}},
			}}}},
			PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
				TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"job-name": job}},
			}}},
		}
	}
}

// power kills the node of a pod, or starts it again.
func (s *space) power(verb string, pod *corev1.Pod) {
	s.Helper()
	s.must(command(nil, onenode, verb, strings.TrimPrefix(pod.Spec.NodeName, "node")))
}

func (s *space) coordinates(pod corev1.Pod) bool {
	return regexp.MustCompile(`coordinator\W+` + string(pod.UID)).MatchString(s.kubectl("get", "configmaps", "-o", "json"))
}

// BenchmarkSpare times a spare's start: from an evicted member's exit, and from the loss of a member's node and of the coordinator's.
func BenchmarkSpare(b *testing.B) {
	needs(b, nodeAccess)
	const script = `trap 'read now _ </proc/uptime; echo $now >/shared/exit-$JOBWIRE_RANK; exit 143' TERM
		read now _ </proc/uptime; echo $now >>/shared/starts; sleep 3600 & wait`
	s, folder, times := alone(b), b.TempDir(), map[string][]float64{}
	s.Create(undisturbed(kube.Script("train", script, "max-restarts=0", "size=2").With(sharing(folder)).With(s.oneOnEachOf(3, "train")).IndexedJob("train", 3)))
	starts := 2
	for b.Loop() {
		for _, fault := range []string{"eviction", "eviction-of-coordinator", "node", "node-of-coordinator"} {
			s.awaitStatus("train", "Spares: 1")
			time.Sleep(5 * time.Second)
			pods := s.ranked("train", 2)
			rank := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return s.coordinates(pod) == strings.HasSuffix(fault, "coordinator") })
			if rank < 0 {
				b.Log("a spare coordinates, so there is no", fault)
				continue
			}
			starts += 2
			if strings.HasPrefix(fault, "eviction") {
				s.evict(&pods[rank])
				started := s.lastStart(folder, starts)
				data, _ := os.ReadFile(filepath.Join(folder, fmt.Sprint("exit-", rank)))
				exited, err := strconv.ParseFloat(strings.TrimSpace(string(data)), 64)
				s.Must(err)
				times[fault] = append(times[fault], started-exited)
				continue
			}
			lost := uptime()
			s.power("kill", &pods[rank])
			times[fault] = append(times[fault], s.lastStart(folder, starts)-lost)
			s.power("join", &pods[rank])
		}
	}
	b.Log(times)
	for fault, seconds := range times {
		b.ReportMetric(slices.Max(seconds), "s-"+fault)
	}
	b.ReportMetric(restart.FencingDelay.Seconds(), "s-fencing")
	b.ReportMetric(restart.OrphanLifetime.Seconds(), "s-fencing-of-coordinator")
}

// BenchmarkSlowPods is the soak where a new pod takes three minutes to come. Three jobs meet the same faults at once.
func BenchmarkSlowPods(b *testing.B) {
	needs(b, nodeAccess)
	s := alone(b)
	s.use(servers.S3(s, hostIP(s)))
	folders := map[string]string{}
	for name, job := range map[string]struct {
		pods     int
		settings []string
	}{"spares": {6, []string{"size=4"}}, "elastic": {4, []string{"size=2-4"}}, "neither": {4, nil}} {
		folders[name] = b.TempDir()
		settings := append(job.settings, "max-restarts=9", "stall-timeout=30s", "checkpoint=s3://results", perPod, credentials)
		s.Create(undisturbed(kube.Script(name, stepping, settings...).With(sharing(folders[name])).With(func(spec *corev1.PodSpec, main *corev1.Container) {
			slow := kube.Container("slow", "[ ! -e /shared/steps ] || sleep 180")
			slow.VolumeMounts = main.VolumeMounts
			spec.InitContainers = append(spec.InitContainers, slow)
		}).With(s.oneOnEachOf(job.pods, name)).IndexedJob(name, int32(job.pods))))
	}
	s.awaitStatus("spares", "Spares: 2")
	for b.Loop() {
		first := map[string]int{}
		for name, folder := range folders {
			s.Eventually(func() error { first[name], _ = lastStep(folder); return kube.Expect(first[name] > 0, "a step", name) })
		}
		began := time.Now()
		lost := soak(folders["spares"], func(fault string, turn int) {
			if s.strikeAll(fault, turn) {
				b.Log("fault", turn, "has hit the spares' coordinator")
			}
		}, func(string) {})
		b.Log("seconds lost with spares:", lost)
		for name, folder := range folders {
			last, seconds := lastStep(folder)
			b.ReportMetric(100*float64(last-first[name])*seconds/time.Since(began).Seconds(), "%-kept-"+name)
		}
	}
}

// strikeAll has a fault hit each job's pod on one node. It takes a node that all three use, and on which the spares' job has a rank.
// It reports whether that rank was the coordinator.
func (s *space) strikeAll(fault string, turn int) bool {
	ranks := slices.DeleteFunc(s.ranked("spares", 4), func(pod corev1.Pod) bool { return pod.Spec.NodeName > "node4" })
	victim := &ranks[turn%len(ranks)]
	coordinated := s.coordinates(*victim)
	if fault == "lost-node" {
		s.power("kill", victim)
		time.Sleep(time.Minute)
		s.power("join", victim)
		return coordinated
	}
	for _, pod := range s.Pods("job-name") {
		switch {
		case pod.Spec.NodeName != victim.Spec.NodeName:
		case fault == "eviction":
			s.evict(&pod)
		default:
			// A pod that has yet to come has no program.
			_, _ = s.try("kubectl", "exec", pod.Name, "-c", "main", "--", "sh", "-c", "kill -"+map[string]string{"crash": "9", "hang": "STOP"}[fault]+" $(cat /tmp/pid)")
		}
	}
	return coordinated
}
