//go:build e2e

package e2e

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

// ranked returns the pod of each rank, once an attempt of some size runs.
func (s *space) ranked(job string, size int) (pods []corev1.Pod) {
	s.Helper()
	s.Eventually(func() error {
		pods = make([]corev1.Pod, size)
		found := 0
		members := s.statusOf(job).Members
		for _, m := range members {
			if m.AttemptRank != nil && *m.AttemptRank < size && m.State == status.Running && s.Get(m.Pod, &pods[*m.AttemptRank]) == nil {
				found++
			}
		}
		return kube.Expect(found == size, fmt.Sprint(size, " ranks"), members)
	})
	return pods
}

// keepFromNodes keeps the pods with an index from being scheduled, until the pod that it returns is deleted.
func (s *space) keepFromNodes(index int) *corev1.Pod {
	blocker := &corev1.Pod{ObjectMeta: kube.Named("blocker"), Spec: corev1.PodSpec{
		Containers: []corev1.Container{kube.Container("main", "sleep 3600")}, TerminationGracePeriodSeconds: new(int64(1)),
		Affinity: &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
			TopologyKey: corev1.LabelOSStable, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{batchv1.JobCompletionIndexAnnotation: fmt.Sprint(index)}},
		}}}},
	}}
	s.Create(blocker)
	s.kubectl("wait", "--for=condition=Ready", "pod/blocker", "--timeout=3m")
	return blocker
}

func TestAJobSucceedsWithoutItsFirstPod(t *testing.T) {
	s, store := withS3(t)
	s.use(store)
	blocker := s.keepFromNodes(0)
	script := `echo $JOBWIRE_RANK of $JOBWIRE_SIZE $(cat /etc/jobwire/hosts) >/outputs/place`
	s.Create(undisturbed(kube.Script("train", script, "max-restarts=1", "size=2", toS3, credentials).IndexedJob("train", 3)))
	s.Eventually(func() error { _, err := s.try("dist/jobwire", "status", "train"); return err })
	s.jobwire("wait", "train")
	const hosts = " of 2 train-1.train-peers train-2.train-peers\n"
	s.Equal(s.fetched("s3://results/train#succeeded"), "worker-0/main/place: 0"+hosts+"worker-1/main/place: 1"+hosts)
	pods := s.Pods("job-name=train")
	s.Equal(pods[0].Spec.NodeName, "")
	s.Delete(blocker)
	// The scheduler would not look at it again for five minutes.
	binding := &corev1.Binding{ObjectMeta: kube.Named(pods[0].Name), Target: corev1.ObjectReference{Kind: "Node", Name: pods[1].Spec.NodeName}}
	s.Must(s.API.SubResource("binding").Create(s.Context(), &pods[0], binding))
	s.completes("train")
}

func TestThePageOnSpares(t *testing.T) {
	s := parallel(t)
	s.claim("checkpoints", s.TempDir())
	page, err := os.ReadFile("docs/size.md")
	s.Must(err)
	s.follow(string(page))
	s.hadAttempts("count", 0, "Interrupted", "Succeeded")
}

// resized has an example dawdle in each attempt but its last, so that it still has steps to take when the test has done.
const resized = `
import os, runpy, sys, time
from torch.optim.optimizer import register_optimizer_step_post_hook
attempt, steps = int(os.environ["JOBWIRE_ATTEMPT"]), 0
def hook(*_):
    global steps
    steps += 1
    if attempt < int(sys.argv[1]) and steps >= 15:
        print("running", attempt)
        time.sleep(1)
register_optimizer_step_post_hook(hook)
runpy.run_path("/code/train.py", run_name="__main__")`

func dawdleUntil(j *batchv1.Job, attempt int) {
	runFirst(j, resized)
	main := &j.Spec.Template.Spec.Containers[0]
	main.Command = append(main.Command, fmt.Sprint(attempt))
}

func (s *space) lastWeights(job string) float64 {
	s.Helper()
	s.completes(job)
	return s.printedWeights(job)
}

// printedWeights returns what the last attempt has printed, in whichever pod.
func (s *space) printedWeights(job string) float64 {
	s.Helper()
	logs := s.kubectl("logs", "-l", "job-name="+job, "-c", "main", "--tail=-1", "--ignore-errors")
	weights, err := strconv.ParseFloat(strings.TrimPrefix(regexp.MustCompile(`weights [\d.]+`).FindString(logs), "weights "), 64)
	s.Must(err)
	return weights
}

