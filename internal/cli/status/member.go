package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/protocol"
)

// The states of a member, beside Running, Succeeded, Failed and Suspended.
const (
	NoPod         = "NoPod"
	Held          = "Held"
	Unschedulable = "Unschedulable"
	Pending       = "Pending"
	Pulling       = "Pulling"
	Fetching      = "Fetching"
	Waiting       = "Waiting"
	Stopping      = "Stopping"
	Done          = "Done"
	Crashing      = "Crashing"
	Saving        = "Saving"
	Retrying      = "Retrying"
	KeptAlive     = "KeptAlive"
	Terminating   = "Terminating"
	Interrupted   = "Interrupted"
	NodeLost      = "NodeLost"
)

// diagnosis is a pod's state and its cause.
type diagnosis struct {
	state, cause string
	since        time.Time
	// stuck says that it will not pass by itself, or should have passed by now.
	stuck bool
}

// podView is a pod, with all that is known of it.
type podView struct {
	*facts.Pod
	evidence
	now time.Time
	// waitingFor is what the plan says of it.
	waitingFor string
	suspended  bool
	// attempts are those of its group, as they are stored.
	attempts protocol.Attempts
	// leaderRuns says that its coordinator, if it has one, has had a running pod for a while.
	leaderRuns bool
}

// tests go in this order, and the first that finds something names the state.
var tests = []func(podView) *diagnosis{
	podView.ended, podView.onLostNode, podView.leaving, podView.held, podView.unscheduled, podView.unstartable,
	podView.crashing, podView.retrying, podView.fetching, podView.atBarrier, podView.preparing, podView.saving, podView.keptAlive,
	podView.exiting, podView.waitingInLog, podView.betweenAttempts, podView.restoringAlone,
}

func (p podView) diagnose() diagnosis {
	for _, test := range tests {
		if found := test(p); found != nil {
			return *found
		}
	}
	return diagnosis{state: Running}
}

func (p podView) late(since time.Time) bool { return p.now.Sub(since) > usualWait }

func (p podView) overdue() bool { return p.DeletionTimestamp != nil && p.now.After(p.OverdueAt()) }

// statuses has the containers in the order in which they run, and jobwire's waiter last.
func (p podView) statuses() []corev1.ContainerStatus {
	all := slices.Clone(p.Status.InitContainerStatuses)
	for _, c := range p.Spec.Containers {
		all = append(all, p.Container(c.Name))
	}
	return all
}

// failure returns the first container that has failed, now or before a restart, and how.
func (p podView) failure() (string, *corev1.ContainerStateTerminated) {
	for _, ours := range []bool{false, true} {
		for _, s := range p.statuses() {
			if end := cmp.Or(s.State.Terminated, s.LastTerminationState.Terminated); end != nil && end.ExitCode != 0 && protocol.IsReserved(s.Name) == ours {
				return s.Name, end
			}
		}
	}
	return "", nil
}

func exited(container string, end *corev1.ContainerStateTerminated) string {
	text := fmt.Sprintf("container %s exited with %d", container, end.ExitCode)
	if end.Reason != "" && end.Reason != "Error" && end.Reason != "Completed" {
		text += " (" + end.Reason + ")"
	}
	if ending, ours := protocol.ParseEnding(end.Message); ours {
		return text + ": " + ending.Sentence
	} else if end.Message != "" {
		return text + ": " + protocol.Shorten(strings.Join(strings.Fields(end.Message), " "), maxQuoted)
	}
	return text
}

// maxQuoted keeps a program's own termination message, which may be its log's end, to a line or two.
const maxQuoted = 200

func (p podView) ended() *diagnosis {
	container, end := p.failure()
	switch disruption := p.Condition(corev1.DisruptionTarget); {
	case !p.Stopped():
		return nil
	case p.Status.Phase == corev1.PodSucceeded && !p.Interrupted:
		return &diagnosis{state: Succeeded}
	case p.Interrupted:
		return &diagnosis{state: Interrupted, cause: cmp.Or(disruption.Message, "it was deleted before it had finished")}
		// jobwire fails a pod by giving it a deadline, and then the container says why.
	case end != nil && (p.Status.Message == "" || isAgentsFailure(container, end)):
		return &diagnosis{state: Failed, cause: exited(container, end)}
	}
	return &diagnosis{state: Failed, cause: cmp.Or(p.Status.Message, "Kubernetes gives no reason")}
}

