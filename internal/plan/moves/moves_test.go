package moves_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/world"
)

// scene is a job of two members, on the nodes a and b. It notes each move that a plan makes.
type scene struct {
	*world.World
	owner     *workload.Workload
	pods      [2]*corev1.Pod
	moveAfter int
	room      facts.Room
	log       []string
}

func newScene(moveAfter int) *scene {
	s := &scene{World: world.New(), moveAfter: moveAfter}
	s.MovesMembers, s.Marks, s.owner = true, map[string]string{}, s.Workload("w", 2, true)
	s.replace(0, "a")
	s.replace(1, "b")
	return s
}

func (s *scene) plan() {
	s.Room = map[string]facts.Room{"a": s.room, "b": s.room, "c": s.room}
	s.Pass(true)
	for _, u := range s.Plan.Updates {
		if u.Disrupt == facts.MovedReason {
			s.Delete(u.Pod.Pod)
			s.log = append(s.log, "moves "+u.Pod.Name)
		}
		if u.Affinity != nil {
			s.log = append(s.log, u.Pod.Name+" avoids "+u.Annotations[protocol.AvoidsAnnotation])
		}
	}
}

func (s *scene) replace(rank int, node string) {
	s.Remove(s.pods[rank])
	pod := s.Pod(s.owner, rank, protocol.PodSettings{Restarts: &protocol.Restarts{Max: 99, Containers: []string{"main"}}, MoveAfter: s.moveAfter})
	pod.Spec.NodeName, pod.Spec.SchedulingGates, s.pods[rank] = "", []corev1.PodSchedulingGate{{Name: protocol.Gate}}, pod
	s.plan()
	pod.Spec.NodeName = node
}

func (s *scene) attempt(kind protocol.CauseKind, rank int, lasting time.Duration) {
	number, started := s.Attempts.Tally.Started, s.Now
	s.Now = s.Now.Add(lasting)
	cause := &protocol.Cause{Kind: kind, Member: fmt.Sprint("w-", rank), Node: s.pods[rank].Spec.NodeName}
	s.Report(protocol.AttemptsReport{Tally: protocol.Tally{Started: number + 1, Settled: number + 1}, History: []protocol.Attempt{{Number: number, Started: started, Ended: s.Now, Cause: cause}}})
}

// failInit puts a new pod on a node, where it fails in an init container. Its Job keeps it.
func (s *scene) failInit(rank int, node string) {
	s.replace(rank, node)
	s.Now = s.Now.Add(10 * time.Second)
	end := &corev1.ContainerStateTerminated{ExitCode: 1, FinishedAt: metav1.NewTime(s.Now)}
	s.pods[rank].Status = corev1.PodStatus{Phase: corev1.PodFailed, InitContainerStatuses: []corev1.ContainerStatus{{Name: "check", State: corev1.ContainerState{Terminated: end}}}}
	s.pods[rank] = &corev1.Pod{}
}

// play takes steps with commas between them, and plans after each.
func (s *scene) play(script string) {
	for step := range strings.SplitSeq(script, ", ") {
		var verb, word string
		var rank int
		_, _ = fmt.Sscan(step, &verb, &rank, &word)
		lasting, _ := time.ParseDuration(word)
		switch verb {
		case "exited", "stalled", "stopped":
			s.attempt(protocol.CauseKind(verb), rank, max(lasting, 10*time.Second))
		case "replace":
			s.replace(rank, word)
		case "mark":
			s.Marks[s.pods[rank].Spec.NodeName] = "the taint t"
		case "unmark":
			clear(s.Marks)
		case "block":
			s.room.Obstacle = "it is so"
		case "unblock":
			s.room.Obstacle = ""
		case "autoscale":
			s.room.MayGrow = true
		case "delete-node":
			s.Deleted = map[string]bool{"b": true}
		case "unschedulable":
			s.replace(rank, "")
			s.pods[rank].Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable, LastTransitionTime: metav1.NewTime(s.Now)}}
		case "unkillable":
			s.attempt(protocol.Stopped, rank, 10*time.Second)
			s.Attempts.History[len(s.Attempts.History)-1].Unkillable = &protocol.Cause{Kind: protocol.Lost, Member: "w-1", Node: s.pods[1].Spec.NodeName}
		case "init-fails":
			s.failInit(rank, word)
		case "minutes":
			s.Now = s.Now.Add(time.Duration(rank) * time.Minute)
		case "suspend":
			s.Remove(s.pods[0])
			s.Remove(s.pods[1])
		}
		s.plan()
	}
}

func (s *scene) warnings() (reasons []string) {
	for _, n := range s.Plan.Notes {
		if slices.Contains([]string{"SuspectNode", "NotMoved", "ProgramAtFault"}, string(n.Reason)) {
			reasons = append(reasons, string(n.Reason))
		}
	}
	return reasons
}

