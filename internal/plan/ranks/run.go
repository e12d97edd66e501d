package ranks

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"jobwire.io/jobwire/internal/plan/facts"
)

// runTime is the layout of the time at the start of a run's ID. IDs then sort by time, and are valid in any name.
const runTime = "20060102-150405"

// joinRuns assigns each workload to a run. That never changes afterwards.
func (p *step) joinRuns() {
	run := facts.Run{ID: p.Job.State.Run.ID, Workloads: maps.Collect(maps.All(p.Job.State.Run.Workloads))}
	// If the stored state has been lost, the run is read from the pods' signals.
	for _, r := range p.Live() {
		if r.Run == "" {
			r.Run = r.toldRun()
			if r.Run != "" && r.Run >= run.ID {
				run.ID = r.Run
				run.Workloads[r.Name] = r.Owner.UID
			}
		}
	}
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

func (r *Role) toldRun() string {
	for _, pod := range r.Pods {
		if writer := pod.Signal().Writer; writer != nil && writer.RunID != "" {
			return writer.RunID
		}
	}
	return ""
}

func (p *step) newRunID(r *Role, last string) string {
	at := p.Job.Now
	if len(r.Pods) > 0 {
		at = r.Pods[0].Created()
	}
	if before, err := time.Parse(runTime, last[:min(len(last), len(runTime))]); err == nil && !at.Truncate(time.Second).After(before) {
		at = before.Add(time.Second)
	}
	return fmt.Sprintf("%s-%.3x", at.UTC().Format(runTime), sha256.Sum256([]byte(r.Owner.UID)))
}
