package restart

import (
	"cmp"
	"fmt"

	"jobwire.io/jobwire/internal/protocol"
)

// Verdict returns how the job has ended, or nil if the member has not learned that.
func (m *Member) Verdict() *protocol.Verdict { return m.verdict }

// applyVerdict decides how the container ends, now that the job has.
func (m *Member) applyVerdict(verdict *protocol.Verdict, outputsSaved bool) {
	if m.verdict != nil {
		return
	}
	m.verdict = verdict
	m.closeSession()

	tookPart := m.memory.Ran == verdict.Attempt+1
	switch {
	case m.self.Always && !tookPart:
		// The container would only be started again, so it waits for the group's next epoch.
		m.stopProcesses(KillDelay)
	case verdict.Cause != nil:
		m.exitAfterStop(m.exitForFailure(verdict), KillDelay)
	case tookPart && m.memory.Succeeded == m.memory.Ran:
		m.exit = cmp.Or(m.exit, &Exit{})
	case tookPart && m.isRunning() && m.mayOutliveGroup():
		// Nobody has waited for this program, and it goes on.
	case outputsSaved || (tookPart && m.isDispensable()):
		m.exitAfterStop(Exit{0, "the job has succeeded, and there is nothing left to run"}, KillDelay)
	default:
		m.exitAfterStop(Exit{protocol.ExitNotSaved, "the job has succeeded, and this member's outputs were lost before they were saved; run it again"}, KillDelay)
	}

	if m.self.Always {
		// The container's next life must not take the same verdict for its own.
		m.memory.Ran = 0
		m.storeMemory()
	}
}

// exitForFailure returns the exit from a job that has failed for good. Only the first to fail exits with its own code.
func (m *Member) exitForFailure(verdict *protocol.Verdict) Exit {
	cause := verdict.Cause
	exit := Exit{protocol.ExitPeerFailed, fmt.Sprintf("the job has failed for good in attempt %d: %s", verdict.Attempt, cause)}
	isOwn := cause.Pod == m.self.Pod && cause.Container == m.self.Container && m.memory.Ran == verdict.Attempt+1
	if isOwn && cause.Kind == protocol.Exited {
		exit.Code = cause.ExitCode
	}
	return exit
}

// isDispensable reports whether the job may succeed without this member's success.
func (m *Member) isDispensable() bool { return m.self.Until || m.self.Optional }

func (m *Member) mayOutliveGroup() bool { return m.isDispensable() || m.self.Always }