func (p podView) onLostNode() *diagnosis {
	name := p.Spec.NodeName
	what := ""
	since := p.Condition(corev1.PodReady).LastTransitionTime.Time
	switch node, event := p.nodes[name], p.events[p.UID]; {
	case name == "":
	case node != nil:
		for _, c := range node.Status.Conditions {
			if c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue {
				what = fmt.Sprintf("is NotReady (%s)", strings.TrimSuffix(c.Message, "."))
				since = c.LastTransitionTime.Time
			}
		}
	case p.nodes != nil:
		return &diagnosis{NodeLost, "its node " + name + " has been deleted, and Kubernetes will remove the pod", since, true}
	// Those who may not read nodes still see what the node controller says of the pod.
	case event != nil && event.Reason == "NodeNotReady" && p.Condition(corev1.PodReady).Status != corev1.ConditionTrue:
		what = "is NotReady"
	case p.overdue():
		what = "has not stopped it in time, and may be lost"
	}
	if what == "" {
		return nil
	}
	if p.Settings.Restarts != nil {
		what += ", and unless that is switched off, jobwire removes the pod within a minute or two, or if no other member is left, once Kubernetes begins to delete it"
	}
	return &diagnosis{NodeLost, fmt.Sprintf("its node %s %s; %s", name, what, note.LostNodeAdvice(name)), since, true}
}

func (p podView) leaving() *diagnosis {
	switch {
	case p.DeletionTimestamp == nil:
		return nil
	case p.suspended:
		return &diagnosis{state: Terminating, cause: "its workload is suspended"}
	case p.overdue():
		return &diagnosis{Terminating, "it is past its grace period" + p.complaint(), p.DeletionTimestamp.Time, true}
	}
	return &diagnosis{state: Terminating, cause: cmp.Or(p.Condition(corev1.DisruptionTarget).Message, "it is being deleted")}
}

// complaint returns the kubelet's last word on the pod after a colon, if that is a warning.
func (p podView) complaint() string {
	if event := p.events[p.UID]; event != nil && event.Type == corev1.EventTypeWarning {
		return ": " + event.Reason + ": " + event.Message
	}
	return ""
}

// held leaves it to the plan's notes to say whether that is a problem.
func (p podView) held() *diagnosis {
	if p.Told {
		return nil
	}
	return &diagnosis{state: Held, cause: cmp.Or(p.waitingFor, "waiting for jobwire's controller to give it a rank")}
}

// waitsForClaim reads the scheduler's message, since its reason is the same as for a pod that fits no node.
func waitsForClaim(message string) bool {
	return strings.Contains(message, "unbound immediate PersistentVolumeClaims") || strings.Contains(message, "waiting for ephemeral volume controller")
}

func (p podView) unscheduled() *diagnosis {
	isLate := p.late(p.CreationTimestamp.Add(time.Minute))
	switch scheduled := p.Condition(corev1.PodScheduled); {
	case p.Spec.NodeName != "":
		return nil
	case waitsForClaim(scheduled.Message):
		cause := "waiting for a claim to get its volume; if that lasts, see why: kubectl -n " + p.Namespace + " describe pvc"
		return &diagnosis{state: Pending, cause: cause, stuck: isLate}
	case scheduled.Reason == corev1.PodReasonUnschedulable:
		return &diagnosis{state: Unschedulable, cause: "cannot be scheduled; change its requests or constraints, or add a node: " + scheduled.Message, stuck: true}
	case len(p.Spec.SchedulingGates) > 0:
		return &diagnosis{state: Held, cause: "waiting for the scheduling gate " + p.Spec.SchedulingGates[0].Name}
	}
	return &diagnosis{state: Pending, cause: "waiting for the scheduler", stuck: isLate}
}

