//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

// glibc makes an image on which conda-forge's programs run. It has no ssh.
const glibc = busybox + `printf 'root:x:0:0::/tmp:/bin/sh\nuser:x:1000:1000::/tmp:/bin/sh\n' >etc/passwd
cp -L --parents $(dpkg -L libc6 | grep -E '\.so(\.[0-9]+)?$' | grep -v gconv) .`

// runExample applies a framework's example with its image replaced by a set of programs, which a claim brings in.
func (s *space) runExample(example, set string, change func(*corev1.PodSpec, *corev1.Container), settings ...string) {
	s.Helper()
	for _, j := range s.prepareExample(path.Join("frameworks", example), s.bring(set), settings...) {
		change(&j.Spec.Template.Spec, &j.Spec.Template.Spec.Containers[0])
		s.Create(j)
	}
}

// bring returns what makes a pod run a set of programs.
func (s *space) bring(set string) func(*corev1.PodSpec, *corev1.Container) {
	s.Helper()
	image, folder := s.loadImage("", glibc), s.must(servers.Tool(set))
	s.claim("programs", folder)
	return func(spec *corev1.PodSpec, main *corev1.Container) {
		main.Image = image
		main.Env = append(main.Env, corev1.EnvVar{Name: "PATH", Value: folder + "/bin:/bin"}, corev1.EnvVar{Name: "RAY_USAGE_STATS_ENABLED", Value: "0"})
		mountClaim(spec, "programs", folder)
	}
}

// prepareExample creates an example's code, and returns its Jobs.
func (s *space) prepareExample(example string, programs func(*corev1.PodSpec, *corev1.Container), settings ...string) (jobs []*batchv1.Job) {
	s.Helper()
	text, err := os.ReadFile("examples/" + example + ".yaml")
	s.Must(err)
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		var code corev1.ConfigMap
		if yaml.UnmarshalStrict([]byte(document), &code) == nil {
			s.Create(&code)
			continue
		}
		j := &batchv1.Job{}
		s.Must(yaml.UnmarshalStrict([]byte(document), j))
		maps.Copy(j.Spec.Template.Annotations, kube.Script("", "", settings...).Annotations)
		j.Spec.BackoffLimit, jobs = new(int32(0)), append(jobs, j)
		programs(&j.Spec.Template.Spec, &j.Spec.Template.Spec.Containers[0])
	}
	return jobs
}

func mountClaim(spec *corev1.PodSpec, claim, folder string) {
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: claim, VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
	}})
	spec.Containers[0].VolumeMounts = append(spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: claim, MountPath: folder, ReadOnly: true})
}

func asIs(*corev1.PodSpec, *corev1.Container) {}

func TestFrameworks(t *testing.T) {
	leaveTo(t, "test-frameworks")
	t.Parallel()
	for _, example := range []struct{ name, set, jobs, want string }{
		{"pytorch", "pytorch", "pytorch", "sum 6"},
		{"accelerate", "pytorch", "accelerate", "sum 6"},
		{"jax", "jax", "jax", "sum 6"},
		{"ray", "ray", "ray-head ray-worker", "sum 6"},
		{"dask", "dask", "dask-client dask-scheduler dask-worker", "sum 6"},
		{"xgboost", "xgboost", "xgboost", "mean 2.0"},
		{"tensorflow", "tensorflow", "tensorflow-chief tensorflow-worker", "sum 6"},
	} {
		t.Run(example.name, func(t *testing.T) {
			s, jobs := alone(t), strings.Fields(example.jobs)
			s.runExample(example.name, example.set, asIs)
			s.Contains(s.logs(&s.completes(jobs[0])[0], "main"), example.want+" of 3 ranks")
			for _, other := range jobs[1:] {
				s.completes(other)
			}
		})
	}
	t.Run("lightning with several slots", func(t *testing.T) {
		s := alone(t)
		s.runExample("lightning", "pytorch", asIs, "slots=2")
		s.Contains(s.logs(&s.completes("lightning")[1], "main"), "weight 3.0 on rank 2 of 4", "weight 3.0 on rank 3 of 4")
	})
	t.Run("pytorch with several slots", func(t *testing.T) {
		s := alone(t)
		s.runExample("pytorch", "pytorch", asIs, "slots=2")
		s.Contains(s.logs(&s.completes("pytorch")[0], "main"), "sum 21 of 6 ranks")
	})
	t.Run("pytorch with c10d", func(t *testing.T) {
		s := alone(t)
		s.runExample("pytorch", "pytorch", func(_ *corev1.PodSpec, main *corev1.Container) {
			main.Command = []string{"torchrun", "--rdzv-backend=c10d", "--rdzv-endpoint=$(JOBWIRE_LEADER)", "/code/train.py"}
		})
		s.Contains(s.logs(&s.completes("pytorch")[0], "main"), "sum 6 of 3 ranks")
	})
}

