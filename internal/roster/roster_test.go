package roster

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/protocol"
)

// TestMain seeds the property tests. -rapid.seed=0 makes them random.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "500")
	m.Run()
}

// world is a job on which plans take effect at once.
type world struct {
	Job
	plan    Plan
	created int
	service *corev1.Service
}

func newWorld() *world {
	w := &world{Job: Job{Namespace: "n", ID: "j", ClusterDomain: "c", Now: time.Unix(1e9, 0), Workloads: map[types.UID]*workload.Workload{}}}
	w.Facts = w
	return w
}

func (*world) Exists(Need) bool                 { return true }
func (w *world) Service(string) *corev1.Service { return w.service }
func (*world) CA() string                       { return "" }

func (w *world) Addresses(string) map[string][]string {
	addresses := map[string][]string{}
	for _, pod := range w.Pods {
		addresses[pod.Spec.Hostname] = append(addresses[pod.Spec.Hostname], pod.Status.PodIP)
	}
	return addresses
}

func (w *world) workload(name string, size int, indexed bool) *workload.Workload {
	w.created++
	o := &workload.Workload{Ref: workload.Ref{Kind: "Job", Name: name, UID: types.UID(fmt.Sprint(name, w.created))}, Size: size, Parallelism: size, Indexed: indexed, Created: w.Now}
	w.Workloads[o.UID] = o
	return o
}

// pod adds a pod in the role that has its workload's name.
func (w *world) pod(o *workload.Workload, index int, settings protocol.PodSettings) *corev1.Pod {
	w.created++
	pod := &corev1.Pod{Spec: corev1.PodSpec{Hostname: fmt.Sprint(o.Name, "-", index), Subdomain: "j-peers", NodeName: "node"}}
	pod.Name, pod.UID, pod.CreationTimestamp.Time, pod.Status.PodIP = fmt.Sprint("p", w.created), types.UID(fmt.Sprint(w.created)), w.Now, fmt.Sprint("ip", w.created)
	pod.Labels, pod.Annotations = map[string]string{protocol.CanonicalRoleLabel: o.Name}, map[string]string{}
	w.Pods = append(w.Pods, NewPod(pod, &settings, o.UID))
	return pod
}

// pass plans once. Unless it is to tell the pods, it stops where a controller might crash.
func (w *world) pass(tell bool) {
	w.reread()
	if w.plan = w.Plan(); len(w.plan.Objects) > 0 {
		w.State, _ = ParseState(w.plan.Objects[0].(*corev1.ConfigMap))
	}
	for _, u := range w.plan.Updates {
		if tell {
			maps.Copy(u.Pod.Annotations, u.Annotations)
		}
	}
	w.reread()
}

func (w *world) reread() {
	for i, pod := range w.Pods {
		w.Pods[i] = NewPod(pod.Pod, pod.Settings, pod.Owner)
	}
}

func (w *world) after(d time.Duration) {
	w.Now = w.Now.Add(d)
	for range 3 {
		w.pass(true)
	}
}

func (w *world) remove(pod *corev1.Pod) {
	w.Pods = slices.DeleteFunc(w.Pods, func(p *Pod) bool { return p.Pod == pod })
}

func expect(t *testing.T, pod *corev1.Pod, annotation, want string) {
	t.Helper()
	if got := pod.Annotations[annotation]; !strings.Contains(got, want) || (want == "" && got != "") {
		t.Errorf("%s of %s is %q, want %q", annotation, pod.Name, got, want)
	}
}

