//go:build e2e

package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

// enforcePolicies does so until the test ends. It affects only pods on the second node.
func (s *space) enforcePolicies() {
	enforcer := exec.Command("test/cluster/netpol")
	s.Must(enforcer.Start())
	s.Cleanup(func() {
		s.Must(enforcer.Process.Signal(syscall.SIGTERM))
		s.Must(enforcer.Wait())
	})
}

// onSecondNode also holds a pod back until the enforcer, which lags, has seen its address.
func onSecondNode(spec *corev1.PodSpec, _ *corev1.Container) {
	spec.NodeSelector = map[string]string{corev1.LabelHostname: secondNode}
	spec.InitContainers = []corev1.Container{kube.Container("lag", "sleep 5")}
}

func (s *space) allowEgress(name, rules string) {
	s.apply(fmt.Sprintf("---\n{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: %s}, spec: {podSelector: {}, policyTypes: [Ingress, Egress], egress: [%s]}}\n", name, rules))
}

func TestFaultsANetworkPolicyThatBlocksJobwireIsNamed(t *testing.T) {
	s := slowFault(t)
	s.use(servers.S3(s, hostIP(s)))
	s.enforcePolicies()
	// The node has DNS and the store.
	s.allowEgress("default-deny", "{to: [{ipBlock: {cidr: "+hostIP(s)+"/32}}]}, {ports: [{port: 29500}]}")
	member := func(name string, size int32, settings ...string) {
		s.Create(undisturbed(kube.Script(name, "echo running $JOBWIRE_ATTEMPT", append(settings, "max-restarts=1")...).With(onSecondNode).IndexedJob(name, size)))
	}
	member("pair", 2, "checkpoint=s3://results", perPod, credentials)
	member("single", 1)
	member("impatient", 2, "wait-timeout=25s")
	s.diagnoses("pair", "Stuck", "a connection to", "NetworkPolicy")
	s.Contains(s.jobwire("status", "pair"), "the coordinator pair-0.pair-peers."+s.ID+".svc.cluster.local on port 2023")
	s.diagnoses("single", "Stuck", "jobwire.jobwire-system.svc on port 443", "NetworkPolicy")
	gaveUp := s.AwaitPods("job-name=impatient,batch.kubernetes.io/job-completion-index=1", 1, kube.In(corev1.PodFailed))[0]
	s.endedWith(&gaveUp, "main", 75, "gave up after 25s", "port 2023")

	s.allowEgress("restarts", "{ports: [{port: 2023}, {port: 9443}]}")
	s.Eventually(func() error {
		out := s.jobwire("status", "pair")
		return kube.Expect(strings.Contains(out, "the checkpoint sidecar of rank 0 on port 2024"), "the sidecar's port", out)
	})

	s.kubectl("delete", "networkpolicy", "restarts")
	s.kubectl("apply", "-f", "examples/network-policy.yaml")
	s.completes("pair")
	s.completes("single")
}

func TestFaultsAJobsOwnPolicyAdmitsMembersAndItsPortsAlone(t *testing.T) {
	s := slowFault(t)
	s.enforcePolicies()
	const serve = "echo up >/tmp/index.html; httpd -h /tmp -p 8000; httpd -h /tmp -p 8001; echo running 0" + kube.Linger
	stranger := kube.Script("", kube.Linger).With(onSecondNode).Pod("stranger")
	stranger.Labels = nil
	named, unnamed := alone(t), alone(t)
	s.Create(kube.Script("serve", serve, "ports=http=8000", "ports-from="+named.ID).With(onSecondNode).IndexedJob("serve", 2), stranger.DeepCopy())
	named.Create(stranger.DeepCopy())
	unnamed.Create(stranger.DeepCopy())
	pods := s.running("serve", 0)
	probe := fmt.Sprintf("for port in 8000 8001; do timeout 2 wget -qO- %s:$port 2>/dev/null || echo blocked; done", pods[0].Status.PodIP)
	s.awaitOutput(&pods[1], probe, "up\nup")
	s.awaitOutput(stranger, probe, "up\nblocked")
	named.awaitOutput(stranger, probe, "up\nblocked")
	unnamed.awaitOutput(stranger, probe, "blocked\nblocked")
}
