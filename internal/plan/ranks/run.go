package ranks

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
)

// joinRuns assigns each workload to a run. That never changes afterwards.
func (p *step) joinRuns() {
	run := facts.Run{ID: p.Job.State.Run.ID, Workloads: maps.Collect(maps.All(p.Job.State.Run.Workloads))}
	p.recoverRuns(&run)
	for _, r := range p.Live() {
		if r.Run != "" {
			continue
		}
		if holder, known := run.Workloads[r.Name]; run.ID == "" || (known && holder != r.Owner.UID) {
			run = facts.Run{ID: p.newRunID(r, run.ID), Workloads: map[string]types.UID{}}
		}
		r.Run = run.ID
		run.Workloads[r.Name] = r.Owner.UID
	}
	p.Run = run
}

// recoverRuns fills in what the stored state lacks from the pods, each of which names its run. The newest run is the job's.
// The state may have been damaged, and the garbage collector may remove that of a deleted job while its pods still stop.
func (p *step) recoverRuns(run *facts.Run) {
	for _, pod := range slices.Backward(p.Pods) {
		told := pod.Run()
		owner := pod.Owner
		if r := p.Role(pod.Role); r != nil && r.holds(pod) {
			r.Run = cmp.Or(r.Run, told)
			owner = r.Owner.UID
		}
		if told > run.ID {
			*run = facts.Run{ID: told, Workloads: map[string]types.UID{}}
		}
		isOfRun := told != "" && told == run.ID
		if isOfRun && owner != "" && run.Workloads[pod.Role] == "" {
			run.Workloads[pod.Role] = owner
		}
	}
}

// holds reports whether a pod of the role's name belongs to the workload that has the role. Pods with no owner count as one workload.
func (r *Role) holds(pod *facts.Pod) bool { return len(r.Pods) > 0 && r.Pods[0].Owner == pod.Owner }

func (p *step) newRunID(r *Role, last string) string {
	at := p.Job.Now
	if len(r.Pods) > 0 {
		at = r.Pods[0].Created()
	}
	if before := protocol.RunStart(last); !at.Truncate(time.Second).After(before) {
		at = before.Add(time.Second)
	}
	return fmt.Sprintf("%s-%.3x", at.UTC().Format(protocol.RunTime), sha256.Sum256([]byte(r.Owner.UID)))
}