func TestNoRankIsHeldTwiceAndEveryPodGetsOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, settings := newWorld(), protocol.PodSettings{}
		if rapid.Bool().Draw(t, "declared") {
			settings.Roles = []protocol.RoleSize{{Name: "b"}, {Name: "a", Size: 2}}
		}
		owners := []*workload.Workload{w.workload("a", 2, false), w.workload("b", 2, true)}
		onPod := func(change func(*Pod)) func(*rapid.T) {
			return func(t *rapid.T) {
				if len(w.Pods) > 0 {
					change(w.Pods[rapid.IntRange(0, len(w.Pods)-1).Draw(t, "pod")])
				}
			}
		}
		which := rapid.IntRange(0, 1)
		t.Repeat(map[string]func(*rapid.T){
			"create": func(t *rapid.T) {
				w.pod(owners[which.Draw(t, "owner")], rapid.IntRange(0, 3).Draw(t, "index"), settings)
			},
			"scale": func(t *rapid.T) { owners[which.Draw(t, "owner")].Size = rapid.IntRange(0, 4).Draw(t, "size") },
			"remake": func(t *rapid.T) {
				i := which.Draw(t, "owner")
				owners[i].Gone = true
				owners[i] = w.workload(owners[i].Name, 2, owners[i].Indexed)
			},
			"delete":     onPod(func(pod *Pod) { pod.DeletionTimestamp = &metav1.Time{Time: w.Now} }),
			"succeed":    onPod(func(pod *Pod) { pod.Status.Phase = corev1.PodSucceeded }),
			"remove":     onPod(func(pod *Pod) { w.remove(pod.Pod) }),
			"lose state": func(*rapid.T) { w.State = State{} },
			"crash":      func(*rapid.T) { w.pass(false) },
			"plan":       func(t *rapid.T) { w.after(time.Duration(rapid.IntRange(0, 40).Draw(t, "seconds")) * time.Second) },
			"": func(t *rapid.T) {
				held := map[string]bool{}
				for _, pod := range w.Pods {
					rank, index := fmt.Sprint(pod.Rank), fmt.Sprint(pod.Role, pod.Index)
					if pod.Told && !pod.Stopped() {
						if held[rank] || held[index] {
							t.Fatalf("rank %s or index %s is held twice", rank, index)
						}
						held[rank], held[index] = true, true
					}
				}
			},
		})
		w.Pods = slices.DeleteFunc(w.Pods, func(pod *Pod) bool { return pod.DeletionTimestamp != nil || w.Workloads[pod.Owner].Gone })
		w.after(time.Minute)
		for _, pod := range w.Pods {
			if pod.Role == "a" && pod.Active() && !pod.Told {
				t.Fatalf("%s is held for ever: %+v", pod.Name, w.plan.Notes)
			}
		}
		if w.pass(true); len(w.plan.Updates) > 0 {
			t.Fatalf("the plan does not settle: %+v", w.plan.Updates[0])
		}
	})
}

func TestObservedPodsGatherForFiveSeconds(t *testing.T) {
	w := newWorld()
	first := w.pod(w.workload("a", 2, false), 0, protocol.PodSettings{})
	w.after(4 * time.Second)
	expect(t, first, protocol.RankAnnotation, "")
	w.after(time.Second)
	expect(t, first, protocol.RankAnnotation, "0")
}

func TestAPodOnALostNodeDoesNotStallAnObservedRole(t *testing.T) {
	w := newWorld()
	o := w.workload("a", 1, false)
	lost := w.pod(o, 0, protocol.PodSettings{})
	w.after(0)
	lost.DeletionTimestamp = &metav1.Time{Time: w.Now}
	replacement := w.pod(o, 1, protocol.PodSettings{})
	w.after(time.Second)
	expect(t, replacement, protocol.RankAnnotation, "")
	w.after(overdueAfter)
	expect(t, replacement, protocol.RankAnnotation, "1")
}

