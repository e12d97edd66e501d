//go:build e2e

package e2e

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	certutil "k8s.io/client-go/util/cert"

	"jobwire.io/jobwire/test/kube"
)

func TestKubectlShowsAFailedRunAsAFailure(t *testing.T) {
	s := parallel(t)
	j := retried(kube.Script("bad", "exit 42", "output=secret://out").Job("bad", 1))
	j.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
		Action: "FailJob", OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{ContainerName: new("main"), Operator: "In", Values: []int32{42}},
	}}}
	s.Create(j)
	s.Equal(string(s.ending("bad")), "Failed")
	s.Equal(strings.Join(strings.Fields(s.kubectl("get", "pods", "--no-headers"))[1:4], " "), "0/3 Error 0")
	s.Equal(fmt.Sprint(len(s.Pods("job-name=bad"))), "1")
	s.diagnoses("bad", "Failed", "container main exited with 42")
}

func TestPodsThatRunWithoutTheLabelRunWithIt(t *testing.T) {
	s := parallel(t)
	own := func(name string, source corev1.VolumeSource, mounts ...corev1.VolumeMount) *batchv1.Job {
		return kube.Script("auto", "true").With(func(spec *corev1.PodSpec, main *corev1.Container) {
			spec.Volumes, main.VolumeMounts = []corev1.Volume{{Name: "v", VolumeSource: source}}, mounts
		}).Job(name, 1)
	}
	long := kube.Script("auto", "hostname").With(func(spec *corev1.PodSpec, _ *corev1.Container) { spec.SetHostnameAsFQDN = new(true) })
	s.Create(
		long.IndexedJob("short", 1),
		own("unmounted", corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "absent"}}),
		own("below", corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{{Path: "f", FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}}}},
			corev1.VolumeMount{Name: "v", MountPath: "/etc/jobwire/f", SubPath: "f"}),
	)
	s.Equal(s.logs(&s.completes("short")[0], "main"), "short-0.short-peers."+s.ID+".svc.cluster.local\n")
	s.completes("unmounted")
	s.completes("below")
}

func TestBarrierNamesAServiceThatPublishesOnlyReadyPods(t *testing.T) {
	s := parallel(t)
	service := &corev1.Service{ObjectMeta: kube.Named("own"), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: map[string]string{"app": "db"}}}
	set := kube.Script("db", kube.Linger, "wait=peers").StatefulSet("db", 2)
	set.Spec.ServiceName = "own"
	s.Create(service, set)
	s.diagnoses("db", "Stuck", "publishNotReadyAddresses")
	s.Patch(service, `{"spec":{"publishNotReadyAddresses":true}}`)
	s.AwaitPods("app=db", 2, kube.In(corev1.PodRunning))
}

func TestBarrierWaitsForAMemberWhoseImageCannotBePulled(t *testing.T) {
	leaveToFull(t)
	s := parallel(t)
	member := func(role string) kube.Template {
		return kube.Script("j", "echo started", "role="+role, "roles=good=1,bad=1", "wait=peers", "wait-timeout=25s")
	}
	s.Create(member("good").Pod("good"), member("bad").With(func(_ *corev1.PodSpec, main *corev1.Container) {
		main.Image, main.ImagePullPolicy = "example.test/absent:1", corev1.PullNever
	}).Pod("bad"))
	s.diagnoses("j", "pod bad", "cannot pull the image")
	s.failsWith("good", "jobwire-wait", 75, "bad cannot pull its image")
}

func TestInputsGoThroughThePodsProxy(t *testing.T) {
	s := parallel(t)
	chain, key, err := certutil.GenerateSelfSignedCertKey("data.example.test", nil, nil)
	s.Must(err)
	certificate, err := tls.X509KeyPair(chain, key)
	s.Must(err)
	// The proxy is itself the far end of the tunnel.
	proxy := onNode(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		connection, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprint(connection, "HTTP/1.1 200 OK\r\n\r\n")
		secure := tls.Server(connection, &tls.Config{Certificates: []tls.Certificate{certificate}})
		defer secure.Close()
		if _, err := http.ReadRequest(bufio.NewReader(secure)); err == nil {
			fmt.Fprint(secure, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n", r.Method, " ", r.Host)
		}
	}))
	reader := kube.Script("auto", "cat /inputs/d/f", "inputs=d=https://data.example.test/f", credentials)
	s.Create(
		kube.Secret("store", "ca.crt", string(chain)), &corev1.ConfigMap{ObjectMeta: kube.Named("proxy"), Data: map[string]string{"https_proxy": proxy}},
		reader.With(func(_ *corev1.PodSpec, main *corev1.Container) {
			main.Env = []corev1.EnvVar{{Name: "HTTPS_PROXY", Value: proxy}}
		}).Job("env", 1),
		reader.With(func(_ *corev1.PodSpec, main *corev1.Container) {
			main.EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "proxy"}}}}
		}).Job("env-from", 1),
	)
	for _, name := range []string{"env", "env-from"} {
		s.Equal(s.logs(&s.completes(name)[0], "main"), "CONNECT data.example.test:443")
	}
}

func TestFrameworkVolcanoHasItsVariablesAsFilesToo(t *testing.T) {
	s := parallel(t)
	s.Create(kube.Script("v", "cd /etc/volcano; cat VC_DATA_SET_NUM VC_DATA_SET_HOSTS", "framework=volcano", "role=data-set").IndexedJob("v", 2))
	s.Equal(s.logs(&s.completes("v")[0], "main"), "2v-0.v,v-1.v")
}
