//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/test/kube"
)

// shows waits for a line of "jobwire status" to match, with single spaces between its columns.
func (s *space) shows(job, pattern string) {
	s.Helper()
	s.Eventually(func() error {
		out, err := s.try("dist/jobwire", "status", job)
		return kube.Expect(regexp.MustCompile(pattern).MatchString(regexp.MustCompile(" +").ReplaceAllString(out, " ")), fmt.Sprintf("%q (%v)", pattern, err), out)
	})
}

// onNodeToBeLost starts a job without restarts on the second node. Once that node is lost, followAdvice checks that
// "jobwire status" names it, and that its advice works. That leaves the node tainted.
func (s *space) onNodeToBeLost() (followAdvice func()) {
	s.Create(retried(kube.Script("train", kube.Linger).With(preferSecondNode).With(grace(1)).IndexedJob("train", 1)))
	lost := s.AwaitPods("job-name=train", 1, kube.In(corev1.PodRunning))[0]
	return func() {
		s.Delete(&lost)
		s.diagnoses("train", "Stuck", "its node "+secondNode+" is NotReady", "make sure that the machine is off")
		s.shows("train", secondNode+" NodeLost")
		first, _, _ := strings.Cut(s.jobwire("status", "train"), "\n")
		_, advice, _ := strings.Cut(first, "run: kubectl ")
		s.kubectl(strings.Fields(advice)...)
		s.shows("train", firstNode+" Running")
	}
}

func TestStatusNamesACrashLoopAndAPodThatIsKeptAlive(t *testing.T) {
	leaveToFull(t)
	s := parallel(t)
	s.Create(kube.Script("loop", "exit 3").StatefulSet("loop", 1), kube.Script("agent", "true").With(func(spec *corev1.PodSpec, _ *corev1.Container) {
		spec.Containers = append(spec.Containers, kube.Container("vault-agent", kube.Linger))
	}).Job("agent", 1))
	s.diagnoses("loop", "Stuck", "container main exited with 3")
	s.shows("loop", `Crashing 3 [1-9]`)
	s.diagnoses("agent", "Stuck", "vault-agent still runs")
}

func TestStatusNamesASaveThatIsRefusedAndOneThatWasInterrupted(t *testing.T) {
	s, store := withS3(t)
	v := s.behindValve(store)
	cut := kube.Script("cut", "echo 1 >/outputs/f; echo ready"+kube.Linger, toS3, "output-when=always", credentials).Pod("cut")
	cut.Finalizers = []string{"example.test/keep"}
	s.Create(cut, kube.Script("refused", "echo "+stuck+" >/outputs/f", toS3, credentials).Job("refused", 1))
	defer s.Patch(cut, `{"metadata":{"finalizers":null}}`)
	s.diagnoses("refused", "Stuck", "saving fails, and is being retried", "503")
	v.open.Store(true)
	s.diagnoses("refused", "Succeeded")

	s.awaitLog(cut, "ready")
	s.Delete(cut)
	s.shows("cut", "saved 1 file .* marked interrupted")
	s.Event("OutputSaved", "marked interrupted")
	if said := s.kubectl("get", "events") + s.jobwire("status", "cut"); strings.Contains(said, "before the outputs were saved") {
		t.Error(said)
	}
}

func TestStatusNamesABarrierThatWaitsOnDNS(t *testing.T) {
	s := parallel(t)
	// Nothing answers at this address, as nothing true comes from a stale cache.
	s.Create(kube.Script("stale", "true", "wait=peers").With(func(spec *corev1.PodSpec, _ *corev1.Container) {
		spec.DNSPolicy, spec.DNSConfig = corev1.DNSNone, &corev1.PodDNSConfig{Nameservers: []string{"127.0.0.1"}}
	}).IndexedJob("stale", 1))
	s.shows("stale", "Waiting .* waiting for DNS to give the present address of stale-0.stale-peers")
}

func TestStatusPassesOnTheKubeletsComplaint(t *testing.T) {
	leaveToFull(t)
	s := parallel(t)
	// The driver would create the Secret, so the pod is not held for it. No such driver is here.
	s.Create(kube.Script("csi", "true", "secret-env=TOKEN=synced/key").With(func(spec *corev1.PodSpec, main *corev1.Container) {
		spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{Driver: "secrets-store.csi.k8s.io"}}}}
		main.VolumeMounts = []corev1.VolumeMount{{Name: "v", MountPath: "/v"}}
	}).Pod("csi"))
	s.diagnoses("csi", "Stuck", "FailedMount", "secrets-store.csi.k8s.io")
}
