//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/test/kube"
)

const whenTold = "until [ -e /tmp/go ]; do sleep 0.2; done; echo done >/outputs/result"

func (s *space) home(args ...string) string {
	s.Helper()
	return s.must(command(nil, "kubectl", append([]string{"-n", "jobwire-system"}, args...)...))
}

func TestWhileJobwireIsDown(t *testing.T) {
	s := alone(t)
	s.kubectl("apply", "-f", "examples/platforms/fission.yaml")
	s.Create(kube.Script("saver", whenTold, "output=secret://out").Job("saver", 1))
	s.AwaitPods("jobwire.io/job", 2, kube.In(corev1.PodRunning))
	saver := s.Pods("job-name=saver")[0]
	s.scaleManager(0)
	defer s.scaleManager(2)

	plain := kube.Script("", "true").Pod("plain")
	plain.Labels = nil
	s.Create(plain, kube.Script("later", "[ $JOBWIRE_RANK = 0 ]").Job("later", 1))
	s.Refused(kube.Script("now", "true").Pod("now"), "pods.jobwire.io")
	_, err := s.try("dist/jobwire", "run", "--workdir=examples/count", "--image", kube.Image, "true")
	s.Contains(fmt.Sprint(err), "jobwire's manager does not answer; see whether it runs")
	s.Patch(&saver, `{"metadata":{"labels":{"edited":"yes"}}}`)
	s.awaitOutput(&saver, "echo ok; touch /tmp/go", "ok")
	s.kubectl("delete", "-f", "examples/platforms/fission.yaml")
	s.OnlyLeft("saver-env", "saver-hosts", "saver-roster", "saver-peers", "saver-peers")
	s.AwaitPods("job-name=saver", 1, kube.In(corev1.PodRunning))
	s.Equal(fmt.Sprint(len(s.Pods("job-name=later"))), "0")

	// A new CA, too, which the running sidecar has never seen.
	s.home("delete", "secret", "jobwire-tls")
	s.scaleManager(2)
	s.completes("saver")
	s.Equal(s.secret("out", "result"), "done\n")
	s.completes("later")
}

func TestNoAdmissionFailsDuringMaintenance(t *testing.T) {
	leaveToFull(t)
	s := alone(t)
	var admitted atomic.Int64
	var stop atomic.Bool
	var load sync.WaitGroup
	for range 2 {
		load.Go(func() {
			for ; !stop.Load(); time.Sleep(20 * time.Millisecond) {
				pod := kube.Script("steady", "true").Pod("steady")
				if err := s.API.Create(t.Context(), pod, client.DryRunAll); err != nil || pod.Spec.Subdomain != "steady-peers" {
					t.Errorf("admission %d gave the subdomain %q and the error %v", admitted.Load(), pod.Spec.Subdomain, err)
				}
				admitted.Add(1)
			}
		})
	}
	defer load.Wait()
	defer stop.Store(true)

	stored := func(key string) string {
		out, _ := command(nil, "kubectl", "-n", "jobwire-system", "get", "secret", "jobwire-tls", "-o", "jsonpath={.data."+key+`\.crt}`)
		return out
	}
	changes := func(key string, cause func()) {
		before := stored(key)
		cause()
		s.Eventually(func() error {
			return kube.Expect(stored(key) != before && stored(key) != "", "a new "+key+".crt", "the old")
		})
		time.Sleep(5 * time.Second) // the replicas go over to it
	}
	upgrade := func(args ...string) {
		s.must(command(nil, "test/cluster/install", args...))
		s.scaleManager(2)
	}
	for _, step := range []struct {
		name string
		take func()
	}{
		{"a rolling restart", func() {
			s.home("rollout", "restart", "deployment/jobwire")
			s.home("rollout", "status", "deployment/jobwire")
			s.scaleManager(2)
		}},
		{"helm upgrade", func() { upgrade("--set", "certificates.lifetime=15s,certificates.caLifetime=45s") }},
		{"deletion of the Secret", func() { changes("ca", func() { s.home("delete", "secret", "jobwire-tls") }) }},
		{"a renewal", func() { changes("tls", func() {}) }},
		{"a CA rotation", func() { changes("ca", func() {}) }},
		{"helm upgrade back", func() { upgrade("--reset-values") }},
		{"damage to the Secret", func() {
			changes("ca", func() { s.home("patch", "secret", "jobwire-tls", "-p", `{"stringData":{"tls.key":"x","ca.key":"x"}}`) })
		}},
	} {
		before := admitted.Load()
		step.take()
		t.Logf("%d admissions through %s", admitted.Load()-before, step.name)
	}
}

func TestUninstallLeavesNoGateAndNoWebhook(t *testing.T) {
	s := alone(t)
	held := kube.Script("held", "true", "secrets=never").Pod("held")
	s.Create(held)
	s.Event("MissingReference")
	s.must(command(nil, "helm", "uninstall", "jobwire", "-n", "jobwire-system", "--wait"))
	s.Must(s.Get("held", held))
	s.Equal(fmt.Sprint(held.Status.Phase, " ", held.Status.Reason, " ", held.Spec.SchedulingGates), "Failed JobwireUninstalled []")
	if left := s.home("get", "mutatingwebhookconfigurations,validatingwebhookconfigurations,validatingadmissionpolicies,clusterroles", "-o", "name"); strings.Contains(left, "jobwire") {
		t.Errorf("left behind:\n%s", left)
	}

	s.Delete(held)
	if os.Getenv("JOBWIRE_CLUSTER") == "current" {
		s.must(command(nil, "test/cluster/install"))
		return
	}
	// The plain manifests name the default images, which only a local cluster has.
	s.must(command(nil, "kubectl", "apply", "-f", "dist/install.yaml"))
	s.scaleManager(2)
	version := strings.TrimSpace(strings.TrimPrefix(s.must(command(nil, "dist/jobwire", "--version")), "jobwire version"))
	s.Equal(s.jobwire("version"), strings.ReplaceAll("jobwire version V\nmanager jobwire.invalid/manager:V\nagent jobwire.invalid/agent:V\n", "V", version))
	s.kubectl("apply", "-f", "examples/hello.yaml")
	s.completes("hello")
	s.must(command(nil, "kubectl", "delete", "-f", "dist/install.yaml", "--selector", "app.kubernetes.io/name=jobwire"))
	s.must(command(nil, "test/cluster/install"))
	s.scaleManager(2)
	// The new controller waits for the old one's lease to lapse, and the next test needs it.
	s.Create(kube.Script("again", "true", "max-restarts=0").IndexedJob("again", 2))
	s.completes("again")
}
