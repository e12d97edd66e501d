//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/cli/historyview"
	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/internal/record/history"
	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

const recorded = "record=s3://results/records"

// offline runs jobwire with no cluster.
func (s *space) offline(args ...string) string {
	s.Helper()
	return s.must(command(append(slices.Clone(s.env), "KUBECONFIG=/absent"), "dist/jobwire", args...))
}

func decoded[T any](s *space, text string) (value T) {
	s.Helper()
	s.Must(json.Unmarshal([]byte(text), &value))
	return value
}

func sortedLines(text string) string { return strings.Join(slices.Sorted(strings.Lines(text)), "") }

// accountOf checks that a history's parts add up to the whole.
func (s *space) accountOf(text string) history.History {
	s.Helper()
	h := decoded[historyview.Document](s, text).Runs[0].History
	sum := 0.0
	for _, seconds := range h.Seconds {
		sum += seconds
	}
	if math.Abs(sum-h.Total) > 0.01 || (len(h.Tracks) == 1 && math.Abs(sum-h.End.Sub(h.Start).Seconds()) > 0.01) {
		s.Errorf("the parts do not add up: %s", text)
	}
	return h
}

func TestTheRecordOutlivesACrashAHangAnEvictionASuspensionAndTheJob(t *testing.T) {
	leaveToFull(t)
	s, store := withS3(t)
	s.use(store)
	const script = `echo $$$$ >/tmp/pid; echo $JOBWIRE_ATTEMPT >/checkpoints/shard-$JOBWIRE_RANK; trap 'echo bye $JOBWIRE_ATTEMPT; exit 1' TERM
		echo running $JOBWIRE_ATTEMPT; i=0; until [ -e /tmp/go ]; do echo step $JOBWIRE_ATTEMPT.$((i += 1)); sleep 0.5; done`
	train := undisturbed(kube.Script("train", script, "max-restarts=2", "stall-timeout=6s", "checkpoint=s3://results/saves", perPod, quickly, recorded, credentials).IndexedJob("train", 2))
	s.Create(train)
	pods := s.running("train", 0)
	s.Equal(fmt.Sprint(len(pods[0].Spec.InitContainers), len(pods[0].Spec.Containers)), "2 1")
	s.awaitGeneration("train", 1)
	s.inPod(&pods[1], "kill -9 $(cat /tmp/pid)")
	s.running("train", 1)
	for i := range pods {
		s.inPod(&pods[i], "kill -STOP $(cat /tmp/pid)")
	}
	s.running("train", 2)
	s.evict(&pods[0])
	s.running("train", 3)
	s.Patch(train, `{"spec":{"suspend":true}}`)
	s.AwaitPods("job-name=train", 0, func(*corev1.Pod) bool { return true })
	url := "s3://results/records/" + s.ID + "/train"
	s.Contains(s.jobwire("logs", "train"), "worker-0 | running 0\n", "worker-0 | bye 2\n", "worker-1 | bye 3\n")
	s.Contains(s.offline("status", url), "Job train: Suspended")
	s.Patch(train, `{"spec":{"suspend":false}}`)
	pods = s.running("train", 4)
	// The tail must not reach back to the attempt's start, where the two streams have no certain order.
	s.awaitCommand([]string{"logs", "train", "--attempt=4"}, "worker-0 | step 4.5\n", "worker-1 | step 4.5\n")
	s.open(pods...)
	s.completes("train")

	commands := [][]string{{"logs"}, {"logs", "--tail=3"}, {"logs", "--failed", "--attempt=0"}, {"stacks", "--attempt=1"}, {"history", "-o", "json"}}
	var live []string
	for _, args := range commands {
		live = append(live, s.jobwire(append(args, "train")...))
	}
	before := decoded[struct{ Jobs []status.Job }](s, s.jobwire("status", "train", "-o", "json")).Jobs[0]
	s.kubectl("delete", "job", "train", "--cascade=foreground")
	for i, args := range commands {
		s.Equal(sortedLines(s.offline(append(args, url)...)), sortedLines(live[i]))
	}
	after := decoded[struct{ Jobs []status.Job }](s, s.offline("status", url, "-o", "json")).Jobs[0]
	gist := func(j status.Job) string {
		text := fmt.Sprint(j.State, j.Workloads, j.Attempts, j.RestartsUsed, j.Checkpoints, j.Record)
		for _, m := range j.Members[len(j.Members)-1:] {
			text += fmt.Sprint(*m.Rank, m.Host, m.Pod, m.Node, m.IP, m.State, *m.ExitCode)
		}
		return text
	}
	s.Equal(gist(after), gist(before))

	for attempt := range 5 {
		lines := s.offline("logs", url, "--rank=1", fmt.Sprint("--attempt=", attempt))
		steps := regexp.MustCompile(`step (.*)`).FindAllStringSubmatch(lines, -1)
		s.Contains(lines, fmt.Sprint("running ", attempt))
		for i, step := range steps {
			s.Equal(step[1], fmt.Sprint(attempt, ".", i+1))
		}
	}
	h := s.accountOf(live[4])
	if h.Seconds[history.Hung] < 6 || h.Seconds[history.Useful] == 0 || h.Seconds[history.Redone] == 0 || len(h.Caveats) > 0 {
		t.Errorf("%v %v", h.Seconds, h.Caveats)
	}
	t.Log(s.offline("history", url))
}

