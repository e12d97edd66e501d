package status

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/observe"
	"jobwire.io/jobwire/internal/plan"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
)

// scene is a job whose every program's true state is known, and all that the cluster shows of that.
type scene struct {
	*rand.Rand
	t           *testing.T
	annotations string
	restarts    bool
	job         *facts.Job
	owner       *workload.Workload
	evidence    evidence
	// runs has the ranks whose programs run. story says how the scene was made.
	runs  map[int]bool
	story []string
}

func pick[T any](s *scene, choices ...T) T {
	choice := choices[s.IntN(len(choices))]
	s.story = append(s.story, fmt.Sprint(choice))
	return choice
}

// podStates are those in which a pod's program cannot run, whatever the others do.
var podStates = map[string]string{
	"held":          `metadata: {annotations: {status.@rank: ""}}, spec: {nodeName: ""}, status: {phase: Pending}`,
	"unscheduled":   `spec: {nodeName: ""}, status: {phase: Pending}`,
	"unschedulable": `spec: {nodeName: ""}, status: {phase: Pending, conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]}`,
	"starting":      `status: {phase: Pending}`,
	"unpulled":      `status: {phase: Pending, containerStatuses: [{name: main, state: {waiting: {reason: ErrImagePull}}}]}`,
	"setting up":    `status: {phase: Pending, initContainerStatuses: [{name: jobwire-setup, RUNNING}]}`,
	"creating":      `status: {containerStatuses: [{name: main, state: {waiting: {reason: ContainerCreating}}}]}`,
	"backing off":   `spec: {restartPolicy: OnFailure}, status: {containerStatuses: [{name: main, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 1}}}]}`,
	"just exited":   `status: {containerStatuses: [{name: main, state: {terminated: {exitCode: 0}}}]}`,
	"just crashed":  `status: {containerStatuses: [{name: main, state: {terminated: {exitCode: 3}}}]}`,
	"failed":        `status: {phase: Failed, containerStatuses: [{name: main, state: {terminated: {exitCode: 3}}}]}`,
	"rejected":      `status: {phase: Failed}`,
	"terminating":   `metadata: {deletionTimestamp: NEW}, status: {containerStatuses: [{name: main, RUNNING}]}`,
	"node lost":     `spec: {nodeName: lost}, status: {containerStatuses: [{name: main, RUNNING}]}`,
}

const up = `status: {podIP: ip, conditions: [READY], containerStatuses: [{name: main, RUNNING}]}`

func newScene(t *testing.T, seed uint64) *scene {
	s := &scene{Rand: rand.New(rand.NewPCG(seed, 0)), t: t, runs: map[int]bool{}}
	s.annotations = pick(s, `@slots: "1"`, `@wait: peers`, `@output: "s3://b"`, `@checkpoint: "s3://b/{job}/{rank}"`,
		`@max-restarts: "3"`, `@max-restarts: "3", @wait: peers`, `@max-restarts: "3", @checkpoint: "s3://b"`)
	size := pick(s, 1, 2, 3)
	s.owner = &workload.Workload{Ref: workload.Ref{Kind: "Job", Name: "j", UID: "w"}, Template: &corev1.PodTemplateSpec{}, Size: size, Parallelism: size, Indexed: true, Batch: true}
	s.job = &facts.Job{ID: "j", Now: now, Workloads: map[types.UID]*workload.Workload{"w": s.owner}, State: facts.State{Roles: []facts.RoleState{{Name: "worker", Workload: s.owner.Ref}}}}
	s.job.Attempts = protocol.Attempts{Workloads: []string{"w"}, AttemptsReport: protocol.AttemptsReport{Epoch: "e"}}
	s.evidence = evidence{lastLines: map[types.UID]string{}, nodes: map[string]*corev1.Node{
		"n1": {}, "lost": {Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady}}}},
	}}

	var present, absent []int
	for rank := range size {
		names := slices.Sorted(maps.Keys(podStates))
		switch state := pick(s, append(slices.Repeat([]string{"up"}, 2*len(names)), append(names, "no pod")...)...); state {
		case "up":
			s.addPod(rank, up)
			present = append(present, rank)
		case "no pod":
			absent = append(absent, rank)
		default:
			s.addPod(rank, podStates[state])
			absent = append(absent, rank)
		}
	}
	if s.restarts {
		s.playGroup(present, absent)
	} else {
		s.playAlone(present)
	}
	return s
}

func (s *scene) addPod(rank int, state string) {
	pod := wired(s.t, s.annotations, fmt.Sprint("hostname: j-", rank), state)
	pod.Name, pod.UID = fmt.Sprint("p", rank), types.UID(fmt.Sprint(rank))
	if pod.Told {
		pod.Annotations[protocol.RankAnnotation], pod.Annotations[protocol.IndexAnnotation] = fmt.Sprint(rank), fmt.Sprint(rank)
	}
	if pod.Settings.Wait != nil && pod.Status.Phase == corev1.PodRunning {
		pod.Annotations[protocol.SignalAnnotation] = protocol.Encode(protocol.Signal{
			Start: &protocol.Start{At: now.Add(-time.Hour).Unix()}, Group: &protocol.Group{Epoch: "e"}, Joining: &protocol.Joining{Epoch: "e"},
		})
	}
	s.restarts = pod.Settings.Restarts != nil
	s.job.Pods = append(s.job.Pods, facts.NewPod(pod.Pod, pod.Settings, "w"))
}

