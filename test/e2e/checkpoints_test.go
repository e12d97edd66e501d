//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

const quickly, perPod = "checkpoint-when=quiet:1s", "checkpoint-volume=per-pod"

// awaitGeneration waits for "jobwire status" to show this generation or a later one, of each of a job's checkpoints.
func (s *space) awaitGeneration(job string, number int) {
	s.Helper()
	s.Eventually(func() error {
		var document struct{ Jobs [1]status.Job }
		out, _ := s.try("dist/jobwire", "status", job, "-o", "json")
		err, shown := json.Unmarshal([]byte(out), &document), document.Jobs[0].Checkpoints
		behind := slices.ContainsFunc(shown, func(c status.Checkpoint) bool { return c.Generation < number })
		return kube.Expect(err == nil && len(shown) > 0 && !behind, fmt.Sprint("generation ", number), shown)
	})
}

func (s *space) kept(from string, flags ...string) string {
	s.Helper()
	folder := s.TempDir()
	s.jobwire(append([]string{"checkpoint", "get", from, folder}, flags...)...)
	return filesIn(folder)
}

// Rank 1 saves once in peace, and once more when rank 0 is evicted. The program's user is known only to its image.
func TestCheckpointsOutliveAnEvictionInEachStore(t *testing.T) {
	t.Parallel()
	for scheme, start := range map[string]func(testing.TB, string) *servers.Store{"s3": servers.S3, "gs": servers.GCS, "azblob": servers.Azure} {
		t.Run(scheme, func(t *testing.T) {
			leaveOtherCloudsToFull(t, scheme)
			s := parallel(t)
			s.use(start(t, hostIP(t)))
			image := s.loadImage("1234", busybox)
			s.Create(undisturbed(kube.Script("train", `cd /checkpoints; umask 077
				save() { [ $JOBWIRE_RANK = 0 ] || echo $1 >>shard; }
				echo resumed $JOBWIRE_RESUMED with $(cat shard); save start; trap 'save stop; exit 0' TERM; `+working+`save end`,
				"checkpoint="+scheme+"://results/kept?keep=2", perPod, quickly, credentials).With(func(_ *corev1.PodSpec, main *corev1.Container) { main.Image = image }).IndexedJob("train", 2)))
			pods := s.running("train", 0)
			s.awaitGeneration("train", 1)
			s.evict(&pods[0])
			pods = s.running("train", 1)
			s.awaitGeneration("train", 3)
			s.open(pods...)
			s.completes("train")
			s.Contains(s.logs(&pods[1], "main"), "resumed false with\n", "resumed true with start stop\n")
			s.Contains(s.logs(&pods[0], "main"), "resumed true with start stop\n")
			s.Event("Resumed", "attempt 1 resumes from generation 2")

			url := scheme + "://results/kept/" + s.ID + "/train"
			s.Contains(s.jobwire("checkpoint", "list", "train"), url+"\nGENERATION", "\n4 ", "proven")
			s.Equal(s.kept("train"), "shard: start\nstop\nstart\nend\n")
			s.Equal(s.kept(url, "--generation=3"), "shard: start\nstop\nstart\n")
			s.Create(kube.Script("serve", "tail -1 /inputs/model/shard", "inputs=model="+url, credentials).With(kube.Restricted).Job("serve", 1))
			s.Equal(s.logs(&s.completes("serve")[0], "main"), "end\n")
		})
	}
}

func TestCheckpointsOfASweepAreEachMembersOwn(t *testing.T) {
	leaveToFull(t)
	s, store := withS3(t)
	s.use(store)
	s.Create(retried(kube.Script("sweep", `[ $JOBWIRE_RESUMED = true ] || { echo trial $JOBWIRE_RANK >/checkpoints/state; touch /checkpoints/DONE; `+working+`exit 1; }
		cat /checkpoints/state`, "checkpoint=s3://results/{job}/{rank}", "checkpoint-when=marker:DONE", credentials).With(kube.Restricted).With(kube.OnFailure).IndexedJob("sweep", 2)))
	s.awaitGeneration("sweep", 1)
	pods := s.Pods("job-name=sweep")
	s.open(pods[0])
	s.awaitLog(&pods[0], "trial 0")
	s.Delete(&pods[1])
	s.Contains(s.logs(&s.completes("sweep")[1], "main"), "jobwire: attempt 0 resumes from generation 1", "trial 1\n")
	s.Equal(s.kept("sweep"), "0/DONE: 0/state: trial 0\n1/DONE: 1/state: trial 1\n")
}

func TestCheckpointsWaitForAStoreThatIsAway(t *testing.T) {
	leaveToFull(t)
	s, store := withS3(t)
	s.use(store)
	s.Create(kube.Script("train", `cd /checkpoints; echo found $(cat *); [ $JOBWIRE_RESUMED = false ] || exit 0
		`+working+`rm /tmp/go; echo whole >first-$JOBWIRE_RANK; until [ -e /tmp/go ]; do sleep 0.2; done; echo ha >first-1; exit 1`,
		"checkpoint=s3://results", perPod, quickly, "max-restarts=1", credentials).IndexedJob("train", 2))
	pods := s.running("train", 0)
	store.Stop()
	away := time.Now()
	s.open(pods...)
	s.Event("CheckpointTrouble", "cannot be saved", "connection refused")
	s.open(pods[1])
	s.diagnoses("train", "Stuck", "the attempt waits", "connection refused")
	if long() {
		time.Sleep(time.Minute - time.Since(away))
	}
	store.Start()
	s.Contains(s.logs(&s.completes("train")[0], "main"), "found whole whole\n")
}

