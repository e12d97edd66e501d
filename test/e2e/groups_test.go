//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/job/framework"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

// needsAddons installs other projects' controllers. Kueue looks for the others' kinds as it starts, so it comes last.
func needsAddons(t *testing.T) *space {
	t.Helper()
	leaveTo(t, "test-groups")
	s := alone(t)
	s.Must(installAddons())
	return s
}

var installAddons = sync.OnceValue(func() error {
	const onFirst = `nodeSelector.kubernetes\.io/hostname=` + firstNode
	_, err := command(nil, "bash", "-ec", `test/cluster/addon install jobset --set "controller.$0"
		test/cluster/addon install lws --set "$0"
		test/cluster/addon install kueue --set "controllerManager.$0" --set-file managerConfig.controllerManagerConfigYaml=test/e2e/testdata/kueue.yaml`, onFirst)
	return err
})

// apply creates the objects of a manifest. It is patient, since a new controller's webhook may not answer yet.
func (s *space) apply(manifest string) {
	s.Helper()
	file := filepath.Join(s.TempDir(), "manifest.yaml")
	s.Must(os.WriteFile(file, []byte(manifest), 0o600))
	s.Eventually(func() error {
		_, err := s.try("kubectl", "apply", "-f", file)
		if err != nil && !strings.Contains(err.Error(), "failed calling webhook") {
			s.Fatal(err)
		}
		return err
	})
}

func (s *space) example(name string) string {
	s.Helper()
	text, err := os.ReadFile("examples/" + name + ".yaml")
	s.Must(err)
	return string(text)
}

// ranksOf returns each pod's hostname after its rank.
func ranksOf(pods []corev1.Pod) (all string) {
	for _, pod := range pods {
		all += fmt.Sprint(kube.Rank(&pod), ":", pod.Spec.Hostname, " ")
	}
	return strings.TrimSpace(all)
}

func (s *space) setCompletes(name string) {
	s.Helper()
	s.kubectl("wait", "--for=condition=Completed", "jobset/"+name, "--timeout=4m")
}

func TestGroupsAJobSetIsOneJob(t *testing.T) {
	s := needsAddons(t)
	s.use(servers.S3(s, hostIP(s)))
	const container = "            containers:\n            - {name: main, image: pytorch/pytorch, command: [torchrun, /code/train.py]}\n"
	spec := kube.Script("", "").With(s.bring("pytorch")).Spec
	spec.Containers[0].Command, spec.RestartPolicy = []string{"torchrun", "/code/train.py"}, ""
	s.apply(strings.Replace(s.example("groups/jobset"), container, "            "+protocol.Encode(spec)+"\n", 1))
	s.setCompletes("train")

	pods := s.Pods("jobwire.io/id=train")
	s.Equal(ranksOf(pods), "0:train-driver-0-0 1:train-worker-0-0 2:train-worker-0-1 3:train-worker-1-0 4:train-worker-1-1")
	want := ""
	for rank, member := range []string{"driver-0", "worker-0", "worker-1", "worker-2", "worker-3"} {
		want += fmt.Sprintf("%s/main/sum: 15 on rank %d of 5\n", member, rank)
		s.Equal(fmt.Sprint(pods[rank].Spec.Subdomain, pods[rank].Status.ContainerStatuses[1].RestartCount), "train0")
	}
	s.Equal(s.fetched("train"), want)
	s.hadAttempts("train", 1, "Failed worker-2", "Succeeded")
	s.kubectl("delete", "jobset", "train")
	s.OnlyLeft()
}

func jobSetOf(name, annotations, spec string, parts ...string) string {
	return fmt.Sprintf("{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: %s, annotations: {%s}}, spec: {%s replicatedJobs: [%s]}}\n", name, annotations, spec, strings.Join(parts, ", "))
}

func partOf(name, more string, size int, template kube.Template) string {
	return fmt.Sprintf("{name: %s, %s template: {spec: {completions: %d, parallelism: %[3]d, backoffLimit: 0, template: %s}}}", name, more, size, protocol.Encode(template))
}

