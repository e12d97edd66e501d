package workload

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/framework"
	"jobwire.io/jobwire/internal/protocol"
)

// RenamingAdvice is for a workload under which a member's replacement has another name.
const RenamingAdvice = "a member that is replaced must keep its name; use a Job with completionMode Indexed, or a StatefulSet"

// RenamesMembers reports whether the workload is a Job of several pods that are not indexed, and whose names others need.
func (w *Workload) RenamesMembers(role string, m *protocol.PodSettings) bool {
	hasUnindexedPods := w.Batch && !w.Indexed && max(w.Size, w.Completions) > 1
	return hasUnindexedPods && !framework.IsLauncher(m, role)
}

func (w *Workload) checkRestarts(role string, m *protocol.PodSettings) (faults job.Faults) {
	refuse := func(why string) { faults.Add(job.Prefix+"max-restarts", strconv.Itoa(m.Restarts.Max), why) }
	if m.Shared && m.Restarts.Max == 0 {
		refuse = func(why string) { faults.Add(job.Prefix+"checkpoint", m.Checkpoint, why+job.SweepAdvice) }
	}
	if why := w.NeverTogether(); why != "" {
		refuse("an attempt needs all members at once, and " + why)
	}
	if w.RenamesMembers(role, m) {
		refuse(RenamingAdvice)
	}
	if why := w.cannotHaveSizes(m.Restarts.Sizes); why != "" {
		faults.Add(job.Prefix+"size", m.Restarts.Sizes.String(), why)
	}
	if m.MoveAfter > 0 && !w.ReplacesDisrupted() {
		faults.Add(job.Prefix+"move-after", strconv.Itoa(m.MoveAfter), "a pod that is moved would count as failed; give the Job restartPolicy Never, "+
			"and {action: Ignore, onPodConditions: [{type: DisruptionTarget}]} as the first of its podFailurePolicy.rules")
	}
	if m.Shared && w.leavesWinnerOpen() {
		faults.Add(job.Prefix+"checkpoint", m.Checkpoint, "the last generation is saved once the members that the successPolicy needs have succeeded, and it needs none in particular; "+
			"have it name them, or give each member a checkpoint of its own with {job}/{rank}")
	}
	for _, container := range m.Restarts.Containers {
		if i, action := w.ruleFor(container, protocol.ExitPeerFailed); action == batchv1.PodFailurePolicyActionIgnore {
			refuse(fmt.Sprintf("podFailurePolicy.rules[%d] ignores exit code %d, with which members of a failed job exit, so they would be replaced for ever; leave that code out of the rule", i, protocol.ExitPeerFailed))
			break
		}
	}
	return faults
}

func (w *Workload) cannotHaveSizes(sizes protocol.Sizes) string {
	switch {
	case sizes == nil:
	case w.Size > 0 && w.Size < sizes[0]:
		return fmt.Sprintf("%s has %d pods, which is too few for any attempt; give it at least %d", w, w.Size, sizes[0])
	case w.Size > protocol.MaxNamed:
		return fmt.Sprintf("%s has %d pods, and a job whose members change has at most %d; give it fewer", w, w.Size, protocol.MaxNamed)
	case w.HasSuccessPolicy():
		return "a successPolicy names pods, and any of those may be a spare; remove that"
	}
	return ""
}

func (w *Workload) restartWarnings(m *protocol.PodSettings) (warnings []string) {
	if m.Restarts == nil {
		return nil
	}
	if w.Updates && w.Size > 1 {
		warnings = append(warnings, fmt.Sprintf("a rolling update of %s interrupts the job once for each pod, and mixes two revisions in an attempt; set its updateStrategy to OnDelete, and delete all pods together", w))
	}
	if w.Batch && w.Template != nil && w.Template.Spec.RestartPolicy == corev1.RestartPolicyNever {
		return slices.Concat(warnings, w.missingRules(m), w.lowBackoffLimit(m))
	}
	if limit := w.BackoffLimit; limit != nil && int(*limit) < max(w.Size, m.Restarts.Max) {
		warnings = append(warnings, fmt.Sprintf("each pod that is evicted or lost counts against the backoffLimit of %d, whatever jobwire.io/max-restarts says; raise it, or use restartPolicy Never with a podFailurePolicy", *limit))
	}
	return warnings
}