func TestAReplacementWaitsOnlyForItsOwnNameWhileTheJobRuns(t *testing.T) {
	w, waits := newWorld(), protocol.PodSettings{Wait: &protocol.Wait{In: protocol.BarrierContainer, Timeout: time.Hour}}
	o := w.workload("a", 3, true)
	first, second, third := w.pod(o, 0, waits), w.pod(o, 1, waits), w.pod(o, 2, waits)
	w.after(0)
	expect(t, first, protocol.SignalAnnotation, `{"a-0.j-peers":"ip2","a-1.j-peers":"ip3","a-2.j-peers":"ip4"}`)
	w.remove(second)
	w.remove(third)
	w.after(5 * time.Second)
	expect(t, first, protocol.SignalAnnotation, `{"a-0.j-peers":"ip2"}`)
	second = w.pod(o, 1, waits)
	w.after(0)
	expect(t, second, protocol.SignalAnnotation, `{"a-1.j-peers":"ip5"}`)

	w.remove(first)
	w.remove(second)
	first = w.pod(o, 0, waits)
	w.after(time.Second)
	expect(t, first, protocol.SignalAnnotation, "")
	o.CompletedIndexes = "1-2"
	w.after(0)
	expect(t, first, protocol.SignalAnnotation, `{"a-0.j-peers":"ip6"}`)
}

func TestUntilHeedsOnlyItsOwnRun(t *testing.T) {
	w, until := newWorld(), protocol.PodSettings{Until: []string{"launcher"}}
	launcher, workers := w.workload("launcher", 1, true), w.workload("worker", 1, true)
	leader := w.pod(launcher, 0, protocol.PodSettings{})
	first := w.pod(workers, 0, until)
	w.after(time.Second)
	expect(t, first, protocol.SignalAnnotation, "")
	launcher.Finished, leader.Status.Phase = w.Now, corev1.PodSucceeded
	w.after(time.Second)
	expect(t, first, protocol.SignalAnnotation, "launcher succeeded")

	workers.Gone = true
	w.remove(first)
	second := w.pod(w.workload("worker", 1, true), 0, until)
	w.after(time.Hour)
	expect(t, second, protocol.RankAnnotation, "0")
	expect(t, second, protocol.SignalAnnotation, "")
}

// The state and the annotations here are format 1, which every later release must read.
func TestStoredStateIsRead(t *testing.T) {
	w := newWorld()
	o := w.workload("a", 2, false)
	member, err := protocol.ParsePodSettings(`{"v":1,"roles":[{"name":"a","size":2}],"frameworks":["jax"]}`)
	if err != nil {
		t.Fatal(err)
	}
	running, promised := w.pod(o, 0, *member), w.pod(o, 1, *member)
	running.Annotations = map[string]string{protocol.RankAnnotation: "0", protocol.IndexAnnotation: "0"}
	w.Pods[0] = NewPod(running, member, o.UID)
	w.State, _ = ParseState(&corev1.ConfigMap{Data: map[string]string{
		"roster.json": `{"v":1,"roles":[{"name":"a","workload":{"kind":"Job","name":"a","uid":"a1"},"seats":[{"r":0,"p":"2"},{"r":7,"p":"3"}]}]}`,
	}})
	w.after(0)
	expect(t, promised, protocol.RankAnnotation, "7")
	expect(t, promised, protocol.FrameworkRankAnnotation("jax"), "1")
}

func stopOf(pod *corev1.Pod) *protocol.Stop { return NewPod(pod, nil, "").Signal().Stop }

