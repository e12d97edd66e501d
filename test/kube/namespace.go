package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Patience is how long any one condition may take. It is no measure of speed: only a hang reaches it.
const Patience = 4 * time.Minute

// Namespace is a test's own. Its methods end the test if they fail.
type Namespace struct {
	testing.TB
	ID string
	// API is confined to the namespace.
	API client.Client

	mutex    sync.Mutex
	warnings []string
	// firstFailure is repeated at the end, since what a failed test logs of the cluster may fill a screen.
	firstFailure string
}

// New creates a namespace, which is deleted when the test ends.
func New(tb testing.TB, config *rest.Config) *Namespace {
	tb.Helper()
	n := &Namespace{TB: tb}
	tb.Cleanup(func() {
		if n.firstFailure != "" {
			tb.Logf("the first failure again: %.1000s", n.firstFailure)
		}
	})
	config = rest.CopyConfig(config)
	config.QPS = -1
	config.WarningHandler = n
	api, err := client.New(config, client.Options{})
	n.Must(err)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	n.Must(api.Create(tb.Context(), namespace))
	n.ID = namespace.Name
	n.API = client.NewNamespacedClient(api, namespace.Name)
	n.Must(client.IgnoreAlreadyExists(n.API.Create(tb.Context(), DefaultAccount(n.ID))))
	tb.Cleanup(func() { _ = api.Delete(context.Background(), namespace) })
	return n
}

// DefaultAccount returns a namespace's. Pods are refused until it exists, and not every test cluster has the controller that makes it.
func DefaultAccount(namespace string) *corev1.ServiceAccount {
	return &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default", Namespace: namespace}}
}

// HandleWarningHeader collects the API server's warnings.
func (n *Namespace) HandleWarningHeader(_ int, _, text string) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.warnings = append(n.warnings, text)
}

// Warnings returns the API server's warnings so far, a line each.
func (n *Namespace) Warnings() string {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	return strings.Join(n.warnings, "\n")
}

// Errorf fails the test, and lets it go on.
func (n *Namespace) Errorf(format string, args ...any) {
	n.Helper()
	n.noteFailure(fmt.Sprintf(format, args...))
	n.TB.Errorf(format, args...)
}

func (n *Namespace) noteFailure(text string) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.firstFailure = cmp.Or(n.firstFailure, text)
}

// Must ends the test on an error.
func (n *Namespace) Must(err error) {
	n.Helper()
	if err != nil {
		n.noteFailure(err.Error())
		n.Fatal(err)
	}
}

// Create creates objects in order.
func (n *Namespace) Create(objects ...client.Object) {
	n.Helper()
	for _, object := range objects {
		n.Must(n.API.Create(n.Context(), object))
	}
}

// Probe sends a pod through admission, as a dry run, and fails unless it comes back wired.
func (n *Namespace) Probe() error {
	pod := Script("probe", "").Pod("probe")
	pod.Namespace = n.ID
	if err := n.API.Create(n.Context(), pod, client.DryRunAll); err != nil {
		return err
	}
	return Expect(pod.Spec.Subdomain != "", "a wired pod", pod.Spec)
}

// Refused checks that creating an object fails with all of these words.
func (n *Namespace) Refused(object client.Object, words ...string) {
	n.Helper()
	n.Contains(fmt.Sprint(n.API.Create(n.Context(), object)), words...)
}

// Delete deletes objects as kubectl does.
func (n *Namespace) Delete(objects ...client.Object) {
	n.Helper()
	for _, object := range objects {
		n.Must(n.API.Delete(n.Context(), object, client.PropagationPolicy(metav1.DeletePropagationBackground)))
	}
}

// Patch applies a JSON merge patch.
func (n *Namespace) Patch(object client.Object, patch string) {
	n.Helper()
	n.Must(n.API.Patch(n.Context(), object, client.RawPatch(types.MergePatchType, []byte(patch))))
}

// Label labels the namespace.
func (n *Namespace) Label(key, value string) {
	n.Helper()
	n.Patch(&corev1.Namespace{ObjectMeta: Named(n.ID)}, fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, key, value))
}

// Get reads an object by name.
func (n *Namespace) Get(name string, object client.Object) error {
	return n.API.Get(n.Context(), types.NamespacedName{Name: name}, object)
}

// Await reads an object once it exists.
func (n *Namespace) Await(name string, object client.Object) {
	n.Helper()
	n.Eventually(func() error { return n.Get(name, object) })
}

// Eventually waits for a check to pass.
func (n *Namespace) Eventually(check func() error) {
	n.Helper()
	deadline := time.Now().Add(Patience)
	pause := 20 * time.Millisecond
	for {
		began := time.Now()
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			n.Fatalf("still, after %s: %v", Patience, err)
		}
		longest := longestPause(time.Since(began))
		time.Sleep(pause)
		pause = min(pause*3/2, longest)
	}
}

