//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/kube"
)

func TestPlatformPachyderm(t *testing.T) {
	s := parallel(t)
	s.kubectl("apply", "-f", "examples/platforms/pachyderm.yaml")
	for _, pod := range s.AwaitPods("jobwire.io/job=Edge_Detect", 2, kube.In(corev1.PodRunning)) {
		s.awaitLog(&pod, fmt.Sprintf("worker=staged pipeline=pachyderm_pps/Edge_Detect pod=%s ip=%s bucket=edges size=2\n", pod.Name, pod.Status.PodIP))
		s.awaitOutput(&pod, "ls /pfs/", "seen")
		s.Equal(fmt.Sprint(pod.Spec.ImagePullSecrets), "[{pach-pull}]")
	}
	s.Equal(s.admitted(s.Pods("jobwire.io/job")[0]), "30652 from pachyderm")
}

// admitted returns the ports and the other namespace that a pod's job admits.
func (s *space) admitted(pod corev1.Pod) string {
	const rule = ".items[0].spec.ingress[1]"
	return s.kubectl("get", "networkpolicies", "-l", "jobwire.io/id="+pod.Labels["jobwire.io/id"], "-o", "jsonpath={"+rule+".ports[*].port} from {"+rule+".from[1].namespaceSelector.matchLabels.*}")
}

func TestPlatformVolcanosTasksFollowAChangeOfScale(t *testing.T) {
	s := parallel(t)
	s.kubectl("apply", "-f", "test/e2e/testdata/volcano-tasks.yaml")
	pods := s.AwaitPods("jobwire.io/job", 3, kube.In(corev1.PodRunning))
	s.Equal(s.logs(&pods[2], "prepare"), "task=1 workers=lm-worker-0.lm,lm-worker-1.lm ps=lm-ps-0.lm\n")
	s.kubectl("scale", "statefulset/lm-worker", "--replicas=3")
	s.awaitOutput(&pods[0], "cat /etc/volcano/worker.host; echo .", "lm-worker-0.lm\nlm-worker-1.lm\nlm-worker-2.lm.")
	var policy networkingv1.NetworkPolicy
	s.Await("lm-peers", &policy)
	s.Equal(metav1.FormatLabelSelector(&policy.Spec.PodSelector)+" from "+metav1.FormatLabelSelector(policy.Spec.Ingress[0].From[0].PodSelector),
		"jobwire.io/id=lm from jobwire.io/id=lm")
}

// The Fission example is also deleted while jobwire is down, in TestWhileJobwireIsDown.
func TestPlatformFission(t *testing.T) {
	leaveToFull(t)
	s := parallel(t)
	s.kubectl("apply", "-f", "examples/platforms/fission.yaml")
	s.kubectl("rollout", "status", "deployment/python", "--timeout=3m")
	s.Create(kube.Script("client", "for port in 8000 8001; do until wget -qO- python-builder:$port/built 2>/dev/null; do sleep 1; done; done").Job("client", 1))
	s.Equal(s.logs(&s.completes("client")[0], "main"), "source s3cret 3.13 debug\nsource s3cret 3.13 debug\n")
	pod := s.Pods("app=python")[0]
	s.Equal(pod.Annotations["sidecar.istio.io/inject"]+" "+s.kubectl("exec", pod.Name, "-c", "fetcher", "--", "sh", "-c", "echo $LOG_LEVEL"), "false info\n")
	s.Equal(s.admitted(pod), "8000 8001 from fission")
}

func TestPlatformVolcano(t *testing.T) {
	s := parallel(t)
	s.runMPI("../platforms/volcano", "openmpi5", func(*corev1.Container) {})
	s.Contains(s.logs(&s.completes("lm-mpimaster")[0], "main"), "sum 3 of 2 ranks on lm-mpiworker-0", "sum 3 of 2 ranks on lm-mpiworker-1")
	s.completes("lm-mpiworker")
}

