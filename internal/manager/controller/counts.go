package controller

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/manager/metrics"
	"jobwire.io/jobwire/internal/observe"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/plan/outline"
	"jobwire.io/jobwire/internal/record"
)

// saveResults has the label of a save's metric, by the note's reason and by whether that is usual.
var saveResults = map[note.Reason]map[bool]string{
	note.OutputSaved:    {true: metrics.Saved, false: metrics.Saved},
	note.OutputNotSaved: {true: metrics.NothingToSave, false: metrics.SaveFailed},
}

// count adds an outcome to the metrics, as its Event is sent to an object.
func (r *reporter) count(object *corev1.ObjectReference, n note.Note, seen *observe.Observation) {
	if result := saveResults[n.Reason][n.Usual]; result != "" && object.Kind == "Pod" {
		r.metrics.Saves.WithLabelValues(result).Inc()
	}
	if n.Reason == note.Restarted {
		r.metrics.Restarts.WithLabelValues(string(n.Attempt.Cause.Kind)).Inc()
	}
	if n.Move != nil && object.Kind == "Node" {
		cause := map[bool]string{true: "failures", false: "removal"}[n.Move.Mark == ""]
		r.metrics.Moves.WithLabelValues(n.Node, cause).Inc()
	}
	if n.Attempt == nil || !n.Attempt.Failed() {
		return
	}
	// A program can forge a report, and must not so make up values of a label.
	if node := n.Attempt.Cause.Node; node != "" && slices.ContainsFunc(seen.Pods, func(pod *facts.Pod) bool { return pod.Spec.NodeName == node }) {
		r.metrics.NodeFailures.WithLabelValues(node).Inc()
	}
}

// accountedRun returns nil for a job that has gone, and for one that has asked for nothing by which it could recover.
func accountedRun(seen *observe.Observation) *record.Run {
	recovers := func(r facts.RoleState) bool {
		if r.Settings == nil {
			return false
		}
		return r.Settings.Restarts != nil || r.Settings.Checkpoint != "" || r.Settings.Record != ""
	}
	if seen.Abandoned || !slices.ContainsFunc(seen.State.Roles, recovers) {
		return nil
	}
	return new(outline.Run(seen.Plan))
}

// unsavedSince returns nil for a job that has no checkpoint to age.
func unsavedSince(seen *observe.Observation) *time.Time {
	if since := seen.UnsavedSince(); !since.IsZero() {
		return &since
	}
	return nil
}
