package record

import (
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// Member is what one pod has recorded of itself.
type Member struct {
	Version   int    `json:"v"`
	Namespace string `json:"namespace"`
	Job       string `json:"job"`
	Run       string `json:"run"`
	Rank      int    `json:"rank"`
	Role      string `json:"role"`
	// Name is the member's, such as worker-0.
	Name string `json:"name"`
	Host string `json:"host"`
	Pod  string `json:"pod"`
	Node string `json:"node,omitempty"`
	IP   string `json:"ip,omitempty"`
	// Ungated is when the pod got its rank, and tells it from the member's other pods. Ended is zero until it is stopped.
	Ungated time.Time `json:"released"`
	Ended   time.Time `json:"ended,omitzero"`
	// Lives are those of its wired containers, oldest first.
	Lives []Life `json:"lives,omitempty"`
	// Outputs maps containers to URLs. Outcome says how saving them ended, and Unsaved that it failed.
	Outputs map[string]string `json:"outputs,omitempty"`
	Outcome string            `json:"outcome,omitempty"`
	Unsaved bool              `json:"unsaved,omitempty"`
	// Checkpoint is the URL. Only the pod that commits there has a Report.
	Checkpoint string                    `json:"checkpoint,omitempty"`
	Report     protocol.CheckpointReport `json:"checkpointReport,omitzero"`
}

// Life is the time from one start of a container to its exit.
type Life struct {
	Container string    `json:"container"`
	Started   time.Time `json:"started"`
	// Restoring, Launched and ResumedFrom are for a container that restarts with nobody. They are when it began to wait for its
	// checkpoint, when its program was started, and when the save ended that this started from.
	Restoring   time.Time `json:"restoring,omitzero"`
	Launched    time.Time `json:"launched,omitzero"`
	ResumedFrom time.Time `json:"resumedFrom,omitzero"`
	// Stopped is when it was told to stop, if it was.
	Stopped time.Time `json:"stopped,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	// ExitCode is absent while it runs, and if the whole container was killed.
	ExitCode *int   `json:"exitCode,omitempty"`
	Message  string `json:"message,omitempty"`
}

// Cause returns why the life has ended. It is nil if it goes on, or has succeeded.
func (l Life) Cause(m *Member) *protocol.Cause {
	cause := &protocol.Cause{Kind: protocol.Exited, Member: m.Name, Pod: m.Pod, Container: l.Container, Node: m.Node}
	switch {
	case l.Ended.IsZero():
		return nil
	case !l.Stopped.IsZero():
		cause.Kind = protocol.Stopped
	case l.ExitCode == nil:
		cause.Kind = protocol.Died
	case *l.ExitCode == 0:
		return nil
	default:
		cause.ExitCode = *l.ExitCode
	}
	return cause
}