// heldWhile keeps new pods from starting while a shared folder has some file.
func heldWhile(file string) func(*corev1.PodSpec, *corev1.Container) {
	return func(spec *corev1.PodSpec, main *corev1.Container) {
		held := kube.Container("held", "while [ -e /shared/"+file+" ]; do sleep 0.2; done")
		held.VolumeMounts = main.VolumeMounts[len(main.VolumeMounts)-1:]
		spec.InitContainers = append(spec.InitContainers, held)
	}
}

func TestTrainingShrinksAndGrowsAndEndsWithTheSameWeights(t *testing.T) {
	leaveTo(t, "test-training")
	needs(t, twoNodes)
	s, folder := alone(t), t.TempDir()
	s.use(servers.S3(s, hostIP(s)))
	s.claim("checkpoints", t.TempDir())
	calm := s.prepareExample("training/elastic", s.bring("training"))[0]
	calm.Spec.BackoffLimit = new(int32(40))
	onBothNodes(calm)
	s.Create(calm.DeepCopy())
	want := s.lastWeights(calm.Name)

	for name, settings := range map[string][]string{"shared": nil, "per-pod": {perPod, "checkpoint=s3://results", credentials}} {
		j := calm.DeepCopy()
		j.Name = name
		for key, value := range kube.Script("", "", settings...).Annotations {
			j.Spec.Template.Annotations[key] = value
		}
		spec := &j.Spec.Template.Spec
		sharing(folder)(spec, &spec.Containers[0])
		heldWhile(name)(spec, &spec.Containers[0])
		dawdleUntil(j, 2)
		onBothNodes(j)
		s.Create(j)
		pods := s.allRunning(name, 4, 0)
		s.Must(os.WriteFile(filepath.Join(folder, name), nil, 0o644))
		s.evict(&pods[0])
		s.allRunning(name, 3, 1)
		s.awaitStatus(name, "Its size is 3", "only 3 pods are ready")
		s.Must(os.Remove(filepath.Join(folder, name)))

		got := s.lastWeights(name)
		if math.Abs(got-want) > 1e-6 {
			t.Errorf("%s ends with %v, and an undisturbed run with %v", name, got, want)
		}
		s.Log(name, got, want)
		s.hadAttempts(name, 0, "Interrupted", "Interrupted", "Succeeded")
		s.Event("Resized", "attempt 1 has a size of 3")
		s.Event("Resized", "attempt 2 has a size of 4")
		s.Contains(s.logs(&pods[1], "main"), "size of 3", "size of 4")
	}
}

func TestTrainingGoesOnWithASpareWhenItsFirstPodsNodeIsLost(t *testing.T) {
	leaveTo(t, "test-training")
	needs(t, twoNodes)
	s := alone(t)
	s.use(servers.S3(s, hostIP(s)))
	j := s.prepareExample("training/trainer", s.bring("training"))[0]
	j.Spec.BackoffLimit = new(int32(10))
	calm := j.DeepCopy()
	calm.Name = "calm"
	s.Create(calm)
	want := s.lastWeights(calm.Name)

	j.Spec.Completions, j.Spec.Parallelism = new(int32(3)), new(int32(3))
	j.Spec.Template.Annotations["jobwire.io/size"] = "2"
	dawdleUntil(j, 1)
	s.createWithFirstPodAlone(j)
	pods := s.allRunning(j.Name, 2, 0)
	s.Equal(fmt.Sprint(kube.Rank(&pods[0]), " ", pods[0].Spec.NodeName), "0 "+secondNode)
	s.awaitGeneration(j.Name, 1)
	s.must(command(nil, onenode, "kill", "1"))
	defer func() { s.must(command(nil, onenode, "join", "1")) }()
	s.jobwire("wait", j.Name)
	s.Equal(fmt.Sprint(s.printedWeights(j.Name)), fmt.Sprint(want))
	s.hadAttempts(j.Name, 0, "Interrupted", "Succeeded")
}

// createWithFirstPodAlone puts a Job's first pod on the second node, its others on the first, and no replacement anywhere.
func (s *space) createWithFirstPodAlone(j *batchv1.Job) {
	j.Spec.Template.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.test/placement"}}
	s.Create(j)
	isOnlyOurs := func(pod *corev1.Pod) bool { return len(pod.Spec.SchedulingGates) == 1 }
	place := func(pod *corev1.Pod, node string) {
		s.Patch(pod, `{"spec":{"schedulingGates":null,"nodeSelector":{"`+corev1.LabelHostname+`":"`+node+`"}}}`)
	}
	pods := s.AwaitPods("job-name="+j.Name, 3, isOnlyOurs)
	place(&pods[0], secondNode)
	place(&pods[1], firstNode)
	s.ranked(j.Name, 2)
	place(&pods[2], firstNode)
	s.awaitStatus(j.Name, "Spares: 1")
}
