//go:build e2e

package e2e

import (
	"fmt"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

func (s *space) awaitLogs(job string, members int, text string) []corev1.Pod {
	s.Helper()
	pods := s.AwaitPods("job-name="+job, members, kube.In(corev1.PodRunning))
	for _, pod := range pods {
		s.awaitLog(&pod, text)
	}
	return pods
}

func TestTheHowToOfExperiments(t *testing.T) {
	leaveToFull(t)
	s, store := withS3(t)
	s.use(store)
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(expect.Must(os.ReadFile("docs/how-to/experiments.md"))), -1)
	shell := s.shell()
	next := func() string {
		t.Helper()
		block := blocks[0][1]
		blocks = blocks[1:]
		return shell("export PATH=$PWD/dist:$PATH\n" + block)
	}
	next()
	s.awaitGeneration("base", 3)
	s.Contains(next(), "generation 2 is pinned as warm")
	step := strings.TrimSpace(strings.TrimPrefix(s.kept("base", "--pin=warm"), "DONE: step: "))
	s.Contains(next(), "evaluating step "+step+"\n")

	s.Contains(next(), "a copy of generation 2", "is pinned as before-rollback")
	pods := s.awaitLogs("base", 2, "of 2 starts at step "+step+" ")
	s.hadAttempts("base", 0, "Interrupted the checkpoint was rolled back", "Running")
	s.Contains(s.logs(&pods[1], "main"), " in run 20", pods[0].Annotations[protocol.RunAnnotation])

	next()
	s.awaitLogs("branch", 3, "of 3 starts at step "+step+" ")
	next()
	s.awaitLogs("base", 3, "with a size of 2")
	s.Contains(next(), "the pin warm has been deleted", "experiments/base\n", "experiments/branch\n", "before-rollback")
	s.Equal(fmt.Sprint(len(blocks)), "0")
}

func TestCheckpointsOfOneMemberOfASweepAreRolledBack(t *testing.T) {
	s, store := withS3(t)
	s.use(store)
	s.Create(kube.Script("sweep", `cd /checkpoints; [ $JOBWIRE_RESUMED = false ] || { echo found $(cat state); exit 0; }
		echo good >state; touch DONE; `+working+`rm /tmp/go; echo nan >state; touch DONE; `+working,
		"checkpoint=s3://results/{job}/{rank}", "checkpoint-when=marker:DONE", credentials).With(kube.Restricted).IndexedJob("sweep", 2))
	s.awaitGeneration("sweep", 1)
	pods := s.Pods("job-name=sweep")
	s.open(pods...)
	s.awaitGeneration("sweep", 2)
	s.jobwire("checkpoint", "rollback", "sweep", "--rank=1", "--generation=1")
	s.open(pods[0])
	s.Contains(s.logs(&s.completes("sweep")[1], "main"), "found good\n")
	s.Equal(s.kept("sweep"), "0/DONE: 0/state: nan\n1/DONE: 1/state: good\n")
}

func TestCheckpointsThatCannotBeLoadedAreSuspectedAndAMissingSourceFails(t *testing.T) {
	leaveToFull(t)
	s, store := withS3(t)
	s.use(store)
	s.Create(kube.Script("train", `cd /checkpoints; [ $JOBWIRE_RESUMED = false ] || { echo found $(cat state); grep -q good state; exit; }
		echo good >state; touch DONE; `+working+`rm /tmp/go; echo nan >state; touch DONE; `+working+`exit 1`,
		"checkpoint=s3://results", "checkpoint-when=marker:DONE", "max-restarts=2", credentials).IndexedJob("train", 1))
	for generation := 1; generation <= 2; generation++ {
		s.awaitGeneration("train", generation)
		s.open(s.Pods("job-name=train")...)
	}
	s.Equal(string(s.ending("train")), "Failed")
	s.hadAttempts("train", 2, "Failed", "Failed", "Failed")
	s.Contains(s.jobwire("status", "train"), "may be at fault", "checkpoint rollback train --generation 1")
	s.jobwire("checkpoint", "rollback", "train", "--generation", "1")
	s.Equal(s.kept("train"), "DONE: state: good\n")

	s.Create(kube.Script("fork", "true", "checkpoint=s3://results", "checkpoint-from=s3://results/"+s.ID+"/train#pin=warm", credentials).IndexedJob("fork", 1))
	s.Equal(string(s.ending("fork")), "Failed")
	s.endedWith(&s.Pods("job-name=fork")[0], "main", protocol.ExitNotSaved, "there is no pin warm; there are: before-rollback")
}