// fluxStandIn makes a view whose flux prints what a broker is given, and runs the command on the first host.
const fluxStandIn = `mkdir -p opt/view/bin; cat >opt/view/bin/flux <<'END'
#!/bin/sh -e
[ $1 = start ] || exec echo "$*"
config=${2#--config-path=}
cat $config $(awk -F '"' '/^path/ { print $2 }' $config)
certificate=$(awk -F '"' '/^curve_cert/ { print $2 }' $config)
stat -c 'mode %a' $certificate; md5sum <$certificate
shift 3; [ $(hostname) != flux-0 ] || exec "$@"
END
chmod 755 opt/view/bin/flux`

func TestPlatformFlux(t *testing.T) {
	s := parallel(t)
	s.claim("flux-data", t.TempDir())
	s.apply(strings.ReplaceAll(string(expect.Must(os.ReadFile("examples/platforms/flux.yaml"))), "your-flux-view", s.loadImage("", fluxStandIn)))
	pods := s.completes("flux")
	given := s.logs(&pods[1], "main")
	s.Contains(given, `{host = "flux-0", connect = "tcp://flux-0.flux-peers.`+s.ID, `{host = "flux-1", `, "R encode --hosts=flux-0,flux-1 --local\nmode 600\n")
	s.Equal(s.logs(&pods[0], "main"), given+"token=s3cret path=/tools/flux/bin ptrace=1\n")
	for _, pod := range pods {
		s.Equal(s.logs(&pod, "monitor"), "before\nwatching\nafter 0\n")
		s.Equal(string(pod.Status.QOSClass), "Guaranteed")
	}
	s.Create(kube.Script("broker", kube.Linger, "profile=flux", "framework=").IndexedJob("broker", 1))
	broker := &s.AwaitPods("job-name=broker", 1, kube.In(corev1.PodRunning))[0]
	s.Delete(broker)
	s.ending("broker")
	s.Create(kube.Script("look", "ls /data").With(func(spec *corev1.PodSpec, _ *corev1.Container) { mountClaim(spec, "flux-data", "/data") }).Job("look", 1))
	s.Contains(s.logs(&s.completes("look")[0], "main"), "result\nstopped\n")
}

func TestPlatformQuarks(t *testing.T) {
	leaveToFull(t)
	s := parallel(t)
	s.kubectl("apply", "-f", "examples/platforms/quarks.yaml")
	s.completes("deploy")
	s.completes("errand")
	s.kubectl("delete", "jobs", "errand")
	s.kubectl("apply", "-f", "examples/platforms/quarks.yaml")
	errand := s.completes("errand")[0]
	s.kubectl("delete", "jobs", "deploy", "--cascade=foreground")
	s.kubectl("apply", "-f", "examples/platforms/quarks.yaml")
	s.Equal(s.logs(&s.completes("deploy")[0], "main"), "0 seen by "+errand.Name)
	s.kubectl("delete", "jobs", "--all")
	s.OnlyLeft("errand-certs", "errand-certs-v1", "errand-manifest", "errand-manifest-v1", "errand-manifest-v2")
}

func TestPlatformArgumentsArriveByteForByte(t *testing.T) {
	s := parallel(t)
	s.Create(kube.Script("bytes", "", `wrap=printf [%s] 'a  b' '$$' '$(date)' "\$HOME" --x=$(JOBWIRE_RANK) ''`).With(func(_ *corev1.PodSpec, main *corev1.Container) {
		main.Command, main.Args = []string{"--", "*"}, []string{"line\nbreak"}
	}).Job("bytes", 1))
	s.Equal(s.logs(&s.completes("bytes")[0], "main"), "[a  b][$$][$(date)][$HOME][--x=0][][--][*][line\nbreak]")
}

func TestPlatformToolFromAnImageWithNoShell(t *testing.T) {
	s := parallel(t)
	image := s.loadImage("", `mkdir -p opt/view/bin; cd opt/view/bin; printf '#!/bin/sh\necho "launching $*"' >real; chmod 750 real; ln -s real launch; cd -`)
	s.Create(kube.Script("tool", "true", "tools=view="+image+"=/opt/view", "wrap=launch", "post=stat -c '%a %N' /tools/view/bin/real /tools/view/bin/launch").Job("tool", 1))
	s.Equal(s.logs(&s.completes("tool")[0], "main"), "launching sh -ec true\n750 /tools/view/bin/real\n777 '/tools/view/bin/launch' -> 'real'\n")
}