func TestAnInterruptedMemberHasNotFinished(t *testing.T) {
	interrupted := &protocol.Stop{ExitCode: 143, Reason: "launcher was interrupted before it had finished"}
	succeeded := &protocol.Stop{Reason: "launcher succeeded"}
	exit := func(w *world, pod *corev1.Pod) {
		pod.Status.Phase = corev1.PodSucceeded
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: metav1.NewTime(w.Now)}}}}
	}
	for name, c := range map[string]struct {
		happen func(w *world, o *workload.Workload, pod *corev1.Pod)
		want   *protocol.Stop
	}{
		"deleted, and gone before its Job completes": {func(w *world, _ *workload.Workload, pod *corev1.Pod) {
			pod.DeletionTimestamp = &metav1.Time{Time: w.Now}
			w.after(time.Second)
			w.remove(pod)
		}, interrupted},
		"first seen when it has exited": {func(w *world, _ *workload.Workload, pod *corev1.Pod) {
			pod.DeletionTimestamp = &metav1.Time{Time: w.Now.Add(-time.Second)}
			exit(w, pod)
		}, interrupted},
		"its node shut down": {func(w *world, _ *workload.Workload, pod *corev1.Pod) {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(w.Now)}}
			exit(w, pod)
		}, interrupted},
		"deleted in the second in which it had finished": {func(w *world, _ *workload.Workload, pod *corev1.Pod) {
			exit(w, pod)
			pod.DeletionTimestamp = &metav1.Time{Time: w.Now}
		}, succeeded},
		"replaced by one that succeeds": {func(w *world, o *workload.Workload, pod *corev1.Pod) {
			pod.DeletionTimestamp = &metav1.Time{Time: w.Now}
			w.after(time.Second)
			w.remove(pod)
			next := w.pod(o, 0, protocol.PodSettings{})
			w.after(time.Second)
			exit(w, next)
		}, succeeded},
	} {
		w := newWorld()
		launcher := w.workload("launcher", 1, true)
		launcher.Completions = 1
		leader, worker := w.pod(launcher, 0, protocol.PodSettings{}), w.pod(w.workload("worker", 1, true), 0, protocol.PodSettings{Until: []string{"launcher"}})
		w.after(time.Minute)
		c.happen(w, launcher, leader)
		w.after(time.Second)
		launcher.Finished = w.Now
		w.after(time.Second)
		if diff := cmp.Diff(c.want, stopOf(worker)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestARunIsSharedByItsWorkloadsAndNewWhenOneIsMadeAgain(t *testing.T) {
	w, saves := newWorld(), protocol.PodSettings{Saved: []string{"main"}, SavedTo: "s3://b"}
	runOf := func(pod *corev1.Pod) string { w.after(0); return NewPod(pod, nil, "").Signal().Writer.RunID }
	remake := func(o *workload.Workload, pod *corev1.Pod) string {
		o.Gone = true
		w.remove(pod)
		return runOf(w.pod(w.workload(o.Name, 1, true), 0, saves))
	}
	a := w.workload("a", 1, true)
	podA := w.pod(a, 0, saves)
	first := runOf(podA)
	w.after(time.Minute)
	b := w.workload("b", 1, true)
	podB := w.pod(b, 0, saves)
	later := runOf(podB)
	w.State = State{}
	w.remove(podA)
	podA = w.pod(a, 0, saves)
	retry := runOf(podA)
	second, secondToo := remake(a, podA), remake(b, podB)
	if first != later || first != retry || second <= first || second != secondToo || !strings.HasPrefix(first, "20010909-014640-") {
		t.Error(first, later, retry, second, secondToo)
	}
}

func TestANumberedFrameworkNeverGetsARankBeyondItsSize(t *testing.T) {
	w, torch := newWorld(), protocol.PodSettings{Frameworks: []string{"pytorch"}, Wait: &protocol.Wait{In: protocol.BarrierContainer, Timeout: time.Hour}}
	o := w.workload("a", 3, false)
	o.Kind = "Deployment"
	size := func() string {
		return w.plan.Objects[slices.IndexFunc(w.plan.Objects, func(o workload.Object) bool { return o.GetName() == "j-env.pytorch" })].(*corev1.ConfigMap).Data["WORLD_SIZE"]
	}
	_, second, third := w.pod(o, 0, torch), w.pod(o, 1, torch), w.pod(o, 2, torch)
	w.after(0)
	surge := w.pod(o, 3, torch)
	w.after(time.Minute)
	expect(t, surge, protocol.RankAnnotation, "")
	w.remove(surge)

	o.Size = 2
	w.remove(second)
	w.after(time.Second)
	if failed := w.plan.Updates[len(w.plan.Updates)-1]; !failed.Fail || failed.Pod.Pod != third || size() != "3" {
		t.Errorf("with the size %s, the last update is %+v", size(), failed)
	}
	third.Status.Phase = corev1.PodFailed
	next := w.pod(o, 4, torch)
	w.after(time.Second)
	if expect(t, next, protocol.FrameworkRankAnnotation("pytorch"), "1"); size() != "2" {
		t.Errorf("the size is %s", size())
	}
}

func TestAPodIsHeldOnlyForWhatTheKubeletWouldWaitFor(t *testing.T) {
	const volume, mount, env = `{name: v, secret: {secretName: s}}`, `volumeMounts: [{name: v}]`, `envFrom: [{secretRef: {name: s}}, {configMapRef: {name: c}}]`
	secret, configMap := Need{"Secret", "s"}, Need{"ConfigMap", "c"}
	for text, want := range map[string]needs{
		`{volumes: [` + volume + `], containers: [{name: a}, {name: b, ` + mount + `}]}`:                                       {secret},
		`{volumes: [` + volume + `], containers: [{name: a}]}`:                                                                 nil,
		`{initContainers: [{name: jobwire-setup}], containers: [{name: a, ` + env + `}]}`:                                      {secret, configMap},
		`{initContainers: [{name: maker}], containers: [{name: a, ` + env + `}]}`:                                              nil,
		`{volumes: [{name: v, csi: {driver: secrets-store.csi.k8s.io}}], containers: [{name: a, ` + mount + `, ` + env + `}]}`: {configMap},
	} {
		var spec corev1.PodSpec
		if err := yaml.UnmarshalStrict([]byte(text), &spec); err != nil || !slices.Equal(needsOf(&spec), want) {
			t.Errorf("%s: got %v, %v", text, needsOf(&spec), err)
		}
	}
}

func TestTheBarrierWaitsForEachMembersImage(t *testing.T) {
	w, waits := newWorld(), protocol.PodSettings{Wait: &protocol.Wait{In: "main", InImage: true, Timeout: time.Hour}}
	o := w.workload("a", 2, true)
	first, second := w.pod(o, 0, waits), w.pod(o, 1, waits)
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(w.Now)}}
	first.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", State: running}}
	for want, state := range map[string]*corev1.ContainerStateWaiting{
		"a-1 is pulling its image, or starting": {Reason: "PodInitializing"},
		"a-1 cannot pull its image (denied)":    {Reason: "ImagePullBackOff", Message: "denied"},
	} {
		second.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", State: corev1.ContainerState{Waiting: state}}}
		w.after(0)
		if expect(t, first, protocol.SignalAnnotation, ""); w.plan.Notes[0].Message != "waiting for peers: "+want {
			t.Errorf("got %q", w.plan.Notes[0].Message)
		}
	}
	second.Status.ContainerStatuses[0].State = running
	w.after(0)
	expect(t, first, protocol.SignalAnnotation, `"a-1.j-peers":"ip3"`)
}

// Ambient Istio carries all traffic between pods to port 15008, which a NetworkPolicy must admit.
func TestMembersMayReachEachOtherOnAnyPortAndIstiosSidecarIsNamed(t *testing.T) {
	w := newWorld()
	o := w.workload("a", 2, true)
	w.pod(o, 0, protocol.PodSettings{}).Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "istio-proxy"}}
	w.after(0)
	rule := w.plan.Objects[len(w.plan.Objects)-1].(*networkingv1.NetworkPolicy).Spec.Ingress[0]
	if len(rule.Ports) > 0 || rule.From[0].PodSelector.MatchLabels[job.IDLabel] != "j" || !strings.HasSuffix(w.plan.Notes[0].Message, `sidecar.istio.io/inject: "false"`) {
		t.Error(rule, w.plan.Notes)
	}
}