func TestAJobWithNothingButARecordIsReadAfterItIsDeleted(t *testing.T) {
	needs(t, nodeAccess)
	s, folder := parallel(t), t.TempDir()
	s.claim("records", folder)
	s.must(command(nil, "chmod", "0777", folder))
	run := func(script string) {
		s.Create(kube.Script("sweep", script, "record=pvc://records").With(kube.Restricted).IndexedJob("sweep", 2))
	}
	read := func(args ...string) string {
		return s.offline(append(args, "pvc://records/"+s.ID+"/sweep", "--volume", folder)...)
	}

	run(`sleep $JOBWIRE_RANK; printf 'trial \033[2J%s' $JOBWIRE_RANK; [ $JOBWIRE_RANK = 0 ] || { sleep 4; exit 7; }`)
	s.Equal(string(s.ending("sweep")), "Failed")
	s.kubectl("delete", "job", "sweep", "--cascade=foreground")
	s.Contains(read("status"), "Job sweep: Failed: pod sweep-1-", "container main exited with 7")
	s.Equal(read("logs", "--failed"), "worker-1 | trial 1\n")

	run("echo running 0" + kube.Linger)
	s.running("sweep", 0)
	s.kubectl("delete", "job", "sweep", "--cascade=foreground")
	s.Equal(sortedLines(read("logs")), "worker-0 | running 0\nworker-1 | running 0\n")
	s.Contains(read("history"), "Deleted", "Failed", "Goodput")
	s.accountOf(read("history", "-o", "json"))
}

func TestAStoreThatIsAwayOnlyDelaysTheRecord(t *testing.T) {
	leaveToFull(t)
	s, store := withS3(t)
	s.use(store)
	store.Stop()
	s.Create(kube.Script("train", working+"echo kept >/outputs/result", recorded, credentials, "output=secret://result").IndexedJob("train", 1))
	s.Event("RecordTrouble", "the programs go on")
	store.Start()
	s.open(s.Pods("job-name=train")...)
	s.completes("train")
	url := "s3://results/records/" + s.ID
	s.Contains(s.offline("logs", url), "worker-0 | running")
	s.Contains(s.offline("status", url), "Succeeded", "saved 1 file")
}

// BenchmarkRecordOfALostNode has a member print ten lines a second until its node's power fails.
func BenchmarkRecordOfALostNode(b *testing.B) {
	needs(b, nodeAccess)
	s := alone(b)
	s.use(servers.S3(s, hostIP(s)))
	var lost []float64
	for b.Loop() {
		name := fmt.Sprint("job", len(lost))
		s.Create(kube.Script(name, "while :; do date +%s; sleep 0.1; done", recorded, credentials).With(func(spec *corev1.PodSpec, _ *corev1.Container) {
			spec.NodeSelector = map[string]string{corev1.LabelHostname: secondNode}
		}).Job(name, 1))
		tail := []string{"logs", "s3://results/records/" + s.ID + "/" + name, "--tail=1"}
		s.awaitCommand(tail, "worker-0 | ")
		// That comes just before the next upload, or just after.
		time.Sleep(time.Duration(6+len(lost)) * time.Second)
		s.must(command(nil, onenode, "kill", "1"))
		killed := time.Now()
		var last int64
		_, err := fmt.Sscanf(s.offline(tail...), "worker-0 | %d", &last)
		s.Must(err)
		lost = append(lost, killed.Sub(time.Unix(last, 0)).Seconds())
		s.kubectl("delete", "job", name)
		s.must(command(nil, onenode, "join", "1"))
	}
	b.ReportMetric(slices.Max(lost), "s-lost-at-most")
}

func TestAShortJobsRecordGoesToRootsVolumeOrIsReportedAsMissing(t *testing.T) {
	needs(t, nodeAccess)
	s, store := withS3(t)
	s.use(store)
	folder := t.TempDir()
	s.claim("records", folder)
	s.Create(kube.Script("kept", "echo hello", "record=pvc://records").IndexedJob("kept", 1))
	s.Create(kube.Script("lost", "echo hello", "record=s3://absent", credentials).IndexedJob("lost", 1))
	s.completes("kept")
	s.completes("lost")
	s.Contains(s.offline("logs", "pvc://records", "--volume", folder), "worker-0 | hello\n")
	s.Event("RecordTrouble", "s3://absent/")
	s.Contains(s.jobwire("status", "lost"), "lacks this pod's end")
}