func TestCheckpointsOfASuspendedJobKeepTheirURL(t *testing.T) {
	leaveToFull(t)
	s, store := withS3(t)
	s.use(store)
	member := func(name string, more ...string) *batchv1.Job {
		script := `echo found $(cat /checkpoints/weights); echo $JOBWIRE_JOB >/checkpoints/weights; ` + working
		return retried(kube.Script(name, script, append(more, "checkpoint=s3://results/shared/{rank}", quickly, credentials)...).With(grace(5)).IndexedJob(name, 1))
	}
	owner := member("a")
	s.Create(owner)
	s.awaitGeneration("a", 1)
	s.Patch(owner, `{"spec":{"suspend":true}}`)
	s.AwaitPods("job-name=a", 0, func(*corev1.Pod) bool { return true })
	s.Contains(s.jobwire("checkpoint", "list", "a"), "s3://results/shared/0\nGENERATION")

	s.Create(member("b"))
	s.diagnoses("b", "the attempt waits", s.ID+"/a")
	s.Patch(owner, `{"spec":{"suspend":false}}`)
	resumed := s.AwaitPods("job-name=a", 1, kube.In(corev1.PodRunning))[0]
	s.awaitLog(&resumed, "found a\n")
	s.open(resumed)
	s.completes("a")

	s.Eventually(func() error {
		log, _ := s.try("kubectl", "logs", "--selector=job-name=b", "--container=main")
		return kube.Expect(strings.Contains(log, "set jobwire.io/checkpoint-from to s3://results/shared/0"), "a refusal", log)
	})
	s.kubectl("delete", "job", "b", "--cascade=foreground")

	s.Create(member("heir", "checkpoint-from=s3://results/shared/0"))
	heir := s.AwaitPods("job-name=heir", 1, kube.In(corev1.PodRunning))[0]
	s.awaitLog(&heir, "found a\n")
	s.Event("CheckpointTrouble", "this job began from")
	s.open(heir)
	s.completes("heir")
}

// The program starts as root, and its files are another user's, as after gosu.
func TestCheckpointsComeBackWithTheirOwners(t *testing.T) {
	s, store := withS3(t)
	s.use(store)
	s.Create(undisturbed(kube.Script("train", `cd /checkpoints; echo attempt $JOBWIRE_ATTEMPT found $(stat -c %u:%g run run/model) $(cat run/model)
		[ $JOBWIRE_ATTEMPT = 0 ] || { `+working+`exit 0; }
		mkdir run; echo weights >run/model; chown -R 1000:1000 run; chmod 700 run; `+working+`rm /tmp/go; exit 1`,
		"checkpoint=s3://results", quickly, "max-restarts=1", credentials).IndexedJob("train", 1)))
	s.awaitGeneration("train", 1)
	first := s.Pods("job-name=train")[0]
	s.open(first)
	s.awaitLog(&first, "attempt 1 found 1000:1000 1000:1000 weights")
	s.evict(&first)
	s.Eventually(func() error {
		pods := s.Pods("job-name=train")
		return kube.Expect(len(pods) == 1 && pods[0].UID != first.UID, "a new pod", len(pods))
	})
	second := s.AwaitPods("job-name=train", 1, kube.In(corev1.PodRunning))[0]
	s.awaitLog(&second, " found 1000:1000 1000:1000 weights")
	s.open(second)
	s.completes("train")
}

// The program saves twice a second and keeps a log open. It is killed between the two files of a save.
func TestCheckpointsOfAProgramThatIsNeverQuiet(t *testing.T) {
	leaveToFull(t)
	s, store := withS3(t)
	s.use(store)
	s.Create(kube.Script("train", `cd /checkpoints; [ $JOBWIRE_ATTEMPT = 0 ] || { echo found $(cat model-* optimizer-*); exit 0; }
		exec 3>>train-$JOBWIRE_RANK.log
		for step in 11 12 13 14 15 16; do
			sleep 0.5; echo step $step >&3; echo $step >model-$JOBWIRE_RANK
			[ $step != 16 ] || kill -9 $$$$
			echo $step >optimizer-$JOBWIRE_RANK
		done`, "checkpoint=s3://results", "max-restarts=1", credentials).IndexedJob("train", 1))
	s.Contains(s.logs(&s.completes("train")[0], "main"), "found 15 15\n", "set aside")
	s.Contains(s.jobwire("checkpoint", "list", "train"), "EVIDENCE", " cycle\n")
}

func TestCheckpointsWithAMisspeltMarkerAreKeptAsUnverified(t *testing.T) {
	leaveToFull(t)
	s, store := withS3(t)
	s.use(store)
	s.Create(kube.Script("train", `echo weights >/checkpoints/model; touch /checkpoints/done; `+working+`exit 1`,
		"checkpoint=s3://results", "checkpoint-when=marker:DONE", credentials).IndexedJob("train", 1))
	s.Event("CheckpointTrouble", "may have to be marker:done")
	s.open(s.Pods("job-name=train")...)
	s.Equal(string(s.ending("train")), "Failed")

	url := "s3://results/" + s.ID + "/train"
	name := regexp.MustCompile(`\S+-attempt-0-rank-0`).FindString(s.jobwire("checkpoint", "list", url))
	s.Equal(s.kept(url, "--unverified", name), "done: model: weights\n")
}
