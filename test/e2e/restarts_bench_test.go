//go:build e2e

package e2e

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"jobwire.io/jobwire/internal/job/framework"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

// noting notes each of its starts in a file of the node's, and ends at once on SIGTERM, or when its sleep is killed.
const noting = `trap 'exit 143' TERM; read now _ </proc/uptime; echo $now >>/shared/starts; sleep 3600$JOB_COMPLETION_INDEX & wait $!`

func sharing(folder string) func(*corev1.PodSpec, *corev1.Container) {
	return func(spec *corev1.PodSpec, main *corev1.Container) {
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: "shared", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: folder}}})
		main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: "shared", MountPath: "/shared"})
	}
}

// installJobSet returns the folder with the agent of its in-place restart, which it switches on with RestartJob.
func (s *space) installJobSet() string {
	folder := strings.TrimSpace(s.must(command(nil, "test/cluster/addon", "where", "jobset")))
	s.must(command(nil, "test/cluster/addon", "install", "jobset"))
	s.must(command(nil, "bash", "-ec", `kubectl() { command kubectl -n jobset-system "$@"; }
		config=$(kubectl get configmap -l app.kubernetes.io/name=jobset -o yaml)
		[[ $config != *InPlaceRestart* ]] || exit 0
		sed 's/^\( *\)kind: Configuration$/&\n\1featureGates: {InPlaceRestart: true, RestartJob: true}/' <<<"$config" | kubectl replace -f -
		kubectl rollout restart deployment; kubectl rollout status deployment --timeout=3m`))
	s.Create(
		&rbacv1.Role{ObjectMeta: kube.Named("agent"), Rules: []rbacv1.PolicyRule{{APIGroups: []string{"", "jobset.x-k8s.io"}, Resources: []string{"pods", "jobsets"}, Verbs: []string{"get", "list", "watch", "patch"}}}},
		&rbacv1.RoleBinding{ObjectMeta: kube.Named("agent"), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "agent"}, Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Name: "default"}}},
	)
	return folder
}

func (s *space) jobSet(j *batchv1.Job, strategy string) *unstructured.Unstructured {
	j.Spec.Template.Labels = nil
	set := &unstructured.Unstructured{}
	s.Must(yaml.Unmarshal(fmt.Appendf(nil, `{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: %s, namespace: %s},
		spec: {failurePolicy: {maxRestarts: 99, restartStrategy: %s}, replicatedJobs: [{name: worker, template: {spec: %s}}]}}`, j.Name, s.ID, strategy, protocol.Encode(j.Spec)), set))
	s.Eventually(func() error { return s.API.Create(s.Context(), set) })
	return set
}

// lastStart waits until programs have noted some number of starts, and returns the time of the last.
func (s *space) lastStart(folder string, count int) (latest float64) {
	s.Eventually(func() error {
		data, _ := os.ReadFile(filepath.Join(folder, "starts"))
		starts := strings.Fields(string(data))
		for _, start := range starts {
			at, _ := strconv.ParseFloat(start, 64)
			latest = max(latest, at)
		}
		return kube.Expect(len(starts) >= count, fmt.Sprint(count, " starts"), starts)
	})
	return latest
}

// crashTwice returns the seconds from each of two crashes until all programs run again.
func (s *space) crashTwice(folder string, size int) (took [2]float64) {
	s.lastStart(folder, size)
	for i := range took {
		time.Sleep(6 * time.Second)
		pid, _ := strconv.Atoi(strings.TrimSpace(s.must(command(nil, "pgrep", "-nxf", "sleep 36001"))))
		crashed := uptime()
		s.Must(syscall.Kill(pid, syscall.SIGKILL))
		// The clock's step is the least that can be claimed.
		took[i] = max(s.lastStart(folder, (i+2)*size)-crashed, 0.01)
	}
	return took
}