// diverges runs an example that in its first attempt waits after three epochs, and then ruins its weights and saves those.
const diverges = `
import os, runpy, signal, time, torch
from torch.optim.optimizer import register_optimizer_step_post_hook
steps = 0
def hook(optimizer, *_):
    global steps
    steps += 1
    if steps == 35:
        print("good", flush=True)
        while not os.path.exists("/tmp/go"):
            time.sleep(0.1)
        optimizer.param_groups[0]["params"][0].data.mul_(float("nan"))
    elif steps == 65:
        signal.pause()
if os.environ["JOBWIRE_ATTEMPT"] == "0":
    register_optimizer_step_post_hook(hook)
runpy.run_path("/code/train.py", run_name="__main__")`

// restsAtFirst begins to train only in a later attempt.
const restsAtFirst = `
import os, runpy, signal
if os.environ["JOBWIRE_ATTEMPT"] == "0":
    print("resting")
    signal.pause()
runpy.run_path("/code/train.py", run_name="__main__")`

func TestTrainingIsRolledBackAndForked(t *testing.T) {
	leaveTo(t, "test-training")
	s := alone(t)
	server := servers.S3(s, hostIP(s))
	s.use(server)
	train := s.prepareExample("training/sharded", s.bring("training"))[0]
	source := "checkpoints/" + s.ID + "/" + train.Name
	resumed, fork := train.DeepCopy(), train.DeepCopy()
	runFirst(train, diverges)
	s.Create(train)
	pods := s.awaitLogs(train.Name, 2, "good")
	s.awaitGeneration(train.Name, 1)
	good, err := strconv.Atoi(regexp.MustCompile(`generation (\d+)`).FindStringSubmatch(s.jobwire("checkpoint", "pin", train.Name, "good"))[1])
	s.Must(err)
	s.open(pods...)
	s.Eventually(func() error {
		newest := s.kept(train.Name)
		return kube.Expect(strings.Contains(newest, "\xc0\x7f"), "a generation with NaN", len(newest))
	})
	s.jobwire("checkpoint", "rollback", train.Name, "--generation", strconv.Itoa(good))
	rolledBack := s.weights(train.Name)
	s.hadAttempts(train.Name, 0, "Interrupted the checkpoint was rolled back", "Succeeded")

	resumed.Name, fork.Name = "resumed", "fork"
	resumed.Spec.Template.Annotations["jobwire.io/checkpoint-from"] = "s3://results/" + source + "#pin=good"
	fork.Spec.Template.Annotations = resumed.Spec.Template.Annotations
	s.Create(resumed)
	s.Equal(rolledBack, s.weights(resumed.Name))

	fork.Spec.Completions, fork.Spec.Parallelism = new(int32(3)), new(int32(3))
	runFirst(fork, restsAtFirst)
	s.Create(fork)
	pods = s.awaitLogs(fork.Name, 3, "resting")
	bucket := store.WithRetry(server.Open(t), 0)
	for _, object := range expect.Must(bucket.List(t.Context(), source+"/")) {
		s.Must(bucket.Delete(t.Context(), object.Key, store.Unconditional))
	}
	s.evict(&pods[0])
	forked := s.weights(fork.Name)
	s.Event("Resumed", "attempt 1 resumes from generation 1, a copy of", "#pin=good")
	// A mean over three members is rounded otherwise than one over two.
	number := func(weights string) float64 { return expect.Must(strconv.ParseFloat(strings.Fields(weights)[1], 64)) }
	if math.Abs(number(forked)/number(rolledBack)-1) > 1e-5 {
		t.Errorf("the fork has %s, and its source %s", forked, rolledBack)
	}
	s.Log(rolledBack, "and at a size of 3", forked)
}
