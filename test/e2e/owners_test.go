//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/test/kube"
)

// callPeers has each member fetch every member's rank by name.
const callPeers = `mkdir /tmp/www; echo $JOBWIRE_RANK >/tmp/www/rank; httpd -p 8000 -h /tmp/www
for host in $(cat /etc/jobwire/hosts); do
  until wget -qO- http://$host:8000/rank >>/tmp/ranks; do sleep 1; done
done
echo "rank $JOBWIRE_RANK of $JOBWIRE_SIZE saw" $(cat /tmp/ranks)` + kube.Linger

func TestOwners(t *testing.T) {
	t.Parallel()
	member := kube.Script("team", callPeers, "wait=peers")
	template, selector := member.Serving("team")
	counted := kube.Script("team", callPeers, "wait=peers", "roles=worker=2")
	for name, build := range map[string]func(*space) []client.Object{
		"bare pods":   just(counted.Pod("a"), counted.Pod("b.with.dots")),
		"Job":         just(member.Job("team", 2)),
		"Indexed Job": just(member.IndexedJob("team", 2)),
		"StatefulSet": just(member.StatefulSet("team", 2)),
		"Deployment":  just(member.Deployment("team", 2)),
		"ReplicaSet": just(&appsv1.ReplicaSet{ObjectMeta: kube.Named("team"),
			Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(2)), Selector: selector, Template: template}}),
		"ReplicationController": just(&corev1.ReplicationController{ObjectMeta: kube.Named("team"),
			Spec: corev1.ReplicationControllerSpec{Replicas: new(int32(2)), Template: template.DeepCopy()}}),
		"DaemonSet beside a pod": func(s *space) []client.Object {
			template, selector := kube.Script("team", callPeers, "wait=peers", "roles=head=1,worker").Serving("team")
			nodes := strings.Fields(s.kubectl("get", "nodes", "-o", "jsonpath={.items[*].metadata.name}"))
			template.Spec.NodeSelector = map[string]string{corev1.LabelHostname: nodes[0]}
			return []client.Object{
				&appsv1.DaemonSet{ObjectMeta: kube.Named("team"), Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template}},
				kube.Script("team", callPeers, "wait=peers", "roles=head=1,worker", "role=Head").Pod("head"),
			}
		},
		"CronJob": just(&batchv1.CronJob{ObjectMeta: kube.Named("team"), Spec: batchv1.CronJobSpec{
			Schedule: "* * * * *", ConcurrencyPolicy: batchv1.ForbidConcurrent,
			JobTemplate: batchv1.JobTemplateSpec{Spec: kube.Script("auto", callPeers, "wait=peers").Job("", 2).Spec},
		}}),
		"an unknown owner": func(s *space) []client.Object {
			owner := &corev1.ConfigMap{ObjectMeta: kube.Named("operator")}
			s.Create(owner)
			for _, name := range []string{"a", "b"} {
				pod := counted.Pod(name)
				pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("ConfigMap"))}
				s.Create(pod)
			}
			return []client.Object{owner}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := parallel(t)
			objects := build(s)
			for _, object := range objects {
				if object.GetUID() == "" {
					s.Create(object)
				}
			}
			for rank, pod := range s.AwaitPods("jobwire.io/job", 2, kube.In(corev1.PodRunning)) {
				s.Contains(s.awaitLog(&pod, "saw"), fmt.Sprintf("rank %d of 2 saw 0 1\n", rank))
			}
			s.Delete(objects...)
			s.OnlyLeft()
		})
	}
}

func just(objects ...client.Object) func(*space) []client.Object {
	return func(*space) []client.Object { return objects }
}

func TestRosterTakesAnyJobName(t *testing.T) {
	s := parallel(t)
	names := []string{"My_Job", "my-job", "7up", strings.Repeat("n", 63)}
	for i, name := range names {
		s.Create(kube.Script(name, `echo $JOBWIRE_SIZE; nslookup -type=a $JOBWIRE_LEADER | grep -c "$JOBWIRE_POD_IP\$"`, "wait=peers").IndexedJob(fmt.Sprint("j", i), 1))
	}
	for i := range names {
		s.Equal(s.logs(&s.completes(fmt.Sprint("j", i))[0], "main"), "1\n1\n")
	}
}

