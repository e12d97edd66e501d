package workload

import (
	"cmp"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/framework"
	"jobwire.io/jobwire/internal/protocol"
)

// FixedRanksAdvice names the owners under which a framework's ranks, size and leader hold.
const FixedRanksAdvice = "use an Indexed Job or a StatefulSet, or give a Deployment the strategy Recreate"

// NeverTogether says why the workload's pods cannot all exist at a barrier, with the fix, or returns "".
func (w *Workload) NeverTogether() string {
	switch {
	case w.Staged != "":
		return w.Staged
	case w.Ordered && w.Size > 1:
		return fmt.Sprintf("%s starts each pod only once the one before is Ready; set its podManagementPolicy to Parallel", w)
	case w.Indexed && w.Parallelism > 0 && w.Parallelism < w.Size:
		return fmt.Sprintf("%s runs only %d of its %d pods at a time; set its parallelism to %d", w, w.Parallelism, w.Size, cmp.Or(w.Each, w.Size))
	}
	return ""
}

// Check returns what can never work for a pod of this workload, which the pod alone does not show.
func (w *Workload) Check(role string, m *protocol.PodSettings) (faults job.Faults) {
	if m.Restarts != nil {
		faults = w.checkRestarts(role, m)
	} else if why := w.NeverTogether(); why != "" && m.Wait != nil && m.Wait.Ready == "" {
		faults.Add(job.Prefix+"wait", m.Wait.String(), why+`, or jobwire.io/wait to "none"`)
	}
	for i, role := range w.Roles {
		if slices.ContainsFunc(w.Roles[:i], func(earlier protocol.RoleSize) bool { return earlier.Name == role.Name }) {
			faults.Add(job.RoleLabel, role.Name, fmt.Sprintf("two parts of %s would have this role; remove the label, and each takes its own name", w))
		}
	}
	switch size := fmt.Sprint(w.Size); {
	case w.Size > job.MaxMembers:
		faults.Add(w.String(), size, fmt.Sprintf("a job has at most %d members; split the work", job.MaxMembers))
	case w.Size > job.MaxListed && !w.Indexed:
		faults.Add(w.String(), size, fmt.Sprintf("beyond %d members, they need indexes; use a Job with completionMode Indexed", job.MaxListed))
	case w.Size > job.MaxListed && !m.OwnHosts:
		faults.Add(w.String(), size, fmt.Sprintf("beyond %d members, each pod must know the job's size from the start; write it in jobwire.io/roles, as in worker=%s", job.MaxListed, size))
	}
	return faults
}

// Warnings returns what is likely to surprise the owner of this workload, in the given role.
func (w *Workload) Warnings(role string, m *protocol.PodSettings) []string {
	warnings := w.restartWarnings(m)
	if name := framework.Numbered(m.Frameworks); name != "" && w.Rolls {
		warnings = append(warnings, fmt.Sprintf("a rollout of %s will stall, since it would mix two revisions and leave gaps among the ranks of %s; %s", w, name, FixedRanksAdvice))
	} else if w.Surges && len(m.Frameworks) > 0 {
		warnings = append(warnings, fmt.Sprintf("a rollout of %s adds pods before it removes any, which leaves gaps among the ranks; use the strategy Recreate, or a StatefulSet", w))
	}
	for _, declared := range m.Roles {
		bothHaveSizes := declared.Size > 0 && !w.Opaque && w.Size > 0
		if declared.Name == role && bothHaveSizes && declared.Size != w.Size {
			warnings = append(warnings, fmt.Sprintf("jobwire.io/roles says %s=%d but %s has %d members, which is what counts; write %s without a number", role, declared.Size, w, w.Size, role))
		}
	}
	if w.FailurePolicy != nil && len(m.Saved) > 0 {
		for i, rule := range w.FailurePolicy.Rules {
			if endsOnWaiter(rule) {
				warnings = append(warnings, fmt.Sprintf("podFailurePolicy.rules[%d] also matches exit code %d of %s, which means that outputs were not saved; give the rule a containerName",
					i, protocol.ExitNotSaved, protocol.WaiterContainer))
				break
			}
		}
	}
	return warnings
}

func endsOnWaiter(rule batchv1.PodFailurePolicyRule) bool {
	codes := rule.OnExitCodes
	isForAllContainers := codes != nil && codes.ContainerName == nil
	return rule.Action != batchv1.PodFailurePolicyActionCount && isForAllContainers && matchesCode(codes, protocol.ExitNotSaved)
}
