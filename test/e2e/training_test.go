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
    time.sleep(6)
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

// failsEarly leaves a file that is no save, which is restored all the same.
const failsEarly = `
import os, runpy, sys, time
if os.environ["JOBWIRE_ATTEMPT"] == "0":
    with open("/checkpoints/args.json", "w") as arguments:
        arguments.write("{}")
    time.sleep(12)
    sys.exit(1)
runpy.run_path("/code/train.py", run_name="__main__")`

// runFirst has an example's launcher run a script in place of the example's own.
func runFirst(j *batchv1.Job, script string) {
	main := &j.Spec.Template.Spec.Containers[0]
	launcher := map[string][]string{"torchrun": {"torchrun", "--no-python"}}[main.Command[0]]
	main.Command = append(launcher, "python", "-uc", script)
}

func onBothNodes(j *batchv1.Job) {
	j.Spec.Template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule, NodeTaintsPolicy: new(corev1.NodeInclusionPolicyHonor),
		LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"job-name": j.Name}},
	}}
}

func (s *space) weights(job string) string {
	s.Helper()
	s.completes(job)
	found := regexp.MustCompile(`(?m)^weights [\d.]+.*`).FindString(s.logs(&s.AwaitPods("job-name="+job+",batch.kubernetes.io/job-completion-index=0", 1, kube.In(corev1.PodSucceeded))[0], "main"))
	s.Contains(found, "weights")
	return found
}

func TestTrainingEndsWithTheSameWeightsWhateverHappens(t *testing.T) {
	leaveTo(t, "test-training")
	needs(t, twoNodes)
	s := alone(t)
	s.use(servers.S3(s, hostIP(s)))
	programs := s.bring("training")
	calm := map[string]*batchv1.Job{}
	want := map[string]string{}
	var jobs []*batchv1.Job
	for _, name := range []string{"trainer", "sharded", "lightning", "loop"} {
		j := s.prepareExample("training/"+name, programs)[0]
		j.Spec.BackoffLimit, j.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int32(10)), new(int64(15))
		calm[name], jobs = j.DeepCopy(), append(jobs, j)
		calm[name].Name += "-calm"
		runFirst(j, disturbed)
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
		s.Contains(s.jobwire("status", j.Name, "-o", "json"), "attempt 5 resumes from generation")
		s.Log(j.Name, want[j.Name])
	}

	early := calm["trainer"].DeepCopy()
	early.Name = "early"
	runFirst(early, failsEarly)
	s.Create(early)

	larger := calm["sharded"]
	s.kubectl("delete", "job", larger.Name, "--cascade=foreground")
	larger.Spec.Completions, larger.Spec.Parallelism = new(int32(3)), new(int32(3))
	s.Create(larger)
	s.Equal(s.weights(larger.Name), want["sharded"])
	s.Event("Resumed", larger.Name, "with a size of 2")

	s.Equal(s.weights(early.Name), want["trainer"])
	s.hadAttempts(early.Name, 1, "Failed", "Succeeded")
}

// savesOnSIGTERM takes the seconds in its first argument for its last save, and has as many DataLoader workers as its second says.
// Under torchrun, which signals them too, they ignore SIGTERM, as docs/how-to/preemption.md advises.
const savesOnSIGTERM = `
import itertools, os, signal, sys, time, torch
if os.path.exists("/checkpoints/last.pt"):
    print("found", torch.load("/checkpoints/last.pt")[0])
    sys.exit()
class Slow:
    def __reduce__(self):
        time.sleep(int(sys.argv[1]))
        return set, ()
stopping = []
signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
torch.save(["the save before", set()], "/checkpoints/last.pt")
ignore = (lambda _: signal.signal(signal.SIGTERM, signal.SIG_IGN)) if "TORCHELASTIC_RUN_ID" in os.environ else None
for step, _ in enumerate(torch.utils.data.DataLoader(torch.zeros(100000), num_workers=int(sys.argv[2]), worker_init_fn=ignore)):
    time.sleep(0.1)
    if step == 20:
        print("training")
    if stopping:
        torch.save(["the save on SIGTERM", Slow()], "/checkpoints/last.pt")
        sys.exit()`

func TestTrainingKeepsASaveOnSIGTERM(t *testing.T) {
	leaveTo(t, "test-training")
	for name, command := range map[string][]string{
		"torchrun, with workers": {"torchrun", "--no-python", "python", "-uc", savesOnSIGTERM, "3", "2"},
		"torchrun, slowly":       {"torchrun", "--no-python", "python", "-uc", savesOnSIGTERM, "40", "0"},
		"python, with workers":   {"python", "-uc", savesOnSIGTERM, "3", "2"},
	} {
		t.Run(name, func(t *testing.T) {
			s, store := withS3(t)
			s.use(store)
			s.Create(undisturbed(kube.Script("train", "", "framework=pytorch", "shm=64Mi", "checkpoint=s3://results", credentials).
				With(s.bring("training")).With(grace(120)).With(func(_ *corev1.PodSpec, main *corev1.Container) { main.Command = command }).IndexedJob("train", 1)))
			first := s.AwaitPods("job-name=train", 1, kube.In(corev1.PodRunning))[0]
			s.awaitLog(&first, "training")
			s.awaitGeneration("train", 1)
			s.evict(&first)
			s.completes("train")
			s.Contains(s.logs(&s.AwaitPods("job-name=train", 1, kube.In(corev1.PodSucceeded))[0], "main"), "found the save on SIGTERM")
		})
	}
}
