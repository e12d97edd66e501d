package logs

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/test/expect"
)

// kubelet has each pod's log, with lines that start with their second, and under "<pod> previous" that of its last life.
type kubelet struct {
	mutex sync.Mutex
	pods  []corev1.Pod
	logs  map[string]string
	over  bool
}

func (k *kubelet) add(name, role string, rank int, log string) *corev1.ContainerStatus {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	pod := expect.YAML[corev1.Pod](fmt.Sprintf(`{metadata: {name: %s, uid: %[1]s, labels: {jobwire.io/id: j, status.jobwire.io/role: %s},
		annotations: {status.jobwire.io/index: "0", status.jobwire.io/rank: "%d"}},
		spec: {containers: [{name: main, envFrom: [{configMapRef: {name: j-env}}]}, {name: proxy}]},
		status: {containerStatuses: [{name: main, state: {terminated: {exitCode: 0}}}, {name: proxy, state: {running: {}}}]}}`, name, role, rank))
	k.pods, k.logs[name] = append(k.pods, *pod), log
	return &pod.Status.ContainerStatuses[0]
}

func (k *kubelet) viewer(choice Choice, out io.Writer) *Viewer {
	return &Viewer{Choice: choice, Printer: Printer{Out: out}, Warn: func(warning string) { fmt.Fprintln(out, warning) }, Cluster: Cluster{
		Pods: func(context.Context) ([]corev1.Pod, error) {
			k.mutex.Lock()
			defer k.mutex.Unlock()
			return slices.Clone(k.pods), nil
		},
		Over: func(context.Context) bool { k.mutex.Lock(); defer k.mutex.Unlock(); return k.over },
		Open: func(_ context.Context, pod *corev1.Pod, options *corev1.PodLogOptions) (io.ReadCloser, error) {
			k.mutex.Lock()
			defer k.mutex.Unlock()
			log := k.logs[pod.Name+map[bool]string{true: " previous"}[options.Previous]]
			return io.NopCloser(strings.NewReader(regexp.MustCompile(`(?m)^(\d) `).ReplaceAllString(log, "2026-01-01T00:00:0${1}Z "))), nil
		},
	}}
}

func TestWhatIsShown(t *testing.T) {
	k := &kubelet{logs: map[string]string{"b previous": "0 jobwire: attempt 0 starts\n2 b2\n"}}
	k.add("a", "head", 0, "1 jobwire: attempt 0 starts\n1 a1\n3 5%\r9%jobwire: attempt 1 starts\n6 a6")
	k.add("b", "worker", 1, "4 jobwire: attempt 1 starts\n5 b5\n7 b7\n").RestartCount = 1
	k.add("c", "lost", 2, "unable to retrieve container logs")
	for want, choice := range map[string]Choice{
		"--- attempt 0 ---\nhead-0   | a1\nworker-0 | b2\nhead-0   | 5%\rhead-0   | 9%\n--- attempt 1 ---\nworker-0 | b5\nhead-0   | a6\nworker-0 | b7\n": {Ranks: []int{0, 1}},
		"--- attempt 1 ---\nworker-0 | b5\nworker-0 | b7\n":                                                                                 {Roles: []string{"Worker"}, Attempt: new(1)},
		"--- attempt 0 ---\nworker-0 | b2\n":                                                                                                {Pod: "b", Attempt: new(0), Tail: new(1)},
		"--- attempt 0 ---\n--- attempt 1 ---\nhead-0   | a6\nworker-0 | b7\n":                                                              {Ranks: []int{0, 1}, Tail: new(1)},
		"the log of lost-0 cannot be read: unable to retrieve container logs\nsome logs could not be read":                                  {Ranks: []int{2}},
		"no container that has started matches; jobwire status lists the members":                                                           {Ranks: []int{9}},
		"no log has the start of attempt 2; jobwire status lists the attempts, and without jobwire.io/record a pod's log goes with the pod": {Pod: "a", Attempt: new(2)},
	} {
		var out strings.Builder
		if err := k.viewer(choice, &out).Show(t.Context()); err != nil {
			out.WriteString(err.Error())
		}
		expect.Equal(t, out.String(), want)
	}
}

func TestALineIsInItsOwnAttemptWhicheverStreamIsReadFirst(t *testing.T) {
	const mark = "jobwire: attempt 1 starts\n"
	for _, restart := range []string{
		"2 open" + mark + "3 " + mark + "4 new\n",
		"2 " + mark + "3 open" + mark + "4 new\n",
		"2 " + mark + "3 new\n4 open" + mark,
	} {
		k := &kubelet{logs: map[string]string{}}
		k.add("a", "w", 0, "0 jobwire: attempt 0 starts\n0 jobwire: attempt 0 starts\n1 old\n"+restart)
		for attempt, want := range []string{"--- attempt 0 ---\nw-0 | old\nw-0 | open\n", "--- attempt 1 ---\nw-0 | new\n"} {
			var out strings.Builder
			expect.Error(t, k.viewer(Choice{Attempt: &attempt}, &out).Show(t.Context()), "")
			expect.Equal(t, out.String(), want)
		}
	}
}

func TestFollowingShowsEachLineOnceAndEndsWithTheJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k, out := &kubelet{logs: map[string]string{}}, &strings.Builder{}
		k.add("first", "w", 0, "1 one\n").State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
		go func() {
			time.Sleep(2500 * time.Millisecond)
			k.mutex.Lock()
			k.logs["first"] += "2 two\n"
			k.mutex.Unlock()
			time.Sleep(3 * time.Second)
			k.mutex.Lock()
			k.pods = nil
			k.mutex.Unlock()
			time.Sleep(3 * time.Second)
			k.add("replacement", "w", 0, "3 three\n")
			k.mutex.Lock()
			k.over = true
			k.mutex.Unlock()
		}()
		expect.Error(t, k.viewer(Choice{}, out).Follow(t.Context(), time.Second), "")
		expect.Equal(t, out.String(), "w-0 | one\nw-0 | two\nw-0 | three\n")
	})
}
