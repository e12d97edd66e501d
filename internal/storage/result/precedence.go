package result

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"jobwire.io/jobwire/internal/protocol"
)

// OriginOf returns what a result says of the pod that saved it, as far as the controller has told the pod.
func OriginOf(w protocol.Writer) Origin {
	return Origin{Author: w.Author, Ungated: w.Ungated, Run: w.RunID, Roles: w.Roles}
}

// order sorts pods by their release, and is part of the names of their files. Those of release 28bd219 come first.
func (o *Origin) order() string {
	return fmt.Sprintf("%013d%.4x", max(o.Ungated.UnixMilli(), 0), sha256.Sum256([]byte(o.Pod+o.Author.Workload)))
}

func (o *Origin) samePod(other *Origin) bool { return o.order() == other.order() }

// inRunOf reports whether a result belongs to the run that other has seen.
func (o *Origin) inRunOf(other *Origin) bool {
	namesSameRun := o.Run != "" && o.Run == other.Run
	return o.Author.Workload == other.Author.Workload || namesSameRun ||
		slices.ContainsFunc(other.Roles, func(r protocol.RunRole) bool { return r.Workload == o.Author.Workload })
}

// String names the pod for someone who may know neither its job nor its namespace.
func (o *Origin) String() string {
	if o.Namespace == "" {
		return fmt.Sprintf("pod %s of job %s", o.Pod, o.Job)
	}
	return fmt.Sprintf("pod %s of job %s in namespace %s", o.Pod, o.Job, o.Namespace)
}

// KeptError says that the result in a place takes precedence over the one to be saved.
type KeptError struct{ error }

func rivalError(rival protocol.Author) error {
	return fmt.Errorf("the member %s writes to the same place; put {member} or {rank} in jobwire.io/output", rival.Member)
}

// CheckNamespace fails if the result is another namespace's. Those of release 28bd219 name none.
func (o *Origin) CheckNamespace(namespace string) error {
	if o == nil || o.Namespace == "" || o.Namespace == namespace {
		return nil
	}
	return fmt.Errorf("%s has saved there; put {namespace} in jobwire.io/output, or delete that result", o)
}

// mayReplace says why a pod must leave the present result alone, or returns nil.
func (o *Origin) mayReplace(present *Origin, writer protocol.Writer) error {
	if err := present.CheckNamespace(o.Namespace); err != nil {
		return err
	}
	switch {
	case writer.Rival(present.Author):
		return rivalError(present.Author)
	case present.order() > o.order():
		return KeptError{fmt.Errorf("%s, which started later, has saved there; to keep each run's result, put {run} in jobwire.io/output", present)}
	case present.Outcome == Succeeded && o.Outcome != Succeeded && present.inRunOf(o):
		return KeptError{fmt.Errorf("%s has succeeded in this run, and saved there", present)}
	}
	return nil
}

// OutcomeOf returns how a run ended, given what its pod was told. One that was never told to save was interrupted.
func OutcomeOf(save *protocol.Save) string {
	if save == nil {
		return Interrupted
	}
	for _, code := range save.ExitCodes {
		if code != 0 {
			return Failed
		}
	}
	return Succeeded
}