func TestFrameworkPyTorchUnderPlainPython(t *testing.T) {
	leaveTo(t, "test-frameworks")
	t.Parallel()
	expectOnRanks := func(s *space, format string) {
		for rank, pod := range s.completes("lightning") {
			s.Contains(s.logs(&pod, "main"), fmt.Sprintf(format, rank))
		}
	}
	t.Run("Lightning", func(t *testing.T) {
		s := alone(t)
		s.runExample("lightning", "pytorch", asIs, "framework=pytorch")
		expectOnRanks(s, "weight 3.0 on rank %d of 2")
	})
	t.Run("Accelerate", func(t *testing.T) {
		s := alone(t)
		// No GPU is here, so it asks which back end Accelerate would take if one were, and then runs on the CPUs.
		s.runExample("lightning", "pytorch", func(_ *corev1.PodSpec, main *corev1.Container) {
			main.Command = []string{"python", "-c", `
import os, torch, accelerate
from unittest import mock
with mock.patch("torch.cuda.is_available", lambda: True):
    kind = accelerate.PartialState._prepare_backend(None)[1].value
a = accelerate.Accelerator()
print(kind, "sum", a.reduce(torch.ones(1), "sum").item(), "on rank", a.process_index)`}
		}, "framework=pytorch")
		expectOnRanks(s, "MULTI_GPU sum 2.0 on rank %d")
	})
}

func TestFrameworkPyTorchOnADeploymentNeverStartsWithWrongNumbers(t *testing.T) {
	leaveToFull(t)
	s := parallel(t)
	d := kube.Script("auto", `echo "$RANK of $WORLD_SIZE, led by ${MASTER_ADDR%%.*}"`+kube.Linger, "framework=pytorch").Deployment("train", 3)
	s.Create(d)
	pods := s.AwaitPods("app=train", 3, kube.In(corev1.PodRunning))
	s.Patch(&pods[1], `{"metadata":{"annotations":{"controller.kubernetes.io/pod-deletion-cost":"-1"}}}`)
	s.Patch(d, `{"spec":{"replicas":2}}`)
	s.Event("FixedRanks", pods[2].Name, "an Indexed Job or a StatefulSet")
	replacement := s.AwaitPods("app=train", 1, func(pod *corev1.Pod) bool { return kube.Rank(pod) == 1 && pod.UID != pods[1].UID })[0]
	s.Equal(s.awaitLog(&replacement, "led by"), "1 of 2, led by "+pods[0].Name+"\n")

	s.kubectl("rollout", "restart", "deployment/train")
	s.diagnoses("train", "another revision", "an Indexed Job or a StatefulSet")
	s.AwaitPods("app=train", 1, func(pod *corev1.Pod) bool { return kube.Rank(pod) < 0 })
}

