package lifecycle

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/protocol"
)

// reportLag is how long the manager may take to hear that a save is not stored:
// a sidecar tries its store for 10 s before it warns, and sends a report each 3 s at most.
const reportLag = 15 * time.Second

// upgrade holds the group's new pods while it has outdated ones, and replaces those when that loses nothing.
func (p *step) upgrade() {
	if p.Group.Upgrade == nil {
		return
	}
	outdated := p.Group.Upgrade.Outdated
	awaited, failing := p.awaitedBeforeReplacing()
	if awaited == "" && p.Group.Attempts.Irreplaceable == "" {
		for _, pod := range outdated {
			p.update(pod, "go, since its agent cannot talk to that of a newer pod").Disrupt = facts.UpgradedReason
		}
	}

	// "jobwire status" plans without the manager's rights, so users are told of the obstacle that the manager has stored.
	obstacle := p.Job.Attempts.Irreplaceable
	n := note.Note{Reason: note.WaitingForUpgrade, Waiting: true}
	n.Message = "the job's older pods have the agent of another version of jobwire, and cannot share an attempt with new ones; "
	switch {
	case failing:
		n.Message += fmt.Sprintf("waiting for %s; to go on without that, run: %s", awaited, p.replacingCommand())
	case awaited != "":
		n.Message += "waiting for " + awaited
		n.Usual = true
	case obstacle != "":
		n.Message += fmt.Sprintf("jobwire does not replace them, since %s; it uses no restart if you run: %s", obstacle, p.replacingCommand())
	default:
		n.Message += "jobwire replaces them, which uses no restart"
		n.Usual = true
	}
	for _, r := range p.Group.Roles {
		for _, pod := range r.Occupants {
			if pod != nil && !slices.Contains(outdated, pod) {
				p.On(pod, n)
			}
		}
	}
}

// awaitsUpgrade reports whether a pod must stay gated, since it could not talk to all others of its group.
func (p *step) awaitsUpgrade(pod *facts.Pod) bool {
	return p.Group.Upgrade != nil && p.Group.Has(pod.Role)
}

// awaitedBeforeReplacing returns what must happen before the outdated pods may go, or "". failing says that it may never happen.
func (p *step) awaitedBeforeReplacing() (awaited string, failing bool) {
	const stored = "their newest save to be stored"
	upgrade := p.Group.Upgrade
	attempts := &p.Group.Attempts
	for _, pod := range upgrade.Outdated {
		if why := pod.Unstored(); why != "" {
			return stored + " (" + why + ")", strings.Contains(why, protocol.CannotSave)
		}
	}
	// A pod that is ending may still be needed for the last save, and may need the others for it.
	if i := slices.IndexFunc(upgrade.Outdated, func(pod *facts.Pod) bool { return !pod.Active() }); i >= 0 {
		return "pod " + upgrade.Outdated[i].Name + " to end", false
	}
	if slices.ContainsFunc(attempts.Waits, func(w protocol.RankWait) bool { return w.Kind == protocol.WaitsForOwnStop }) {
		return "their programs to stop", false
	}
	lastNews := upgrade.Newest.Created()
	for _, attempt := range attempts.History {
		if attempt.Recorded.After(lastNews) {
			lastNews = attempt.Recorded
		}
	}
	if !p.Passed(lastNews.Add(reportLag)) {
		return stored, false
	}
	return "", false
}

// replacingCommand returns a command line that has all of the group's pods made again.
// A Job counts a pod that is deleted as failed, and one that goes with a suspension as nothing.
func (p *step) replacingCommand() string {
	kubectl := "kubectl -n " + p.Job.Namespace
	pods := func(roles []string) string {
		selector := fmt.Sprintf("%s=%s,%s in (%s)", job.IDLabel, p.Job.ID, protocol.CanonicalRoleLabel, strings.Join(roles, ","))
		return "pod -l '" + selector + "' --field-selector=status.phase!=Failed,status.phase!=Succeeded"
	}
	var batchRoles, otherRoles, suspend, resume []string
	for _, r := range p.Group.Roles {
		if !r.Owner.Batch {
			otherRoles = append(otherRoles, r.Name)
			continue
		}
		batchRoles = append(batchRoles, r.Name)
		patch := fmt.Sprintf("%s patch %s %s --type=merge -p ", kubectl, strings.ToLower(r.Owner.Kind), r.Owner.Name)
		// The roles of a JobSet have one owner.
		if command := patch + `'{"spec":{"suspend":true}}'`; !slices.Contains(suspend, command) {
			suspend = append(suspend, command)
			resume = append(resume, patch+`'{"spec":{"suspend":false}}'`)
		}
	}
	steps := suspend
	if len(otherRoles) > 0 {
		steps = append(steps, kubectl+" delete "+pods(otherRoles))
	}
	if len(batchRoles) > 0 {
		steps = append(steps, kubectl+" wait --for=delete --timeout=1h "+pods(batchRoles))
	}
	return strings.Join(append(steps, resume...), " && ")
}