func TestWhenMembersMove(t *testing.T) {
	const twice, moved = "exited 1, exited 1", "moves w-1; w-1 avoids b"
	const away = twice + ", replace 1 c"
	for name, c := range map[string]struct{ script, want, warning string }{
		"one failure":                    {"exited 1", "", ""},
		"two in a row":                   {away, moved, ""},
		"a hang counts":                  {"exited 1, stalled 1", "moves w-1", ""},
		"an interruption between":        {"exited 1, stopped 0, exited 1", "moves w-1", ""},
		"interruptions alone":            {"stopped 1, stopped 1", "", ""},
		"another node between":           {"exited 1, exited 0, exited 1", "", ""},
		"a crash cuts one short":         {"exited 1 20s, exited 0, exited 1 20s", "moves w-1", ""},
		"a process outlives SIGKILL":     {"unkillable 0, exited 1", "moves w-1", ""},
		"a neighbour fails elsewhere":    {"replace 0 b, " + away + ", replace 0 a, exited 0, replace 0 a", "moves w-1; moves w-0; w-1 avoids b; w-0 avoids b; w-0 avoids b", ""},
		"one failed start":               {"init-fails 1 b, replace 1 c", "", ""},
		"two failed starts":              {"init-fails 1 b, init-fails 1 b, replace 1 c", "w-1 avoids b", ""},
		"a failed start follows":         {"init-fails 1 b, init-fails 1 b, init-fails 1 c, replace 1 b", "w-1 avoids b", "ProgramAtFault"},
		"a pod that is stranded":         {twice + ", unschedulable 1, minutes 1, replace 1 c", moved + "; moves w-1", ""},
		"an autoscaler":                  {"block, autoscale, " + twice + ", unschedulable 1, minutes 9", "moves w-1; w-1 avoids b", ""},
		"that adds no node":              {"block, autoscale, " + twice + ", unschedulable 1, minutes 10, replace 1 b", "moves w-1; w-1 avoids b; moves w-1", ""},
		"that deletes the empty node":    {"block, autoscale, " + twice + ", unschedulable 1, minutes 1, delete-node, replace 1 c", "moves w-1; w-1 avoids b; moves w-1", ""},
		"all on the node go":             {"replace 0 b, " + twice, "moves w-1; moves w-0", ""},
		"the failure follows":            {away + ", " + twice + ", " + twice + ", replace 0 a", moved, "ProgramAtFault"},
		"a failure after a long run":     {away + ", exited 1 10m, exited 1", moved + "; moves w-1", ""},
		"it follows, and gets further":   {away + ", exited 1, stopped 0 10m, exited 1", moved + "; moves w-1", ""},
		"another member's failure":       {away + ", exited 0, replace 0 a", moved + "; w-0 avoids b", ""},
		"back on the same node":          {twice + ", replace 1 b, exited 1", moved, ""},
		"avoidance lapses":               {twice + ", minutes 60, replace 1 b", "moves w-1", ""},
		"avoidance outlives suspension":  {twice + ", suspend, minutes 59, replace 1 c", moved, ""},
		"nowhere to go":                  {"block, " + twice + ", unblock, minutes 1, replace 1 b", "", "NotMoved"},
		"room after the next failure":    {"block, " + twice + ", unblock, exited 1", "moves w-1", ""},
		"a refusal ends with the fault":  {"block, " + twice + ", stopped 0 10m", "", ""},
		"a mark":                         {"mark 1, replace 1 c", moved, ""},
		"a mark is acted on once":        {"mark 1, replace 1 b, minutes 5", moved, ""},
		"a mark that is taken back":      {"mark 1, unmark, replace 1 b", "moves w-1", ""},
		"a mark that comes again":        {"mark 1, unmark, replace 1 b, mark 1", "moves w-1; moves w-1", ""},
		"a mark with nowhere to go":      {"block, mark 1", "", "NotMoved"},
		"that mark is taken back":        {"block, mark 1, unmark, unblock, minutes 1", "", ""},
		"room comes while it is marked":  {"block, mark 1, unblock, minutes 1", "moves w-1", ""},
		"a mark blames no later failure": {"mark 1, replace 1 c, exited 1", moved, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(2)
			s.play(c.script)
			expect.Equal(t, []string{strings.Join(s.log, "; "), strings.Join(s.warnings(), " ")}, []string{c.want, c.warning})
		})
	}
}

func TestWithoutTheAnnotationTheNodeIsOnlyPointedOut(t *testing.T) {
	s := newScene(0)
	s.play("mark 0, exited 1, exited 1, exited 1")
	expect.Equal(t, s.log, nil)
	expect.Equal(t, s.Notes()[0], `SuspectNode: 3 attempts in a row failed first on node b (in w-1); if the node may be at fault, set jobwire.io/move-after: "2", and members leave such a node`)
	s.play("stopped 0 10m")
	expect.Equal(t, s.warnings(), nil)
}

func TestTheCoordinatorIsToldToGoOnOnlyWhenNobodyIsLeaving(t *testing.T) {
	s := newScene(2)
	var told []int
	for _, step := range []string{"exited 1", "exited 1", "replace 1 c"} {
		s.play(step)
		told = append(told, world.Signal(s.pods[0]).Group.Considered)
	}
	expect.Equal(t, told, []int{1, 1, 2})
}

func TestAReportCannotBlameANodeThatTheJobNeverUsed(t *testing.T) {
	s := newScene(1)
	s.pods[1].Spec.NodeName = "c"
	s.attempt(protocol.Exited, 1, time.Second)
	s.pods[1].Spec.NodeName = "b"
	s.plan()
	expect.Equal(t, s.State.Moves, nil)
}