func BenchmarkRestart(b *testing.B) {
	needs(b, nodeAccess)
	for _, size := range []int32{4, 16} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			s, times := alone(b), map[string][]float64{}
			agent := s.installJobSet()
			for i := 0; b.Loop(); i++ {
				for _, kind := range []string{"jobwire", "recreate", "inplace"} {
					folder := s.TempDir()
					j := kube.Script("auto", noting).With(sharing(folder)).IndexedJob(fmt.Sprint(kind, i), size)
					var made client.Object = j
					switch main := &j.Spec.Template.Spec.Containers[0]; kind {
					case "jobwire":
						j.Spec.Template.Annotations["jobwire.io/max-restarts"] = "9"
						s.Create(j)
					case "recreate":
						made = s.jobSet(j, "Recreate")
					default:
						s.Must(os.Link(filepath.Join(agent, "in-place-restart-agent"), filepath.Join(folder, "agent")))
						main.Command, main.Env = []string{"/shared/agent"}, []corev1.EnvVar{
							{Name: "WORKER_COMMAND", Value: noting}, {Name: "SHELL", Value: "sh"}, {Name: "JOBSET_NAME", Value: j.Name}, framework.FromField("POD_NAME", "metadata.name"),
						}
						j.Spec.BackoffLimit = new(int32(math.MaxInt32))
						j.Spec.PodReplacementPolicy = new(batchv1.Failed)
						j.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
						made = s.jobSet(j, "InPlaceRestart")
					}
					for crash, took := range s.crashTwice(folder, int(size)) {
						key := fmt.Sprintf("s-%s-%d", kind, crash+1)
						times[key] = append(times[key], took)
					}
					s.Delete(made)
					s.AwaitPods("job-name", 0, func(*corev1.Pod) bool { return true })
				}
			}
			for key, values := range times {
				b.ReportMetric(median(values), key)
			}
			slower := max(median(times["s-jobwire-1"]), median(times["s-jobwire-2"]))
			for _, kind := range []string{"recreate", "inplace"} {
				b.ReportMetric(slices.Min(slices.Concat(times["s-"+kind+"-1"], times["s-"+kind+"-2"]))/slower, "x-"+kind)
			}
		})
	}
}

// BenchmarkWritesOfARestart counts the API server's own record of them. Leases are renewed whatever happens.
func BenchmarkWritesOfARestart(b *testing.B) {
	needs(b, nodeAccess)
	s := alone(b)
	write := regexp.MustCompile(`(?m)^apiserver_request_total\{.*resource="(?:pods|configmaps|events|jobs|secrets|services|endpointslices|tokenreviews)".*verb="(?:POST|PUT|PATCH|DELETE|APPLY)".*\} (\d+)$`)
	writes := func() (total float64) {
		time.Sleep(5 * time.Second)
		for _, line := range write.FindAllStringSubmatch(s.kubectl("get", "--raw", "/metrics"), -1) {
			count, _ := strconv.ParseFloat(line[1], 64)
			total += count
		}
		return total
	}
	for b.Loop() {
		for _, size := range []int32{4, 16} {
			folder := s.TempDir()
			j := kube.Script("auto", noting, "max-restarts=9").With(sharing(folder)).IndexedJob(fmt.Sprint("size", size), size)
			s.Create(j)
			s.hadAttempts(j.Name, 0, "Running")
			time.Sleep(10 * time.Second)
			before := writes()
			s.crashTwice(folder, int(size))
			b.ReportMetric((writes()-before)/2, fmt.Sprint("writes-at-", size))
			s.Delete(j)
			s.AwaitPods("job-name", 0, func(*corev1.Pod) bool { return true })
		}
	}
}

func BenchmarkWaitingWrapper(b *testing.B) {
	needs(b, nodeAccess)
	s := alone(b)
	s.Create(kube.Script("waits", "echo running 0; [ $JOBWIRE_RANK = 1 ] || sleep 3600", "max-restarts=1", "stall-timeout=1h").IndexedJob("waits", 2))
	s.running("waits", 0)
	for b.Loop() {
		time.Sleep(15 * time.Second)
		for _, field := range []string{"VmRSS", "RssAnon"} {
			out := s.must(command(nil, "sh", "-c", "for p in $(pgrep -f '^"+protocol.Wrapper+" run'); do awk '/"+field+"/ { print $2 }' /proc/$p/status; done | sort -n | tail -1"))
			kibibytes, _ := strconv.ParseFloat(strings.TrimSpace(out), 64)
			b.ReportMetric(kibibytes/1024, "MiB-"+field)
		}
	}
}

func BenchmarkPrinting(b *testing.B) {
	needs(b, nodeAccess)
	s, times := alone(b), map[string][]float64{}
	const printing = `sleep 2; read start _ </proc/uptime; yes $(seq -s ' ' 100 160) | head -c 1073741824; read end _ </proc/uptime; echo $start $end >/shared/times`
	s.use(servers.S3(s, hostIP(s)))
	for i := 0; b.Loop(); i++ {
		for kind, settings := range map[string][]string{
			"plain": nil, "recorded": {recorded, credentials}, "matched": {"max-restarts=0", "stall-timeout=1m", `progress-pattern=^\d+ 101`},
		} {
			folder := s.TempDir()
			j := kube.Script("auto", printing, settings...).With(sharing(folder)).IndexedJob(fmt.Sprint(kind, i), 1)
			s.Create(j)
			s.completes(j.Name)
			var start, end float64
			data, _ := os.ReadFile(filepath.Join(folder, "times"))
			_, err := fmt.Sscan(string(data), &start, &end)
			s.Must(err)
			times[kind] = append(times[kind], end-start)
			s.Delete(j)
			s.AwaitPods("job-name", 0, func(*corev1.Pod) bool { return true })
		}
	}
	for kind, values := range times {
		b.ReportMetric(median(values), "s-"+kind)
	}
}
