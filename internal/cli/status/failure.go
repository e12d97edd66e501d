package status

import (
	"cmp"
	"fmt"
	"slices"

	"jobwire.io/jobwire/internal/protocol"
)

// Failure is what went wrong first. A stall has no pod, and no exit code.
type Failure struct {
	Pod, Member, Container, Why string
	ExitCode                    int
	// Attempt is absent for a job that has none.
	Attempt *int
}

// FirstFailure returns that of one attempt, or of the last to have failed, or else of the pods. It returns nil if nothing has failed.
func (j Job) FirstFailure(attempt *int) *Failure {
	for _, a := range slices.Backward(j.Attempts) {
		if a.State == Failed && (attempt == nil || *attempt == a.Number) {
			return &Failure{a.Pod, a.Member, a.Container, fmt.Sprintf("attempt %d failed: %s", a.Number, a.Cause), a.ExitCode, &a.Number}
		}
	}
	failed := slices.DeleteFunc(slices.Clone(j.Members), func(m Member) bool { return m.Failed == "" })
	if len(failed) == 0 || attempt != nil {
		return nil
	}
	// Times are whole seconds, so those who were stopped for another's fault come last.
	follows := func(m Member) int {
		return slices.Index([]int32{protocol.ExitPeerFailed, protocol.ExitInterrupted}, *m.ExitCode)
	}
	m := slices.MinFunc(failed, func(a, b Member) int { return cmp.Or(follows(a)-follows(b), a.FailedAt.Compare(b.FailedAt)) })
	return &Failure{Pod: m.Pod, Member: m.name, Container: m.Failed, Why: fmt.Sprintf("pod %s: container %s exited with %d", m.Pod, m.Failed, *m.ExitCode), ExitCode: int(*m.ExitCode)}
}
