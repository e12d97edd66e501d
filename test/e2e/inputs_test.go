//go:build e2e

package e2e

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

func privateTar(name, content string) []byte {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	_ = w.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(content))})
	_, _ = w.Write([]byte(content))
	w.Close()
	return archive.Bytes()
}

func TestInputsAndOutputsOfAUserThatOnlyTheImageKnows(t *testing.T) {
	s, archive := parallel(t), privateTar("deep/data", "content")
	web := onNode(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(archive) }))
	image := s.loadImage("1234", busybox)
	for name, nonRoot := range map[string]bool{"unsaid": false, "non-root": true} {
		s.Create(kube.Script(name, `umask 077; echo "$(id -u) $(cat /inputs/set/deep/data)" >/outputs/seen`,
			"inputs=set="+web+"/set.tar#sha256="+sum(archive)+"&unpack", "output=secret://"+name).With(func(spec *corev1.PodSpec, main *corev1.Container) {
			main.Image, spec.SecurityContext = image, &corev1.PodSecurityContext{RunAsNonRoot: &nonRoot}
		}).Job(name, 1))
		s.completes(name)
		s.Equal(s.secret(name, "seen"), "1234 content\n")
	}
}

func TestInputsThatAreWrongFailThePod(t *testing.T) {
	s := parallel(t)
	web := onNode(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/denied" {
			w.WriteHeader(http.StatusForbidden)
		}
		_, _ = w.Write(privateTar("../escaped", "x"))
	}))
	s.Create(
		kube.Script("sum", "true", "inputs=data="+web+"/d#sha256="+sum(nil)).With(kube.OnFailure).Pod("sum"),
		kube.Script("escape", "true", "inputs=data="+web+"/d#unpack").Pod("escape"),
		kube.Script("denied", "true", "inputs=data="+web+"/denied?signature=hush").Pod("denied"),
	)
	s.failsWith("sum", "jobwire-setup", 74, `input "data"`, "checksum")
	s.failsWith("escape", "jobwire-setup", 74, `input "data"`, "leads out")
	s.failsWith("denied", "jobwire-setup", 74, `input "data"`, "403")
	s.Event("InputNotFetched", "403")
	if said := s.kubectl("logs", "denied", "-c", "jobwire-setup") + s.kubectl("get", "events") + s.jobwire("status", "denied"); strings.Contains(said, "hush") {
		t.Errorf("the signature is in:\n%s", said)
	}
}

func TestInputsAreRefreshed(t *testing.T) {
	s := parallel(t)
	var version, failures atomic.Int32
	web := onNode(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if version.Load() < 0 {
			failures.Add(1)
			w.WriteHeader(http.StatusNotFound)
		}
		w.Header().Set("ETag", fmt.Sprint(version.Load()))
		fmt.Fprint(w, version.Load())
	}))
	// The loop ends the container if the file is ever missing.
	s.Create(kube.Script("model", "trap 'exit 0' TERM; while cat /inputs/model/weights >/dev/null; do sleep 0.05; done", "inputs=model="+web+"/weights", "inputs-refresh=1s").Deployment("model", 1))
	s.kubectl("rollout", "status", "deployment/model", "--timeout=3m")
	pod := s.Pods("app=model")[0]
	s.awaitOutput(&pod, "cat /inputs/model/weights", "0")
	version.Store(1)
	s.awaitOutput(&pod, "cat /inputs/model/weights", "1")
	version.Store(-1)
	s.Eventually(func() error { return kube.Expect(failures.Load() > 1, "failed refreshes", failures.Load()) })
	s.awaitOutput(&pod, "cat /inputs/model/weights", "1")
	s.Equal(fmt.Sprint(s.Pods("app=model")[0].Status.ContainerStatuses[0].RestartCount), "0")
}

func TestInputsAndAVolumeOfTheUsers(t *testing.T) {
	s := parallel(t)
	web := onNode(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "content") }))
	mounting := func(source corev1.VolumeSource) kube.Template {
		return kube.Script("auto", "cat /inputs/data/f", "inputs=data="+web+"/f").With(func(spec *corev1.PodSpec, main *corev1.Container) {
			spec.Volumes, main.VolumeMounts = []corev1.Volume{{Name: "own", VolumeSource: source}}, []corev1.VolumeMount{{Name: "own", MountPath: "/inputs"}}
		})
	}
	s.Refused(mounting(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "shared"}}).Job("shared", 1), "would hide what is fetched")
	s.Create(mounting(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}).Job("private", 1))
	s.Equal(s.logs(&s.completes("private")[0], "main"), "content\n")
}

func TestInputsFromKeysThatAreNoTree(t *testing.T) {
	s, azure := alone(t), servers.Azure(t, hostIP(t))
	s.use(azure)
	opened := azure.Open(t)
	for key, data := range map[string]string{"m/sub": "", "m/sub/w": "1", "m//x": "2"} {
		s.Must(opened.Put(t.Context(), key, io.NewSectionReader(strings.NewReader(data), 0, int64(len(data))), store.Unconditional))
	}
	s.Equal(s.consumed("reader", "azblob://results/m"), "sub/w: 1\nx: 2\n")
}

func TestInputsFromTheHubNameTheirCommit(t *testing.T) {
	s, hub := parallel(t), servers.StartHub(t, hostIP(t))
	commit := hub.Push(map[string][]byte{"config.json": []byte("{}\n"), "model.safetensors": make([]byte, 25<<20), "model.bin": nil})
	s.Create(kube.Secret("hub", "HF_TOKEN", hub.Token+"\n", "HF_ENDPOINT", hub.URL))
	s.kubectl("apply", "-f", "examples/hub.yaml")
	s.Equal(s.logs(&s.completes("evaluate")[0], "main"), "config.json\nmodel.safetensors\n")
	s.Event("InputPinned", "hf://team/model@main", commit)
}

func TestInputsShowTheirProgress(t *testing.T) {
	s, finish := parallel(t), make(chan struct{})
	web := onNode(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(3<<20))
		_, _ = w.Write(make([]byte, 1<<20))
		_ = http.NewResponseController(w).Flush()
		select {
		case <-finish:
		case <-r.Context().Done():
		}
		_, _ = w.Write(make([]byte, 2<<20))
	}))
	s.Create(kube.Script("slow", "true", "inputs=data="+web+"/f").Job("slow", 1))
	s.Eventually(func() error {
		out, _ := s.try("dist/jobwire", "status", "slow")
		return kube.Expect(strings.Contains(out, "fetching data: 1.0 MiB of 3.0 MiB, at "), "progress", out)
	})
	close(finish)
	s.Contains(s.logs(&s.completes("slow")[0], "jobwire-setup"), "1.0 MiB of 3.0 MiB")
}

func TestAMemberOfAHundredThousandWritesItsOwnHostsFiles(t *testing.T) {
	s := parallel(t)
	j := kube.Script("auto", "echo $JOBWIRE_SIZE $(ls /etc/jobwire) $(wc -l </etc/jobwire/hosts) $(tail -1 /etc/jobwire/worker.host)"+kube.Linger, "roles=worker=100000").With(kube.Restricted).IndexedJob("many", 100_000)
	j.Spec.Parallelism = new(int32(1))
	s.Create(j)
	s.Equal(s.awaitLog(&s.AwaitPods("job-name=many", 1, kube.In(corev1.PodRunning))[0], "peers"), "100000 hosts worker.host 100000 many-99999.many-peers\n")
}
