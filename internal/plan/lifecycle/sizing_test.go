package lifecycle_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/world"
)

func TestAnyRunningPodIsNamedToCoordinateAndStaysSoWhileItLasts(t *testing.T) {
	w := world.New()
	settings := restarting()
	settings.Restarts.Sizes = protocol.Sizes{2, 3}
	a := w.Workload("a", 3, true)
	pods := []*corev1.Pod{w.Pod(a, 0, settings), w.Pod(a, 1, settings), w.Pod(a, 2, settings)}
	named := func() string {
		w.After(0)
		return fmt.Sprint(w.Attempts.Sizing.Coordinator, " in term ", w.Attempts.Sizing.Term)
	}
	expect.Equal(t, named(), " in term 0")
	start := func(pod *corev1.Pod) {
		pod.Status.PodIP = "ip-" + pod.Name
		w.Run(pod, "main")
	}
	start(pods[2])
	expect.Equal(t, named(), string(pods[2].UID)+" in term 1")
	start(pods[0])
	expect.Equal(t, named(), string(pods[2].UID)+" in term 1")
	w.Delete(pods[2])
	expect.Equal(t, named(), string(pods[0].UID)+" in term 2")

	w.Report(protocol.AttemptsReport{Tally: started, History: []protocol.Attempt{{Started: w.Now, Size: 2}}})
	w.After(0)
	expect.Equal(t, strings.Contains(strings.Join(w.Notes(), "; "), "Resized: attempt 0 has a size of 2, in place of 3"), true)
}