func TestRosterFollowsScalingAndRollouts(t *testing.T) {
	s := parallel(t)
	deployment := kube.Script("web", kube.Linger).Deployment("web", 2)
	s.Create(deployment)
	settles := func(size int) {
		t.Helper()
		s.AwaitPods("app=web", size, func(*corev1.Pod) bool { return true })
		pods := s.AwaitPods("app=web", size, kube.In(corev1.PodRunning))
		var hosts []string
		for i, pod := range pods {
			hosts = append(hosts, pod.Name+".web-peers")
			if i > 0 && kube.Rank(&pod) == kube.Rank(&pods[i-1]) {
				t.Errorf("two pods have rank %d", kube.Rank(&pod))
			}
		}
		s.awaitOutput(&pods[0], "cat /etc/jobwire/hosts; cmp /etc/jobwire/hosts /etc/jobwire/worker.host", strings.Join(hosts, "\n"))
	}
	settles(2)
	s.Patch(deployment, `{"spec":{"replicas":5}}`)
	settles(5)
	s.kubectl("rollout", "restart", "deployment/web")
	s.kubectl("rollout", "status", "deployment/web", "--timeout=3m")
	settles(5)
	s.Patch(deployment, `{"spec":{"replicas":1}}`)
	settles(1)
}

func TestRosterTooLongForAVariable(t *testing.T) {
	s := parallel(t)
	j := kube.Script("wide", `echo "$JOBWIRE_SIZE ${JOBWIRE_HOSTS-unset} $(wc -l </etc/jobwire/hosts) $(wc -l </etc/jobwire/worker.host)"`+kube.Linger).
		IndexedJob("a-name-of-some-length-that-makes-the-role-file-overflow", 10000)
	j.Spec.Parallelism = new(int32(1))
	s.Create(j)
	s.awaitLog(&s.AwaitPods("jobwire.io/job", 1, kube.In(corev1.PodRunning))[0], "10000 unset 10000 10000")
	s.Event("VariableTooLong", "JOBWIRE_HOSTS")
}

func TestRosterOfAJobMadeAgain(t *testing.T) {
	s := parallel(t)
	slow := kube.Script("again", "trap 'sleep 5; exit 0' TERM; sleep 3600 & wait").IndexedJob("again", 3)
	s.Create(slow)
	s.AwaitPods("jobwire.io/job", 3, kube.In(corev1.PodRunning))
	s.Delete(slow)
	s.Create(kube.Script("again", callPeers, "wait=peers").IndexedJob("again", 2))
	s.AwaitPods("jobwire.io/job", 2, func(*corev1.Pod) bool { return true })
	for rank, pod := range s.AwaitPods("jobwire.io/job", 2, kube.In(corev1.PodRunning)) {
		s.awaitLog(&pod, fmt.Sprintf("rank %d of 2 saw 0 1\n", rank))
	}
}

func TestRosterWithPodsThatSkipTheScheduler(t *testing.T) {
	s := parallel(t)
	var nodes corev1.NodeList
	s.Must(s.API.List(t.Context(), &nodes))
	member := kube.Script("fixed", "echo rank $JOBWIRE_RANK of $JOBWIRE_SIZE"+kube.Linger, "roles=worker=2")
	pinned, gated := member.Pod("a"), member.Pod("b")
	pinned.Spec.NodeName = nodes.Items[0].Name
	gated.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/queue"}}
	s.Create(pinned, gated)
	s.awaitLog(pinned, "rank 0 of 2")
	gated = &s.AwaitPods("jobwire.io/job", 2, kube.Ungated)[1]
	s.Equal(fmt.Sprint(gated.Spec.SchedulingGates), "[{example.com/queue}]")
	s.Patch(gated, `{"spec":{"schedulingGates":null}}`)
	s.awaitLog(gated, "rank 1 of 2")
}

func TestRosterVariablesAndSecrets(t *testing.T) {
	s := parallel(t)
	s.Create(kube.Script("vars", `echo "$ME $MASTER_PORT $JOBWIRE_ROLE $TOKEN $(cat /secrets/hub/token /etc/own/MASTER_PORT)"`,
		"framework=pytorch", "secrets=hub", "secret-env=TOKEN=hub/token", "configmaps=own:/etc/own").With(func(_ *corev1.PodSpec, main *corev1.Container) {
		main.Env = []corev1.EnvVar{{Name: "ME", Value: "r$(JOBWIRE_RANK)/$(JOBWIRE_SIZE)"}}
		main.EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "own"}}}}
	}).IndexedJob("vars", 1), &corev1.ConfigMap{ObjectMeta: kube.Named("own"), Data: map[string]string{"MASTER_PORT": "1"}})
	s.Event("MissingReference", "Secret hub")
	s.diagnoses("vars", "Stuck", "Secret hub", "create what is missing")
	s.Create(kube.Secret("hub", "token", "t"))
	s.Equal(s.logs(&s.completes("vars")[0], "main"), "r0/1 1 worker t t1\n")
}