const backingOff = "CrashLoopBackOff"

func (p podView) unstartable() *diagnosis {
	if s := p.Unpulled(); s != nil {
		return &diagnosis{state: Pulling, cause: fmt.Sprintf("cannot pull the image of container %s: %s: %s", s.Name, s.State.Waiting.Reason, s.State.Waiting.Message), stuck: true}
	}
	for _, s := range p.statuses() {
		if w := s.State.Waiting; w != nil && w.Message != "" && w.Reason != backingOff {
			return &diagnosis{state: Pending, cause: fmt.Sprintf("cannot start the container %s: %s: %s", s.Name, w.Reason, w.Message), stuck: true}
		}
	}
	return nil
}

// steady is how long a container must have run since a restart to no longer count as crashing.
const steady = time.Minute

func (p podView) crashing() *diagnosis {
	always := p.Spec.RestartPolicy == corev1.RestartPolicyAlways
	for i, s := range p.statuses() {
		last := cmp.Or(s.State.Terminated, s.LastTerminationState.Terminated)
		running := s.State.Running
		switch regular := i >= len(p.Status.InitContainerStatuses); {
		case last == nil || (running != nil && p.now.Sub(running.StartedAt.Time) > steady):
		case s.State.Terminated != nil && (p.Spec.RestartPolicy == corev1.RestartPolicyNever || hasDoneItsWork(last, always && regular)):
		default:
			cause := fmt.Sprintf("%s; restarts so far: %d", exited(s.Name, last), s.RestartCount)
			// One restart that has worked is no loop yet.
			return &diagnosis{Crashing, cause, last.FinishedAt.Time, running == nil || s.RestartCount > 1}
		}
	}
	return nil
}

func (p podView) retrying() *diagnosis {
	for _, container := range protocol.Reporters {
		doing := "fetching inputs"
		if container == protocol.PersistContainer {
			doing = "saving"
		}
		// A sidecar that refreshes, or that only probes the store, holds nothing up.
		isSaving := container == protocol.PersistContainer && p.FinalExitCodes() != nil && p.Outcome() == nil
		busy := isSaving || (container != protocol.FetcherContainer && container != protocol.PersistContainer)
		if why := p.Report(container).Retrying; why != "" && busy && p.Container(container).State.Running != nil {
			return &diagnosis{state: Retrying, cause: doing + " fails, and is being retried: " + why, stuck: true}
		}
	}
	return nil
}

// progress returns that of a transfer which is under way, or nil.
func (p podView) progress() *protocol.Progress {
	for _, container := range protocol.Reporters {
		if progress := p.Report(container).Progress; progress != nil && p.Active() && p.Container(container).State.Running != nil {
			return progress
		}
	}
	return nil
}

// runningInit returns the init container that the pod is waiting for, or nil.
func (p podView) runningInit() *corev1.Container {
	for i, c := range p.Spec.InitContainers {
		if c.RestartPolicy == nil && p.Container(c.Name).State.Running != nil {
			return &p.Spec.InitContainers[i]
		}
	}
	return nil
}

func (p podView) fetching() *diagnosis {
	c := p.runningInit()
	hasTask := c != nil && protocol.IsReserved(c.Name) && len(c.Args) == 1
	if !hasTask || p.Report(c.Name).Fetched {
		return nil
	}
	task, _ := protocol.ParseTask(c.Args[0]) // one of a later release shows no inputs
	var names []string
	for _, in := range task.Inputs {
		names = append(names, in.Name)
	}
	if len(names) == 0 {
		return nil
	}
	return &diagnosis{state: Fetching, cause: "fetching " + strings.Join(names, ", "), since: p.Container(c.Name).State.Running.StartedAt.Time}
}