// lowBackoffLimit warns of a Job that fails with its restarts unused if its containers are killed.
func (w *Workload) lowBackoffLimit(m *protocol.PodSettings) []string {
	const killed = 137
	needed := BackoffLimitFor(m.Restarts.Max, w.Size)
	_, action := w.ruleFor(m.Restarts.Containers[0], killed)
	isCounted := action == "" || action == batchv1.PodFailurePolicyActionCount
	if w.BackoffLimit == nil || *w.BackoffLimit >= needed || !isCounted {
		return nil
	}
	return []string{fmt.Sprintf("a container that is killed whole, as for its memory, counts against the Job's backoffLimit of %d, and all may be in one save; "+
		"set that to %d, so that the job can use its restarts", *w.BackoffLimit, needed)}
}

// missingRules returns a warning with the lines that a Job lacks of the docs' podFailurePolicy.
func (w *Workload) missingRules(m *protocol.PodSettings) []string {
	var missing []string
	if !w.ignoresDisruptionsFirst() {
		missing = append(missing, "{action: Ignore, onPodConditions: [{type: DisruptionTarget}]} as the first rule, so that an evicted or lost pod is replaced at once and for free")
	}
	failsAtOnce := w.BackoffLimit != nil && *w.BackoffLimit == 0
	if !failsAtOnce && slices.ContainsFunc(m.Restarts.Containers, func(container string) bool {
		_, action := w.ruleFor(container, protocol.ExitPeerFailed)
		return action != batchv1.PodFailurePolicyActionFailJob && action != batchv1.PodFailurePolicyActionFailIndex
	}) {
		missing = append(missing, fmt.Sprintf("{action: FailJob, onExitCodes: {operator: In, values: [%d]}}, so that the Job ends when its restarts are used up", protocol.ExitPeerFailed))
	}
	if len(missing) == 0 {
		return nil
	}
	return []string{"add to the Job's spec.podFailurePolicy.rules: " + strings.Join(missing, "; and ")}
}

func (w *Workload) ignoresDisruptionsFirst() bool {
	if w.FailurePolicy == nil || len(w.FailurePolicy.Rules) == 0 {
		return false
	}
	first := w.FailurePolicy.Rules[0]
	return first.Action == batchv1.PodFailurePolicyActionIgnore && slices.ContainsFunc(first.OnPodConditions, func(c batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
		return c.Type == corev1.DisruptionTarget && (c.Status == "" || c.Status == corev1.ConditionTrue)
	})
}

// ReplacesDisrupted reports whether a disrupted pod is sure to be replaced, at no cost to the workload.
func (w *Workload) ReplacesDisrupted() bool {
	isKnown := w.Kind != "" && !w.Opaque
	return isKnown && (!w.Batch || w.ignoresDisruptionsFirst())
}

// NeverCountsDisruptions reports whether a disrupted pod has no effect on its Job but the back-off, however the pod ends.
// Under backoffLimitPerIndex it has one: it carries its index's count of failures to its replacement.
func (w *Workload) NeverCountsDisruptions() bool {
	return w.BackoffLimit != nil && w.ignoresDisruptionsFirst()
}

// ruleFor returns the first rule of a Job's podFailurePolicy that matches a container's exit code, if any does.
func (w *Workload) ruleFor(container string, code int32) (index int, _ batchv1.PodFailurePolicyAction) {
	if w.FailurePolicy == nil {
		return 0, ""
	}
	for i, rule := range w.FailurePolicy.Rules {
		on := rule.OnExitCodes
		isForContainer := on != nil && (on.ContainerName == nil || *on.ContainerName == container)
		if isForContainer && matchesCode(on, code) {
			return i, rule.Action
		}
	}
	return 0, ""
}

// FatalCodes returns, by container, the exit codes that fail a Job at once.
func (w *Workload) FatalCodes(containers []string) map[string][]byte {
	var fatal map[string][]byte
	for _, container := range containers {
		for code := int32(1); code <= 255 && w.FailurePolicy != nil; code++ {
			if _, action := w.ruleFor(container, code); action == batchv1.PodFailurePolicyActionFailJob {
				if fatal == nil {
					fatal = map[string][]byte{}
				}
				fatal[container] = append(fatal[container], byte(code))
			}
		}
	}
	return fatal
}

func matchesCode(on *batchv1.PodFailurePolicyOnExitCodesRequirement, code int32) bool {
	return slices.Contains(on.Values, code) == (on.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn)
}

// DefaultBackoffLimit is that of a Job.
const DefaultBackoffLimit = 6

// BackoffLimitFor returns one that lets every pod of a job be killed in every attempt, as all are that run out of memory in one save.
func BackoffLimitFor(maxRestarts, size int) int32 {
	return int32(min(int64(maxRestarts)*int64(size), math.MaxInt32))
}
