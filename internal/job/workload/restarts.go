package workload

import (
	"fmt"
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/protocol"
)

func (w *Workload) checkRestarts(m *protocol.PodSettings) (faults job.Faults) {
	refuse := func(why string) { faults.Add(job.Prefix+"max-restarts", strconv.Itoa(m.Restarts.Max), why) }
	if m.Shared && m.Restarts.Max == 0 {
		refuse = func(why string) { faults.Add(job.Prefix+"checkpoint", m.Checkpoint, why+job.SweepAdvice) }
	}
	if why := w.NeverTogether(); why != "" {
		refuse("an attempt needs all members at once, and " + why)
	}
	for _, container := range m.Restarts.Containers {
		if i, action := w.ruleFor(container, protocol.ExitPeerFailed); action == batchv1.PodFailurePolicyActionIgnore {
			refuse(fmt.Sprintf("podFailurePolicy.rules[%d] ignores exit code %d, with which members of a failed job exit, so they would be replaced for ever; leave that code out of the rule", i, protocol.ExitPeerFailed))
			break
		}
	}
	return faults
}

func (w *Workload) restartWarnings(m *protocol.PodSettings) (warnings []string) {
	if m.Restarts == nil {
		return nil
	}
	if w.Updates && w.Size > 1 {
		warnings = append(warnings, fmt.Sprintf("a rolling update of %s interrupts the job once for each pod, and mixes two revisions in an attempt; set its updateStrategy to OnDelete, and delete all pods together", w))
	}
	if limit := w.BackoffLimit; limit != nil && int(*limit) < max(w.Size, m.Restarts.Max) && !w.ignoresDisruptions() {
		warnings = append(warnings, fmt.Sprintf("each pod that is evicted or lost counts against the backoffLimit of %d, whatever jobwire.io/max-restarts says; raise it, or add a podFailurePolicy rule that ignores DisruptionTarget", *limit))
	}
	return warnings
}

func (w *Workload) ignoresDisruptions() bool {
	return w.FailurePolicy != nil && slices.ContainsFunc(w.FailurePolicy.Rules, func(rule batchv1.PodFailurePolicyRule) bool {
		return rule.Action == batchv1.PodFailurePolicyActionIgnore &&
			slices.ContainsFunc(rule.OnPodConditions, func(c batchv1.PodFailurePolicyOnPodConditionsPattern) bool { return c.Type == corev1.DisruptionTarget })
	})
}

// ruleFor returns the first rule of a Job's podFailurePolicy that matches a container's exit code, if any does.
func (w *Workload) ruleFor(container string, code int32) (index int, _ batchv1.PodFailurePolicyAction) {
	if w.FailurePolicy == nil {
		return 0, ""
	}
	for i, rule := range w.FailurePolicy.Rules {
		if on := rule.OnExitCodes; on != nil && (on.ContainerName == nil || *on.ContainerName == container) &&
			slices.Contains(on.Values, code) == (on.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn) {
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