const greeting = `for host in $(cat /etc/jobwire/hosts); do ping -c 1 $host >/dev/null; done; echo rank $JOBWIRE_RANK of $JOBWIRE_SIZE`

func TestGroupsAJobSetThatStartsInSteps(t *testing.T) {
	s := needsAddons(t)
	member, initializer := kube.Script("auto", greeting, "scope=group", "wait=peers"), kube.Script("", "true")
	initializer.Labels = nil
	const after = "dependsOn: [{name: initializer, status: Complete}],"
	s.apply("---\n" + jobSetOf("exclusive", "alpha.jobset.sigs.k8s.io/exclusive-topology: kubernetes.io/hostname", "", partOf("worker", "replicas: 2,", 2, member)))
	s.setCompletes("exclusive")
	s.Equal(s.logs(&s.Pods("jobwire.io/id=exclusive")[3], "main"), "rank 3 of 4\n")
	s.apply("---\n" + jobSetOf("staged", "", "", partOf("initializer", "", 1, initializer), partOf("node", after, 2, member)))
	s.setCompletes("staged")
	s.Equal(s.logs(&s.Pods("jobwire.io/id=staged")[1], "main"), "rank 1 of 2\n")

	for want, manifest := range map[string]string{
		"remove that dependsOn":             jobSetOf("a", "", "", partOf("initializer", "", 1, member), partOf("node", after, 2, member)),
		`did you mean "jobwire.io/secrets"`: jobSetOf("a", "", "", partOf("node", "", 1, kube.Script("auto", "", "secret=a"))),
	} {
		_, err := command(nil, "bash", "-c", `kubectl -n $0 create -f - <<<"---
$1"`, s.ID, manifest)
		s.Contains(fmt.Sprint(err), want)
	}
}

func TestGroupsAJobSetThatMakesItsJobsAgain(t *testing.T) {
	s := needsAddons(t)
	member := kube.Script("auto", greeting+`; sleep 2; [ $ROUND.$JOBWIRE_RANK != 0.1 ]; sleep 3`, "scope=group", "wait=peers").With(func(_ *corev1.PodSpec, main *corev1.Container) {
		main.Env = []corev1.EnvVar{framework.FromField("ROUND", framework.AnnotationField("jobset.sigs.k8s.io/restart-attempt"))}
	})
	unscoped := kube.Script("auto", "echo rank $JOBWIRE_RANK of $JOBWIRE_SIZE")
	s.apply("---\n" + jobSetOf("again", "", "failurePolicy: {maxRestarts: 1},", partOf("worker", "replicas: 2,", 1, member)) + "---\n" + jobSetOf("apart", "", "", partOf("worker", "replicas: 2,", 1, unscoped)))
	s.Eventually(func() error { _, err := s.try("dist/jobwire", "status", "again"); return err })
	s.Equal(s.jobwire("wait", "again"), "Job again: Succeeded\n")
	s.Contains(s.logs(&s.Pods("jobwire.io/id=again,jobset.sigs.k8s.io/restart-attempt=1")[1], "main"), "rank 1 of 2\n")
	s.setCompletes("apart")
	s.Equal(s.logs(&s.Pods("jobwire.io/id=apart-worker-1")[0], "main"), "rank 0 of 1\n")
	s.Event("DoubtfulSettings", "only a part of the JobSet apart")
}

// Webhooks are called in the order of their configurations' names.
func (s *space) putLeaderWorkerSetsWebhookFirst() {
	const usual, early = "lws-mutating-webhook-configuration", "a-lws"
	rename := func(from, to string) {
		var webhooks admissionv1.MutatingWebhookConfiguration
		s.Must(s.API.Get(context.Background(), client.ObjectKey{Name: from}, &webhooks))
		s.Must(s.API.Create(context.Background(), &admissionv1.MutatingWebhookConfiguration{ObjectMeta: kube.Named(to), Webhooks: webhooks.Webhooks}))
		s.Must(s.API.Delete(context.Background(), &webhooks))
	}
	rename(usual, early)
	s.Cleanup(func() { rename(early, usual) })
}