// runMPI builds the example's program for one MPI, and runs it under the restricted Pod Security level.
func (s *space) runMPI(example, set string, change func(main *corev1.Container), settings ...string) {
	s.Helper()
	s.Label("pod-security.kubernetes.io/enforce", "restricted")
	folder, work := s.must(servers.Tool(set)), s.TempDir()
	s.must(command(nil, "gcc", "examples/frameworks/mpi-allreduce.c", "-o", filepath.Join(work, "allreduce"),
		"-I"+folder+"/include", "-L"+folder+"/lib", "-Wl,-rpath,"+folder+"/lib", "-lmpi"))
	s.claim("work", work)
	s.runExample(example, set, func(spec *corev1.PodSpec, main *corev1.Container) {
		kube.Restricted(spec, main)
		mountClaim(spec, "work", "/work")
		change(main)
	}, settings...)
}

func TestFrameworkMPI(t *testing.T) {
	t.Parallel()
	sets := []string{"openmpi5"}
	if long() {
		sets = append(sets, "openmpi4", "mpich")
	}
	for _, set := range sets {
		t.Run(set, func(t *testing.T) {
			s := alone(t)
			s.runMPI("mpi", set, func(*corev1.Container) {})
			s.Contains(s.logs(&s.completes("mpi-launcher")[0], "main"),
				"sum 6 of 3 ranks on mpi-worker-0 as user 1000", "sum 6 of 3 ranks on mpi-worker-1 as user 1000", "sum 6 of 3 ranks on mpi-worker-2 as user 1000")
			s.completes("mpi-worker")
		})
	}
}

func TestFrameworkMPIRefusesAnotherJob(t *testing.T) {
	leaveToFull(t)
	s := parallel(t)
	s.Create(kube.Script("pool", "", "framework=mpi").With(func(_ *corev1.PodSpec, main *corev1.Container) { main.Command = nil }).StatefulSet("pool", 1))
	s.kubectl("rollout", "status", "statefulset/pool", "--timeout=3m")
	call := "/.jobwire/bin/jobwire-rsh " + s.Pods("app=pool")[0].Status.PodIP + " hostname"
	s.Create(
		kube.Script("pool", call, "framework=mpi", "role=launcher").Job("member", 1),
		kube.Script("other", call, "framework=mpi", "role=launcher", "wait=none").Pod("stranger"),
	)
	s.Equal(s.logs(&s.completes("member")[0], "main"), "pool-0\n")
	s.failsWith("stranger", "main", 255)
	s.Contains(s.kubectl("logs", "stranger"), "is not a member of this job")
}

func TestFrameworkVolcano(t *testing.T) {
	leaveToFull(t)
	s := parallel(t)
	s.kubectl("apply", "-f", "examples/frameworks/volcano.yaml")
	s.Contains(s.logs(&s.completes("volcano-master")[0], "main"), "sum 6 of 3 ranks, for volcano-master-0.volcano\n")
	s.completes("volcano-data-worker")
}

// conda-forge builds DeepSpeed only for GPUs, so a script shows what its launcher is given.
func TestFrameworkDeepSpeedGetsItsFlagsAndHostfile(t *testing.T) {
	s := parallel(t)
	image := s.loadImage("", busybox+`printf '#!/bin/sh\necho "$@"; cat /job/hostfile\n' >bin/deepspeed; chmod +x bin/deepspeed`)
	s.Create(s.prepareExample("frameworks/deepspeed", func(_ *corev1.PodSpec, main *corev1.Container) { main.Image = image }, "slots=4")[0])
	domain := ".deepspeed-peers." + s.ID + ".svc.cluster.local"
	// The wrapper's own line goes to standard error, and so may come anywhere among these.
	logs := regexp.MustCompile("(?m)^jobwire: .*\n").ReplaceAllString(s.logs(&s.completes("deepspeed")[2], "main"), "")
	s.Contains(logs, "--no_ssh --node_rank 2 --master_addr deepspeed-0"+domain+" --master_port 29500 /code/train.py\ndeepspeed-0"+domain+" slots=4\ndeepspeed-1"+domain+" slots=4\n")
}