// longestPause is longer after a costly check, such as one that runs kubectl. Repeated quickly, that would take the processor from the work that it waits for.
func longestPause(cost time.Duration) time.Duration {
	return min(max(3*cost, 300*time.Millisecond), time.Second)
}

// Expect is an error with a message unless a condition holds.
func Expect[T any](holds bool, what string, seen T) error {
	if holds {
		return nil
	}
	return fmt.Errorf("expected %s, and saw %+v", what, seen)
}

// Contains checks that a text has all of these words.
func (n *Namespace) Contains(text string, words ...string) {
	n.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			n.Errorf("no %q in:\n%s", word, text)
		}
	}
}

// Equal checks that two texts are the same.
func (n *Namespace) Equal(got, want string) {
	n.Helper()
	if got != want {
		n.Errorf("got %q, want %q", got, want)
	}
}

// Pods returns the pods that match a label selector, by rank and then by name.
func (n *Namespace) Pods(selector string) []corev1.Pod {
	n.Helper()
	var pods corev1.PodList
	n.Eventually(func() error {
		return n.API.List(n.Context(), &pods, &client.ListOptions{Raw: &metav1.ListOptions{LabelSelector: selector}})
	})
	slices.SortStableFunc(pods.Items, func(a, b corev1.Pod) int { return Rank(&a) - Rank(&b) })
	return pods.Items
}

// AwaitPods waits until exactly this many pods match a selector and a condition, and returns them.
func (n *Namespace) AwaitPods(selector string, count int, is func(*corev1.Pod) bool) (pods []corev1.Pod) {
	n.Helper()
	n.Eventually(func() error {
		pods = slices.DeleteFunc(n.Pods(selector), func(pod corev1.Pod) bool { return !is(&pod) })
		return Expect(len(pods) == count, fmt.Sprintf("%d such pods of %q", count, selector), len(pods))
	})
	return pods
}

// Rank returns a pod's rank, or -1.
func Rank(pod *corev1.Pod) int {
	if rank, err := strconv.Atoi(pod.Annotations["status.jobwire.io/rank"]); err == nil {
		return rank
	}
	return -1
}

// Ungated is true of a pod that has a rank and is not being deleted.
func Ungated(pod *corev1.Pod) bool { return Rank(pod) >= 0 && pod.DeletionTimestamp == nil }

// In returns the condition that a pod is in a phase and is not being deleted.
func In(phase corev1.PodPhase) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool { return pod.Status.Phase == phase && pod.DeletionTimestamp == nil }
}

// Event waits for an Event with a reason and all of these words.
func (n *Namespace) Event(reason string, words ...string) {
	n.Helper()
	n.Eventually(func() error {
		var events corev1.EventList
		err := n.API.List(n.Context(), &events, client.MatchingFields{"reason": reason})
		var messages []string
		for _, e := range events.Items {
			messages = append(messages, e.Message)
			if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(e.Message, word) }) {
				return nil
			}
		}
		return Expect(false, fmt.Sprintf("an Event %s with %q (%v)", reason, words, err), messages)
	})
}

// Data returns a key of a ConfigMap, or "".
func (n *Namespace) Data(name, key string) string {
	var configMap corev1.ConfigMap
	_ = n.Get(name, &configMap)
	return configMap.Data[key]
}

// Managed returns the names of the objects that jobwire has made.
func (n *Namespace) Managed() (names []string) {
	n.Helper()
	for _, list := range []client.ObjectList{&corev1.ConfigMapList{}, &corev1.SecretList{}, &corev1.ServiceList{}, &networkingv1.NetworkPolicyList{}} {
		n.Eventually(func() error {
			return n.API.List(n.Context(), list, client.MatchingLabels{"app.kubernetes.io/managed-by": "jobwire"})
		})
		n.Must(meta.EachListItem(list, func(item runtime.Object) error {
			names = append(names, item.(client.Object).GetName())
			return nil
		}))
	}
	return names
}

// NothingLeft waits until there is no Job, pod, Secret or Service, whoever made it.
func (n *Namespace) NothingLeft() {
	n.Helper()
	for _, list := range []client.ObjectList{&batchv1.JobList{}, &corev1.PodList{}, &corev1.SecretList{}, &corev1.ServiceList{}} {
		n.Eventually(func() error {
			err := n.API.List(n.Context(), list)
			return Expect(err == nil && meta.LenList(list) == 0, fmt.Sprintf("nothing (%v)", err), list)
		})
	}
}

// OnlyLeft waits until these are all the objects that jobwire has made.
func (n *Namespace) OnlyLeft(names ...string) {
	n.Helper()
	n.Eventually(func() error {
		left := n.Managed()
		return Expect(slices.Equal(left, names), fmt.Sprint("only ", names), left)
	})
}
