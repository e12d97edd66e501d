package stacks

import (
	"encoding/json"
	"path"
	"slices"
	"time"
)

// Summary is what one member has to compare with the others.
type Summary struct {
	Workers []Workers `json:"workers,omitempty"`
	// Absence is set if there are none.
	Absence Absence `json:"absence,omitempty"`
	// LastOutput is zero if the member does not watch its output.
	LastOutput time.Time `json:"lastOutput,omitzero"`
}

// Workers are a member's processes that are at one position.
type Workers struct {
	Position
	Count int `json:"count"`
	// Worker is the first one's rank under its launcher.
	Worker *int `json:"worker,omitempty"`
}

// Position is where a process is, without what tells it from its peers in any case.
type Position struct {
	// Program is the name of a Python program's own outermost file, or else of the process.
	Program    string `json:"program,omitempty"`
	State      State  `json:"state,omitempty"`
	KernelWait string `json:"kernelWait,omitempty"`
	Unread     string `json:"unread,omitempty"`
	// Frames are the main thread's. With Moving, they are only an example.
	Frames Frames `json:"frames,omitempty"`
	Moving bool   `json:"moving,omitempty"`
	// Launches says that it waits for a Python process of its own. That may be all that the program ever does.
	Launches bool `json:"launches,omitempty"`
	// MayWait says that it may be waiting for a GPU or a peer, wherever its frames are.
	MayWait bool `json:"mayWait,omitempty"`
	// Helpers are those that the main thread may be waiting for.
	Helpers []Helper `json:"helpers,omitempty"`
}

// Helper is a thread or a child process that is stopped, or is in the user's own code.
type Helper struct {
	// Kind is its name for people, such as "DataLoader worker".
	Kind    string `json:"kind"`
	Stopped bool   `json:"stopped,omitempty"`
	Frames  Frames `json:"frames,omitempty"`
}

const threadKind = "thread"

// Absence is why a member has nothing to compare.
type Absence string

// The absences.
const (
	Finished   Absence = "finished"
	NotRunning Absence = "not-running"
	// OnlyLaunches is for a member whose processes are all launchers.
	OnlyLaunches Absence = "only-launches"
	Unanswered   Absence = "unanswered"
	// OldRelease is only ever read, from reports that 80220c9 has stored.
	OldRelease Absence = "old-release"
)

const (
	// maxSummary keeps a summary within one message to the coordinator.
	maxSummary = 128 << 10
	// innerFrames and outerFrames are what a position keeps of a deep stack.
	innerFrames, outerFrames = 32, 16
	maxHelpers               = 4
)

// Summarize leaves out the launchers and the idle helpers, and puts the other processes together by position.
func Summarize(processes []Process) (s Summary) {
	if len(processes) == 0 {
		return Summary{Absence: NotRunning}
	}
	tree := newTree(processes)
	indexOf := map[string]int{}
	size := 0
	for _, p := range tree.workers() {
		position := tree.positionOf(p)
		position.MayWait = mayWait(p, position)
		key := position.key() + encode(position.Helpers)
		if i, known := indexOf[key]; known {
			s.Workers[i].Count++
			s.Workers[i].MayWait = s.Workers[i].MayWait || position.MayWait
			continue
		}
		size += len(encode(position))
		if size <= maxSummary {
			indexOf[key] = len(s.Workers)
			s.Workers = append(s.Workers, Workers{Position: position, Count: 1, Worker: p.Worker})
		}
	}
	if len(s.Workers) == 0 {
		s.Absence = OnlyLaunches
	}
	return s
}

