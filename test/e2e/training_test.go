//go:build e2e

package e2e

import (
	"regexp"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

// disturbed runs an example as it is, with a hook on its optimizer. In each of five attempts it rests after a save, and then:
// is killed; is killed by its next save, as that passes a limit on a file's size; or waits for what the test does to it.
const disturbed = `
import os, resource, runpy, signal, time
from torch.optim.optimizer import register_optimizer_step_post_hook
attempt, rank, steps = int(os.environ["JOBWIRE_ATTEMPT"]), int(os.environ["RANK"]), 0
def hook(*_):
    global steps
    steps += 1
    if steps != 15 or attempt > 4:
        return
    time.sleep(8)
    print("running", attempt)
    if attempt == 0 and rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    elif attempt == 1 and rank == 0:
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
    elif attempt > 1:
        signal.pause()
register_optimizer_step_post_hook(hook)
runpy.run_path("/code/train.py", run_name="__main__")`

func onBothNodes(j *batchv1.Job) {
	j.Spec.Template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule, NodeTaintsPolicy: new(corev1.NodeInclusionPolicyHonor),
		LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"job-name": j.Name}},
	}}
}

func (s *space) weights(job string) string {
	s.Helper()
	s.completes(job)
	found := regexp.MustCompile(`weights [\d.]+`).FindString(s.logs(&s.AwaitPods("job-name="+job+",batch.kubernetes.io/job-completion-index=0", 1, kube.In(corev1.PodSucceeded))[0], "main"))
	s.Contains(found, "weights")
	return found
}

func TestTrainingEndsWithTheSameWeightsWhateverHappens(t *testing.T) {
	needsNode(t)
	if !long() {
		t.Skip(`this is for "make test-training"`)
	}
	s := alone(t)
	s.use(servers.S3(s, nodeIP))
	programs := s.bring("training")
	calm := map[string]*batchv1.Job{}
	want := map[string]string{}
	var jobs []*batchv1.Job
	for _, name := range []string{"trainer", "sharded", "lightning", "loop"} {
		j := s.prepareExample("training/"+name, programs, "checkpoint-when=quiet:2s")[0]
		j.Spec.BackoffLimit, j.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int32(10)), new(int64(15))
		calm[name], jobs = j.DeepCopy(), append(jobs, j)
		calm[name].Name += "-calm"
		j.Spec.Template.Spec.Containers[0].Command = []string{"python", "-uc", disturbed}
		onBothNodes(j)
		s.Create(calm[name].DeepCopy())
	}
	for _, j := range jobs {
		want[j.Name] = s.weights(j.Name + "-calm")
		s.Create(j)
	}
	for _, j := range jobs {
		s.evict(&s.running(j.Name, 2)[0])
	}
	for _, j := range jobs {
		s.running(j.Name, 3)
		s.Patch(j, `{"spec":{"suspend":true}}`)
	}
	for _, j := range jobs {
		s.AwaitPods("job-name="+j.Name, 0, func(*corev1.Pod) bool { return true })
		s.Patch(j, `{"spec":{"suspend":false}}`)
	}
	for _, j := range jobs {
		s.running(j.Name, 4)
	}
	s.must(command(nil, onenode, "kill", "1"))
	defer func() { s.must(command(nil, onenode, "join", "1")) }()
	for _, j := range jobs {
		s.Equal(j.Name+" "+s.weights(j.Name), j.Name+" "+want[j.Name])
		s.hadAttempts(j.Name, 2, "Failed", "Failed", "Interrupted", "Interrupted", "Interrupted", "Succeeded")
		s.Contains(s.jobwire("status", j.Name, "-o", "json"), "attempt 5 resumes from generation 5")
		s.Log(j.Name, want[j.Name])
	}

	larger := calm["sharded"]
	s.kubectl("delete", "job", larger.Name, "--cascade=foreground")
	larger.Spec.Completions, larger.Spec.Parallelism = new(int32(3)), new(int32(3))
	s.Create(larger)
	s.Equal(s.weights(larger.Name), want["sharded"])
	s.Event("Resumed", larger.Name, "with a size of 2")
}
