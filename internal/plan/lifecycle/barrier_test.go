package lifecycle_test

import (
	"cmp"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/world"
)

type peers = map[string]string

func waitsFor(role string) protocol.PodSettings {
	return protocol.PodSettings{Wait: &protocol.Wait{Ready: role, In: protocol.BarrierContainer, Timeout: time.Minute}}
}

func told(pod *corev1.Pod) peers {
	return cmp.Or(world.Signal(pod).Start, &protocol.Start{Peers: peers{"nothing": ""}}).Peers
}

func TestAReplacementWaitsOnlyForItsOwnNameWhileTheJobRuns(t *testing.T) {
	w, waits := world.New(), waitsFor("")
	o := w.Workload("a", 3, true)
	first := w.Pod(o, 0, waits)
	second := w.Pod(o, 1, waits)
	third := w.Pod(o, 2, waits)
	w.After(0)
	expect.Equal(t, told(first), peers{"a-0.j-peers": "ip2", "a-1.j-peers": "ip3", "a-2.j-peers": "ip4"})
	w.Remove(second)
	w.Remove(third)
	w.After(5 * time.Second)
	expect.Equal(t, told(first), peers{"a-0.j-peers": "ip2"})
	second = w.Pod(o, 1, waits)
	w.After(0)
	expect.Equal(t, told(second), peers{"a-1.j-peers": "ip5"})

	w.Remove(first)
	w.Remove(second)
	first = w.Pod(o, 0, waits)
	w.After(time.Second)
	expect.Equal(t, world.Signal(first).Start, nil)
	o.Completed = [][2]int{{1, 2}}
	w.After(0)
	expect.Equal(t, told(first), peers{"a-0.j-peers": "ip6"})
}

func TestTheBarrierNamesWhoIsMissingAndThenGivesUp(t *testing.T) {
	for want, delay := range map[string]func(*world.World, *corev1.Pod){
		"a-1 has no pod (if none comes, see the FailedCreate Events of Job a)": (*world.World).Remove,
		"a-1 is not scheduled": func(_ *world.World, pod *corev1.Pod) { pod.Spec.NodeName = "" },
		"a-1 cannot be scheduled (no GPU)": func(_ *world.World, pod *corev1.Pod) {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable, Message: "no GPU"}}
		},
		"a-1 has no address":                    func(_ *world.World, pod *corev1.Pod) { pod.Status.PodIP = "" },
		"a-1 is pulling its image, or starting": func(w *world.World, _ *corev1.Pod) { w.Pods[1].Settings.Wait.InImage = true },
		"a-1 cannot pull its image (denied)": func(_ *world.World, pod *corev1.Pod) {
			world.Set(pod, "main", corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: "denied"}})
		},
		"a-0 is not published by the Service j-peers; a-1 is not published by the Service j-peers": func(w *world.World, _ *corev1.Pod) { w.Unpublished = true },
		"the Service own names only pods that are Ready, and none can be before it starts; set its publishNotReadyAddresses to true": func(w *world.World, pod *corev1.Pod) {
			w.Unpublished = true
			pod.Spec.Subdomain = "own"
			w.Pods[0].Spec.Subdomain = "own"
			w.Services = map[string]*corev1.Service{"own": {Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: pod.Labels}}}
		},
	} {
		w := world.New()
		o := w.Workload("a", 2, true)
		first := w.Pod(o, 0, waitsFor(""))
		w.Run(first, protocol.BarrierContainer)
		delay(w, w.Pod(o, 1, waitsFor("")))
		w.After(0)
		expect.Equal(t, w.Notes(), []string{"WaitingAtBarrier: waiting for peers: " + want})
		w.After(time.Minute)
		expect.Equal(t, world.Signal(first).Start.Refusal, "gave up after 1m0s of waiting for peers: "+want)
	}
}

func TestALauncherWaitsUntilItsWorkersAreReady(t *testing.T) {
	w := world.New()
	launcher, worker := w.Pod(w.Workload("l", 1, true), 0, waitsFor("w")), w.Pod(w.Workload("w", 1, true), 0, protocol.PodSettings{})
	w.After(0)
	expect.Equal(t, w.Notes(), []string{"WaitingAtBarrier: waiting for ready:w: w-0 is not Ready"})
	worker.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	w.After(0)
	expect.Equal(t, told(launcher), peers{"l-0.j-peers": "ip2", "w-0.j-peers": "ip4"})
}

func TestABarrierThatCanNeverOpenIsRefusedUntilItCan(t *testing.T) {
	w := world.New()
	o := w.Workload("a", 2, true)
	o.Parallelism = 1
	pod := w.Pod(o, 0, waitsFor(""))
	w.After(0)
	expect.Equal(t, world.Signal(pod).Start.Refusal, `jobwire.io/wait: "peers" can never be met: Job a runs only 1 of its 2 pods at a time; set its parallelism to 2, or jobwire.io/wait to "none"`)
	o.Parallelism = 2
	w.After(0)
	expect.Equal(t, world.Signal(pod).Start, nil)

	w = world.New()
	pod = w.Pod(w.Workload("a", 1, true), 0, waitsFor("b"))
	w.Pod(w.Workload("b", 1, true), 0, waitsFor("a"))
	w.After(0)
	expect.Equal(t, world.Signal(pod).Start.Refusal, `jobwire.io/wait: "ready:b" can never be met: the roles ["b" "a"] wait for each other to be Ready; let one start first`)
}

func TestEachPodOfALargeJobLooksUpFewNames(t *testing.T) {
	w := world.New()
	o := w.Workload("a", 300, true)
	for i := range o.Size {
		w.Pod(o, i, waitsFor(""))
	}
	w.After(0)
	expect.Equal(t, len(told(w.Pods[100].Pod)), 18)
}
