//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

// deadlocking has rank 1 take a lock twice, on line 9. It prints until the test opens its gate, so that it does not stall before.
const deadlocking = `import os, threading, time, torch, torch.distributed as dist
def heartbeat():
    while not os.path.exists("/tmp/go"):
        print("running", os.environ["JOBWIRE_ATTEMPT"], flush=True); time.sleep(0.5)
def update_cache(lock=threading.Lock()):
    threading.Thread(target=heartbeat).start()
    with lock:
        if dist.get_rank() == 1:
            lock.acquire()
dist.init_process_group("gloo")
update_cache()
dist.all_reduce(torch.ones(1))
`

func TestADeadlockUnderTorchrunIsNamedLiveAndAfterItsStall(t *testing.T) {
	leaveTo(t, "test-frameworks")
	s := parallel(t)
	s.Label("pod-security.kubernetes.io/enforce", "restricted")
	// The loop is progress while torch is imported, which takes long on a busy node.
	const script = `(until [ -e /tmp/go ]; do echo starting; sleep 0.5; done) & printf %s "$PROGRAM" >/tmp/train.py; exec torchrun /tmp/train.py`
	s.Create(undisturbed(kube.Script("train", script, "framework=pytorch", "max-restarts=0", "stall-timeout=5s").With(s.bring("pytorch")).With(kube.Restricted).
		With(func(_ *corev1.PodSpec, main *corev1.Container) {
			main.Env = append(main.Env, corev1.EnvVar{Name: "PROGRAM", Value: deadlocking})
		}).IndexedJob("train", 2)))
	pods := s.running("train", 0)
	const culprit = "differs: it is in train.py:9 update_cache"
	s.awaitCommand([]string{"stacks", "train"}, "waits in all_reduce, from train.py:12 <module>", "(1, on ", "last output", "Rank 1 (worker-1 on node", culprit)
	s.Contains(s.jobwire("stacks", "train", "--rank=1"), "CPython 3.", "main thread:\n    /tmp/train.py:9 update_cache", "/tmp/train.py:4 heartbeat", "in libraries]")
	s.Contains(s.jobwire("stacks", "train", "-o", "json"), `"differs": true`)
	var document struct{ Jobs [1]status.Job }
	s.Must(json.Unmarshal([]byte(s.jobwire("status", "train", "-o", "json")), &document))
	s.Equal(fmt.Sprint(document.Jobs[0].Members[1].LastOutput.IsZero()), "false")

	s.open(pods...)
	s.Event("FailedForGood", "no member showed progress", "rank 1 (worker-1", culprit)
	s.diagnoses("train", "Failed", culprit)
	s.Equal(string(s.ending("train")), "Failed")
	s.Contains(s.jobwire("stacks", "train"), "Attempt 0 stalled", culprit)
	s.Contains(s.jobwire("stacks", "train", "--attempt=0", "--rank=0"), "waits in all_reduce")
	_, err := s.try("dist/jobwire", "stacks", "train", "--attempt=1")
	s.Contains(fmt.Sprint(err), "that stalled, which are: 0")
}

// debianPython adds Debian's stripped build to an image.
const debianPython = `
cp -L --parents $(ldd /usr/bin/python3 | grep -o '/[^ ]*') . && cp -L /usr/bin/python3 bin && cp -r --parents /usr/lib/python3.*/encodings /usr/lib/python3.*/os.py .`

// Each container has a build of its own. The call keeps the GIL, or gives it up.
func TestEachCPythonIsReadInARestrictedPod(t *testing.T) {
	s := parallel(t)
	s.Label("pod-security.kubernetes.io/enforce", "restricted")
	s.must(servers.Python("debian"))
	image := s.loadImage("", glibc+debianPython)
	builds := []string{"3.10", "3.11", "3.12", "3.13", "3.14"}
	const program = "import ctypes, threading, time\nthreading.Thread(target=lambda: time.sleep(3600)).start()\ntime.sleep(1)\nctypes.PyDLL(None).pause()"
	s.Create(undisturbed(kube.Script("all", "", "max-restarts=0").With(kube.Restricted).With(grace(1)).With(func(spec *corev1.PodSpec, main *corev1.Container) {
		main.Image = image
		main.Command = []string{"env", "PYTHONHOME=/usr", "python3", "-Sc", "import time\n\n\ntime.sleep(3600)"}
		for _, build := range builds {
			python := s.must(servers.Python(build))
			name, folder := strings.ReplaceAll("py"+build, ".", ""), strings.TrimSuffix(python, "/bin/python")
			s.claim(name, folder)
			own := corev1.PodSpec{Containers: []corev1.Container{{Name: name, Image: image, Command: []string{python, "-c", program}, SecurityContext: main.SecurityContext}}}
			mountClaim(&own, name, folder)
			spec.Containers, spec.Volumes = append(spec.Containers, own.Containers...), append(spec.Volumes, own.Volumes...)
		}
	}).Job("all", 1)))
	var want []string
	for _, build := range builds {
		want = append(want, "CPython "+build+"\n  main thread:\n    <string>:4 <module>\n  thread 1:\n    <string>:2 <lambda>\n")
	}
	s.awaitCommand([]string{"stacks", "all", "--rank=0"}, append(want, "    <string>:4 <module>\nRank 0: container py310")...)
}

func BenchmarkStacks(b *testing.B) {
	needs(b, nodeAccess)
	s := alone(b)
	s.Create(undisturbed(kube.Script("train", `exec python -c "import time; time.sleep(3600)"`, "max-restarts=0").With(s.bring("python3.12")).With(grace(1)).IndexedJob("train", 16)))
	const want = "16 ranks (0-15) are in <string>:1 <module>"
	s.awaitCommand([]string{"stacks", "train"}, want)
	for b.Loop() {
		s.Contains(s.jobwire("stacks", "train"), want)
	}
}
