// Package stacks compares where the members of a job are, to find the one that hangs. It does no I/O.
//
// Each member reduces its Processes to a Summary. A Collector groups the summaries, and gives a Report.
package stacks

// Process is one process of a member, as it was seen over a fraction of a second.
type Process struct {
	PID    int    `json:"pid"`
	Parent int    `json:"parent"`
	Name   string `json:"name"`
	State  State  `json:"state"`
	// CPU is its use of the processor, in percent of one core.
	CPU int `json:"cpu"`
	// KernelWait is the kernel function in which it sleeps, if the kernel tells.
	KernelWait string `json:"kernelWait,omitempty"`
	// Worker is the rank that a launcher such as torchrun or mpirun has given it.
	Worker *int `json:"worker,omitempty"`

	// Accelerated says that it has a GPU, or its like, open.
	Accelerated bool `json:"accelerated,omitempty"`

	// Python is the version of CPython, if that is what runs.
	Python string `json:"python,omitempty"`
	// Threads has the Python threads. The first is the main one.
	Threads []Thread `json:"threads,omitempty"`
	// Moving says that the main thread did not stay on one line.
	Moving bool `json:"moving,omitempty"`
	// Awaits says that some thread's line waits for an operation that was begun earlier.
	Awaits bool `json:"awaits,omitempty"`
	// Unread is why the threads of a Python process could not be read.
	Unread string `json:"unread,omitempty"`
}

// State is what the kernel says of a process.
type State string

// The states.
const (
	Busy State = "busy"
	Idle State = "idle"
	// Blocked is Linux's state D: a wait for a device or a file system, which no signal ends.
	Blocked State = "blocked"
	Stopped State = "stopped"
)

// Thread is one Python thread.
type Thread struct {
	Frames Frames `json:"frames"`
}

// mainFrames returns the main thread's frames, or nil.
func (p *Process) mainFrames() Frames {
	if len(p.Threads) == 0 {
		return nil
	}
	return p.Threads[0].Frames
}