func (s *scene) pod(rank int) *facts.Pod {
	return s.job.Pods[slices.IndexFunc(s.job.Pods, func(pod *facts.Pod) bool { return pod.UID == types.UID(fmt.Sprint(rank)) })]
}

// logs gives a pod a last line, if the user may read logs.
func (s *scene) logs(rank int, line string) {
	if pick(s, "readable", "forbidden") == "readable" {
		s.evidence.lastLines[s.pod(rank).UID] = line
	}
}

func (s *scene) playAlone(present []int) {
	for _, rank := range present {
		pod := s.pod(rank)
		switch what := pick(s, "runs", "waits"); {
		case what == "waits" && pod.Settings.Wait != nil:
			delete(pod.Annotations, protocol.SignalAnnotation)
		case what == "waits" && pod.Settings.Checkpoint != "":
			s.logs(rank, pick(s, "", protocol.WaitLine("its checkpoint to be restored")))
		default:
			s.runs[rank] = true
			pod.Annotations[protocol.ReportAnnotation(protocol.CheckpointContainer)] = protocol.Encode(protocol.Report{Checkpoint: &protocol.CheckpointReport{Since: now}})
			s.logs(rank, "step 7")
		}
	}
}

// playGroup reports as a coordinator does, once its report is due.
func (s *scene) playGroup(present, absent []int) {
	a := &s.job.Attempts
	what := pick(s, "blocked", "gathering", "pausing", "stopping", "attempt", "attempt", "attempt", "failed", "succeeded")
	if len(absent) > 0 && what == "attempt" {
		what = "gathering"
	}
	a.Tally = protocol.Tally{Started: 2, Settled: 2}
	a.History = []protocol.Attempt{{Number: 1, Started: now, Stopped: now, Ended: now, Cause: &protocol.Cause{Kind: protocol.Stopped}}}
	line := "step 7"
	kinds := []protocol.WaitKind{""}
	switch what {
	case "blocked":
		a.Tally, a.History = protocol.Tally{}, nil
		line = pick(s, "", protocol.WaitIsOver, protocol.WaitLine("a connection to the coordinator"))
	case "gathering":
		a.Missing = absent
	case "pausing":
		kinds = []protocol.WaitKind{protocol.WaitsForBackoff, protocol.WaitsForFencing}
	case "stopping":
		a.Tally.Settled, a.History[0].Ended, a.History[0].Suspected = 1, time.Time{}, a.History[0].Cause
		kinds = []protocol.WaitKind{"", protocol.WaitsForOwnStop, protocol.WaitsForOthersStop}
	case "attempt":
		a.Tally.Settled, a.History[0] = 1, protocol.Attempt{Number: 1, Started: now}
		kinds = []protocol.WaitKind{"", "", protocol.WaitsForDNS, protocol.WaitsForRestore, protocol.WaitsForRole, protocol.WaitsForOthers, "of a later release"}
	case "failed":
		a.Verdict, a.Decided = &protocol.Verdict{Cause: &protocol.Cause{Kind: protocol.Stalled}}, now
	case "succeeded":
		a.Verdict, a.Decided = &protocol.Verdict{}, now
	}
	for _, rank := range present {
		kind := pick(s, kinds...)
		if kind != "" {
			a.Waits = append(a.Waits, protocol.RankWait{Kind: kind, Ranks: [][2]int{{rank, rank}}})
		}
		s.runs[rank] = what == "attempt" && kind == ""
		s.logs(rank, line)
	}
	if what != "attempt" && pick(s, "suspended", "not", "not") == "suspended" {
		s.owner.Suspended = true
		for _, pod := range s.job.Pods {
			pod.DeletionTimestamp = cmp.Or(pod.DeletionTimestamp, &metav1.Time{Time: now})
		}
	}
}

func TestAMemberIsRunningExactlyIfItsProgramIsAndElseHasACause(t *testing.T) {
	states := map[string]bool{}
	for seed := range uint64(2000) {
		s := newScene(t, seed)
		for i, pod := range s.job.Pods {
			s.job.Pods[i] = facts.NewPod(pod.Pod, pod.Settings, pod.Owner)
		}
		j := describe(&observe.Observation{Job: s.job, Plan: plan.For(s.job)}, []*owner{{Workload: s.owner}}, s.evidence)
		for _, m := range j.Members {
			states[m.State] = true
			runs := m.Rank != nil && m.Pod != "" && s.runs[*m.Rank]
			if (m.State == Running) != runs || (!runs && m.WaitingFor == "") {
				t.Fatalf("seed %d, %q: the program of %s runs: %t, and status says %s: %q", seed, s.story, m.Host, runs, m.State, m.WaitingFor)
			}
		}
		if verdict := s.job.Attempts.Verdict; verdict != nil && verdict.Cause != nil && j.State != Failed {
			t.Fatalf("seed %d, %q: the job has failed for good, and status says %s", seed, s.story, j.State)
		}
	}
	for _, state := range []string{NoPod, Suspended, Held, Unschedulable, Pending, Pulling, Waiting, Running, Stopping, Done, Crashing, Saving, Terminating, NodeLost, Failed} {
		if !states[state] {
			t.Errorf("no scene had a member that is %s", state)
		}
	}
}
