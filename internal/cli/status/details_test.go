package status

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
)

func TestAJobOfTenThousandFitsOneScreen(t *testing.T) {
	now := time.Unix(1e9, 0)
	j := Job{Name: "train", State: Running}
	for rank := range 10_000 {
		m := Member{Role: "worker", Rank: &rank, Pod: fmt.Sprint("p", rank), State: Running, Outputs: map[string]string{"main": fmt.Sprint("s3://b/", rank)}}
		if rank%2500 == 7 {
			m.State, m.Progress = Fetching, &protocol.Progress{Bytes: 1 << 20, Total: 1 << 30, Rate: 1 << 10}
		} else if rank == 9999 {
			m.State, m.WaitingFor = NodeLost, "its node n is NotReady"
		}
		j.Members = append(j.Members, m)
		j.Checkpoints = append(j.Checkpoints, Checkpoint{URL: fmt.Sprint("s3://c/", rank), Generation: 2, Taken: now.Add(time.Duration(-rank) * time.Second)})
	}
	for i := range 7 {
		started := now.Add(time.Duration(i-8) * time.Minute)
		j.Attempts = append(j.Attempts, Attempt{Number: i, State: Failed, Started: started, Ended: started.Add(30 * time.Second), Cause: "worker-1 exited with 1"})
	}
	j.Attempts[6].State, j.Attempts[6].Cause = Running, ""
	expect.Equal(t, Style{Now: now}.Details(j), `Job train: Running

ROLE     MEMBERS   STATE      RANKS                    WHY
worker   1         NodeLost   9999                     p9999: its node n is NotReady
worker   4         Fetching   7,2507,5007,…            together 4.0 MiB of 4.0 GiB, at 4.0 KiB/s
worker   9995      Running    0-6,8-2506,2508-5006,…   -

ATTEMPT   STATE     STARTED   TOOK   TIMELINE                   WHY
2         Failed    6m        30s    ██······················   worker-1 exited with 1
3         Failed    5m        30s    ····██··················   worker-1 exited with 1
4         Failed    4m        30s    ········██··············   worker-1 exited with 1
5         Failed    3m        30s    ············██··········   worker-1 exited with 1
6         Running   2m        2m     ················████████   -
and 2 earlier; -o wide shows all

CHECKPOINT    GENERATION   AGE
s3://c/9999   2            166m
s3://c/9998   2            166m
s3://c/9997   2            166m
and 9997 more; -o wide shows all

POD   OUTPUTS
p0    to be saved to s3://b/0
p1    to be saved to s3://b/1
p2    to be saved to s3://b/2
and 9997 more; -o wide shows all
`)
	coloured := Style{Now: now, Colour: true}.Details(j)
	expect.Equal(t, regexp.MustCompile("\x1b\\[\\d+m").ReplaceAllString(coloured, ""), Style{Now: now}.Details(j))
	expect.Equal(t, strings.Count(coloured, "\x1b[31mFailed\x1b[0m"), 4)
	expect.Equal(t, strings.Count(Style{Wide: true}.Details(j), "\n") > 30_000, true)
}

func TestTheFirstFailure(t *testing.T) {
	failed := func(pod string, code int32, at int64) Member {
		return Member{Pod: pod, Failed: "main", ExitCode: &code, FailedAt: time.Unix(at, 0)}
	}
	pods := Job{Members: []Member{{Pod: "well"}, failed("follower", 76, 1), failed("later", 1, 3), failed("first", 9, 2)}}
	expect.Equal(t, pods.FirstFailure(nil), &Failure{Pod: "first", Container: "main", ExitCode: 9, Why: "pod first: container main exited with 9"})
	expect.Equal(t, Job{}.FirstFailure(nil), nil)
	pods.Attempts = []Attempt{{Number: 0, State: Failed, Pod: "a"}, {Number: 1, State: Failed, Pod: "b"}, {Number: 2, State: Interrupted}}
	expect.Equal(t, pods.FirstFailure(nil).Pod+pods.FirstFailure(new(0)).Pod, "ba")
	expect.Equal(t, pods.FirstFailure(new(2)), nil)
}

func TestAJobThatIsRunAgainUnderAnotherNameForgetsTheOldResult(t *testing.T) {
	ownerOf := func(name, role string, created, finished int64) *owner {
		o := &owner{Workload: &workload.Workload{Ref: workload.Ref{Name: name}, Created: time.Unix(created, 0), Template: &corev1.PodTemplateSpec{}}}
		o.Template.Labels = map[string]string{job.RoleLabel: role}
		if finished > 0 {
			o.Finished = time.Unix(finished, 0)
		}
		return o
	}
	var names []string
	for _, o := range current([]*owner{ownerOf("old", "", 1, 2), ownerOf("launcher", "launcher", 1, 2), ownerOf("new", "Worker", 3, 0)}) {
		names = append(names, o.Name)
	}
	expect.Equal(t, names, []string{"launcher", "new"})
}