func (p podView) atBarrier() *diagnosis {
	wait := p.Settings.Wait
	hasJoinedGroup := p.Settings.Restarts != nil && p.MayStart()
	if hasJoinedGroup && p.waitingFor != "" && p.loggedWait() == "" {
		return &diagnosis{state: Waiting, cause: p.waitingFor}
	}
	if wait == nil || p.Container(wait.In).State.Running == nil {
		return nil
	}
	since := p.Container(wait.In).State.Running.StartedAt.Time
	waitsForDNS := strings.Contains(p.loggedWait(), protocol.AddressesWait)
	switch start := p.Signal().Start; {
	case p.loggedWait() != "" && !waitsForDNS:
	case p.waitingFor != "":
		return &diagnosis{state: Waiting, cause: p.waitingFor, since: since}
	case waitsForDNS:
		cause := p.loggedWait() + "; a cache may keep an old answer for 30 s"
		return &diagnosis{Waiting, cause, since, start != nil && p.late(time.Unix(start.At, 0).Add(30*time.Second))}
	case start == nil && p.Signal().Stop == nil && p.verdict() == nil:
		return &diagnosis{Waiting, "waiting for jobwire's controller to open the barrier" + controllerAdvice, since, p.late(since)}
	case wait.In == protocol.BarrierContainer:
		return &diagnosis{state: Waiting, cause: "waiting for DNS to give the members' addresses", since: since}
	}
	return nil
}

const controllerAdvice = "; if that lasts, see whether it runs: kubectl -n jobwire-system get pods"

func (p podView) preparing() *diagnosis {
	event := p.events[p.UID]
	switch c := p.runningInit(); {
	case p.Status.Phase != corev1.PodPending:
		return nil
	case c != nil:
		return &diagnosis{state: Pending, cause: "waiting for the init container " + c.Name, since: p.Container(c.Name).State.Running.StartedAt.Time}
	case event != nil && event.Reason == "Pulling":
		return &diagnosis{state: Pulling, cause: event.Message, since: event.LastTimestamp.Time}
	case p.complaint() != "":
		return &diagnosis{state: Pending, cause: "cannot be started" + p.complaint(), stuck: p.late(p.CreationTimestamp.Time)}
	}
	return &diagnosis{state: Pending, cause: "waiting for the kubelet to start it"}
}

func (p podView) saving() *diagnosis {
	if len(p.Settings.Saved) == 0 || p.FinalExitCodes() == nil || p.Outcome() != nil {
		return nil
	}
	if since := p.FinishedAt(); p.Signal().Save == nil {
		return &diagnosis{Saving, "waiting for jobwire's controller to see that the containers have exited" + controllerAdvice, since, p.late(since)}
	}
	return &diagnosis{state: Saving, cause: "saving its outputs", since: p.FinishedAt()}
}

func (p podView) keptAlive() *diagnosis {
	var main *corev1.Container
	var running []string
	wired := false
	for i, c := range p.Spec.Containers {
		isWired := p.Wires(c)
		if isWired && main == nil {
			main = &p.Spec.Containers[i]
		}
		if p.Container(c.Name).State.Running != nil && !protocol.IsReserved(c.Name) {
			running = append(running, c.Name)
			wired = wired || isWired
		}
	}
	if main == nil || p.Container(main.Name).State.Terminated == nil || len(running) == 0 {
		return nil
	}
	end := p.Container(main.Name).State.Terminated
	cause := fmt.Sprintf("%s, and %s still runs; if that never ends, make it a native sidecar: an init container with restartPolicy Always",
		exited(main.Name, end), strings.Join(running, " and "))
	// A wired container may be a second program, with work of its own.
	return &diagnosis{KeptAlive, cause, end.FinishedAt.Time, !wired && p.late(end.FinishedAt.Time)}
}

func isAgentsFailure(container string, end *corev1.ContainerStateTerminated) bool {
	return end.ExitCode == protocol.ExitNotStarted || (protocol.IsReserved(container) && end.ExitCode != protocol.ExitInterrupted)
}

func hasDoneItsWork(end *corev1.ContainerStateTerminated, runsForEver bool) bool {
	return end.ExitCode == 0 && !runsForEver
}
