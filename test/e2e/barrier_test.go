//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/test/kube"
)

// resolvesAtOnce fails unless every member's name resolves at the first try, and its own to its own address.
const resolvesAtOnce = `for host in $(cat /etc/jobwire/hosts); do nslookup -type=a $host.$JOBWIRE_NAMESPACE.svc.cluster.local; done >/tmp/answers
grep -q "$JOBWIRE_POD_IP\$" /tmp/answers
echo resolved $(awk '/^Address/ && !/:53/ { print $2 }' /tmp/answers)` + kube.Linger

func TestBarrierAppliesAgainAfterASuspension(t *testing.T) {
	s := parallel(t)
	j := kube.Script("pause", resolvesAtOnce, "wait=peers").IndexedJob("pause", 2)
	s.Create(j)
	together := func() {
		t.Helper()
		pods := s.AwaitPods("jobwire.io/job", 2, kube.In(corev1.PodRunning))
		for _, pod := range pods {
			s.Contains(s.awaitLog(&pod, "resolved "), fmt.Sprintf("resolved %s %s\n", pods[0].Status.PodIP, pods[1].Status.PodIP))
		}
	}
	together()
	s.Patch(j, `{"spec":{"suspend":true}}`)
	s.AwaitPods("jobwire.io/job", 0, kube.In(corev1.PodRunning))
	s.Patch(j, `{"spec":{"suspend":false}}`)
	together()
}

func TestBarrierNamesWhoIsMissing(t *testing.T) {
	t.Parallel()
	for _, policy := range []corev1.RestartPolicy{corev1.RestartPolicyNever, corev1.RestartPolicyOnFailure, corev1.RestartPolicyAlways} {
		t.Run(string(policy), func(t *testing.T) {
			s := parallel(t)
			member := kube.Script("gang", "true", "wait=peers", "wait-timeout=5s", "roles=worker=2")
			present, absent := member.Pod("present"), member.Pod("absent")
			present.Spec.RestartPolicy, absent.Spec.NodeSelector = policy, map[string]string{"no": "such-node"}
			s.Create(present, absent)
			s.diagnoses("gang", "absent cannot be scheduled")
			s.failsWith("present", "jobwire-wait", 75, "absent cannot be scheduled")
		})
	}
}

func TestBarrierThatCanNeverOpen(t *testing.T) {
	s := parallel(t)
	// The check at apply time passes, because the Job is narrowed only afterwards.
	j := kube.Script("narrow", "true", "wait=peers").IndexedJob("narrow", 3)
	j.Spec.Suspend = new(true)
	s.Create(j)
	s.Patch(j, `{"spec":{"suspend":false,"parallelism":1}}`)
	s.Event("CannotStart", "set its parallelism to 3")
	s.endedWith(&s.AwaitPods("jobwire.io/job", 1, kube.In(corev1.PodFailed))[0], "main", 75, "set its parallelism to 3")
}

func TestBarrierWaitsUntilTheRayHeadListens(t *testing.T) {
	s := parallel(t)
	s.Create(
		kube.Script("ray", "sleep 6; httpd -p 6379"+kube.Linger, "framework=ray", "role=head").Job("head", 1),
		kube.Script("ray", "nc ${RAY_ADDRESS%:*} ${RAY_ADDRESS#*:} </dev/null", "framework=ray").Job("worker", 1),
	)
	s.completes("worker")
}

func TestBarrierCountsOnlyAFrameworksPods(t *testing.T) {
	s := parallel(t)
	const report = `echo "${RANK-none} ${WORLD_SIZE-none} $JOBWIRE_RANK $JOBWIRE_SIZE"` + kube.Linger
	s.Create(
		kube.Script("mixed", report, "roles=helper,worker", "role=helper").IndexedJob("helper", 4),
		kube.Script("mixed", report, "roles=helper,worker", "framework=pytorch").IndexedJob("worker", 4),
	)
	pods := s.AwaitPods("jobwire.io/job", 8, kube.In(corev1.PodRunning))
	s.awaitLog(&pods[3], "none none 3 8")
	s.awaitLog(&pods[4], "0 4 4 8")
	s.awaitLog(&pods[7], "3 4 7 8")
}

func TestBarrierUntilTheChiefEnds(t *testing.T) {
	s := parallel(t)
	task := func(role, script string, settings ...string) kube.Template {
		return kube.Script("tf", script, append(settings, "role="+role, "framework=tensorflow", "roles=chief,ps,evaluator")...)
	}
	s.Create(
		task("chief", `echo "$TF_CONFIG"; until nc $JOBWIRE_PS_HOSTS 2222 </dev/null; do sleep 1; done`).IndexedJob("chief", 1),
		task("ps", "trap 'echo state >/outputs/state; exit 9' TERM; httpd -p 2222; sleep 3600 & wait", "until=chief", "output=secret://ps").IndexedJob("ps", 1),
		task("evaluator", kube.Linger).IndexedJob("evaluator", 1),
	)
	domain := ".tf-peers." + s.ID + ".svc.cluster.local:2222"
	s.Contains(s.logs(&s.completes("chief")[0], "main"), `{"cluster":{"chief":["chief-0`+domain+`"],"ps":["ps-0`+domain+`"]},"task":{"type":"chief","index":0}}`)
	s.completes("ps")
	s.Equal(s.secret("ps", "state"), "state\n")
	s.AwaitPods("job-name=evaluator", 1, kube.In(corev1.PodRunning))
}

func TestBarrierUntilPassesOnAFailure(t *testing.T) {
	s := parallel(t)
	s.Create(
		kube.Script("pair", "httpd -p 8000; sleep 3600", "until=launcher", "roles=launcher=1,worker=1", `post=sh -c 'echo "post saw $JOBWIRE_EXIT_CODE"'`).Pod("worker"),
		kube.Script("pair", "until nc $JOBWIRE_WORKER_HOSTS 8000 </dev/null; do sleep 1; done; exit 7", "wait=peers", "role=launcher", "roles=launcher=1,worker=1").Pod("launcher"),
	)
	s.failsWith("worker", "main", 7, "launcher failed with exit code 7")
	s.Contains(s.kubectl("logs", "worker"), "post saw 7")
}