func (t tree) positionOf(p *Process) Position {
	position := Position{Program: p.Name, State: p.State, KernelWait: p.KernelWait, Unread: p.Unread}
	frames, _ := p.mainFrames().sinceFork()
	if len(frames) == 0 {
		return position
	}
	position.Program = programOf(p)
	position.Frames = abridged(frames)
	position.Moving = p.Moving
	position.Launches = t.waitsForChild(p)
	switch {
	case frames.hasCalled("torch/utils/data/dataloader.py"):
		position.Helpers = t.helpersOf(p, "DataLoader worker")
	case frames.hasCalled("multiprocessing/"):
		position.Helpers = t.helpersOf(p, "child process")
	case frames.hasCalled("threading.py"):
		position.Helpers = slices.Concat(threadsOf(p), t.helpersOf(p, "child process"))
	}
	position.Helpers = position.Helpers[:min(len(position.Helpers), maxHelpers)]
	return position
}

// mayWait reports whether another rank may be what holds a process up. An asynchronous operation blocks later than the call that hangs.
func mayWait(p *Process, at Position) bool {
	helper := at.Awaited()
	waitsForAProcess := helper != nil && helper.Kind != threadKind
	if p.State == Stopped || p.State == Blocked || waitsForAProcess {
		return false
	}
	hasThreadInCollective := slices.ContainsFunc(p.Threads, func(t Thread) bool { return t.Frames.Collective() != "" })
	waitsForSuchAThread := hasThreadInCollective && at.Frames.hasCalled("threading.py")
	return p.Accelerated || p.Awaits || waitsForSuchAThread || at.Frames.hidesAWait()
}

func programOf(p *Process) string {
	frames, _ := p.mainFrames().sinceFork()
	return path.Base(frames.entry().File)
}

// helpersOf returns the child processes that stay in the user's code, or are stopped.
func (t tree) helpersOf(parent *Process, kind string) (helpers []Helper) {
	for _, p := range t.below(parent) {
		frames, forked := p.mainFrames().sinceFork()
		if _, inOwnCode := frames.Own(); forked && (p.State == Stopped || inOwnCode) {
			helpers = withHelper(helpers, Helper{Kind: kind, Stopped: p.State == Stopped, Frames: abridged(frames)})
		}
	}
	return helpers
}

func threadsOf(p *Process) (helpers []Helper) {
	for _, thread := range p.Threads[1:] {
		if _, inOwnCode := thread.Frames.Own(); inOwnCode {
			helpers = withHelper(helpers, Helper{Kind: threadKind, Frames: abridged(thread.Frames)})
		}
	}
	return helpers
}

func withHelper(helpers []Helper, h Helper) []Helper {
	if slices.ContainsFunc(helpers, func(other Helper) bool { return other.Stopped == h.Stopped && slices.Equal(other.Frames, h.Frames) }) {
		return helpers
	}
	return append(helpers, h)
}

func abridged(frames Frames) Frames {
	if len(frames) <= innerFrames+outerFrames {
		return frames
	}
	return slices.Concat(frames[:innerFrames], frames[len(frames)-outerFrames:])
}

// key is the same for positions that count as equal, apart from their helpers.
// The use of the processor counts only where there are no frames to go by.
func (p Position) key() string {
	switch {
	case len(p.Frames) == 0:
		return encode(Position{State: p.State, Unread: p.Unread})
	case p.Moving:
		return encode(Position{Program: p.Program, Moving: true, Launches: p.Launches})
	case p.State == Stopped:
		return encode(Position{Frames: p.Frames, State: Stopped})
	}
	return encode(Position{Frames: p.Frames})
}

// Awaited returns the helper that holds the position up, if only one can be it.
func (p Position) Awaited() *Helper {
	if i := slices.IndexFunc(p.Helpers, func(h Helper) bool { return h.Stopped }); i >= 0 || len(p.Helpers) == 1 {
		return &p.Helpers[max(i, 0)]
	}
	return nil
}

// role is the same for helpers that were started for the same work.
func (h Helper) role() string {
	entry := Frame{}
	if len(h.Frames) > 0 {
		entry = h.Frames.entry()
	}
	return entry.File + " " + entry.Function
}

func encode[T any](value T) string {
	data, _ := json.Marshal(value) // these types have only strings, numbers and lists
	return string(data)
}