func TestGroupsEachReplicaOfALeaderWorkerSetIsOneJob(t *testing.T) {
	for _, order := range []string{"ours first", "theirs first"} {
		t.Run(order, func(t *testing.T) {
			s := needsAddons(t)
			if order == "theirs first" {
				s.putLeaderWorkerSetsWebhookFirst()
			}
			serves := func(replicas, size int, revision string) {
				s.AwaitPods("jobwire.io/id", replicas*size, func(pod *corev1.Pod) bool {
					return kube.In(corev1.PodRunning)(pod) && pod.Annotations["revision"] == revision
				})
				s.AwaitPods("jobwire.io/id", replicas*size, func(*corev1.Pod) bool { return true })
				for replica := range replicas {
					for rank, pod := range s.Pods(fmt.Sprint("jobwire.io/id=serve-", replica)) {
						s.Contains(s.awaitLog(&pod, "led by"), fmt.Sprintf("rank %d of %d, led by serve-%d\n", rank, size, replica))
						s.Equal(pod.Labels["leaderworkerset.sigs.k8s.io/worker-index"], fmt.Sprint(rank))
					}
				}
			}
			s.apply(s.example("groups/leaderworkerset"))
			serves(2, 3, "")
			s.kubectl("scale", "leaderworkerset/serve", "--replicas=3")
			serves(3, 3, "")
			s.kubectl("scale", "leaderworkerset/serve", "--replicas=2")
			s.Eventually(func() error {
				left := fmt.Sprint(s.Managed())
				return kube.Expect(!strings.Contains(left, "serve-2"), "no objects of the third replica", left)
			})
			s.kubectl("patch", "leaderworkerset/serve", "--type=merge", "-p", `{"spec":{"leaderWorkerTemplate":{"size":2,"workerTemplate":{"metadata":{"annotations":{"revision":"2"}}}}}}`)
			serves(2, 2, "2")
			s.kubectl("delete", "leaderworkerset/serve")
			s.OnlyLeft()

			s.apply(strings.Replace(s.example("groups/leaderworkerset"), "  replicas: 2\n", "  replicas: 2\n  networkConfig: {subdomainPolicy: UniquePerReplica}\n", 1))
			serves(2, 3, "")
		})
	}
}

func TestAServiceForTheLeaderAndSharedMemory(t *testing.T) {
	s := parallel(t)
	s.kubectl("apply", "-f", "examples/serving.yaml")
	pods := s.AwaitPods("app=server", 3, kube.In(corev1.PodRunning))
	s.awaitOutput(&pods[2], `for i in $(seq 20); do wget -qO- server-worker:8000; done | uniq -c; df -m /dev/shm | awk 'END { print $2 }'`, "20 rank 0\n256")
}

func TestGroupsAJobSetsPoliciesHoldWithRestarts(t *testing.T) {
	leaveTo(t, "test-groups")
	s := alone(t)
	s.installJobSet()
	member := func(script string) kube.Template { return kube.Script("auto", script, "scope=group", "max-restarts=1") }
	s.apply("---\n" + jobSetOf("driven", "", "successPolicy: {operator: All, targetReplicatedJobs: [driver]},",
		partOf("driver", "", 1, member("sleep 2")), partOf("worker", "", 2, member("sleep 3600"))))
	s.setCompletes("driven")

	// With a backoffLimit of 0, the eviction fails one Job, which the JobSet makes again.
	s.apply("---\n" + jobSetOf("remade", "", "failurePolicy: {maxRestarts: 1, rules: [{name: one, action: RestartJob}]},", partOf("worker", "replicas: 2,", 1, member(working))))
	before := s.running("remade", 0)
	s.evict(&before[1])
	after := s.running("remade", 1)
	s.Equal(string(after[0].UID), string(before[0].UID))
	s.open(after...)
	s.setCompletes("remade")
}
