package protocol

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/protocol/stacks"
)

const (
	// GroupPort is where the coordinator listens for holders of the job's key.
	GroupPort = 2023
	// AttemptsPath is the manager's route for an AttemptsReport.
	AttemptsPath = "/v1/attempts"
	// AttemptsAudience is the audience of the token for that route. Programs can read the token, so no other route accepts it.
	AttemptsAudience = "jobwire.io/attempts"
	// ExitPeerFailed is the exit code of a member whose job has failed for good through another's fault.
	ExitPeerFailed = 76
	// CulpritTimeout is how long those members wait at most for the pod that failed first to end.
	CulpritTimeout = 10 * time.Minute
	// NodeVariable has the name of the pod's node, which a Cause gives.
	NodeVariable = "JOBWIRE_NODE_NAME"
	// IPVariable has the pod's address.
	IPVariable = "JOBWIRE_POD_IP"
	// MaxHistory is how many attempts are remembered.
	MaxHistory = 32
	// MaxMissing is how many ranks a report names.
	MaxMissing = 256
	// MaxNamed is the largest group whose members learn each other's addresses without DNS. That costs the square of its size.
	MaxNamed = 512
	// MarksPerAttempt is how often a container's log has each AttemptLine: once for each stream.
	MarksPerAttempt = 2
)

// AttemptLine marks an attempt's start in a container's log.
func AttemptLine(number int) string { return fmt.Sprintf("%sattempt %d starts", MessagePrefix, number) }

// CutAttemptLine finds that mark at a line's end, where it is if the last attempt has left its own line open.
func CutAttemptLine(line string) (before string, number int, found bool) {
	line = strings.TrimRight(line, "\r\n")
	at := max(strings.LastIndex(line, MessagePrefix), 0)
	_, _ = fmt.Sscanf(line[at:], MessagePrefix+"attempt %d", &number) // the comparison decides
	return line[:at], number, line[at:] == AttemptLine(number)
}

// Restarts is a pod's part in restarting together.
type Restarts struct {
	Max        int      `json:"max"`
	Containers []string `json:"containers"`
	// EtcHosts says that the wrapper writes the group's addresses to /etc/hosts.
	EtcHosts bool `json:"etcHosts,omitempty"`
	// Sizes is nil without jobwire.io/size.
	Sizes Sizes `json:"sizes,omitempty"`
	// Protocol is the PeerProtocol of the webhook that wired the pod.
	Protocol int `json:"protocol,omitempty"`
}

// Group tells a pod about the members that restart together.
type Group struct {
	// Epoch changes when the group is made of other workloads, and the count of attempts then starts again.
	Epoch string `json:"epoch"`
	// Coordinator is the fully qualified name of the member with the rank CoordinatorRank.
	Coordinator     string `json:"coordinator"`
	CoordinatorRank int    `json:"coordinatorRank"`
	// CoordinatorPod and Term are those of a Sizing. WasSpare comes with the Verdict, for a pod that had no rank in the last attempt.
	CoordinatorPod string `json:"coordinatorPod,omitempty"`
	Term           int    `json:"term,omitempty"`
	WasSpare       bool   `json:"wasSpare,omitempty"`
	// Ranks has the first and last of each span of ranks. Only the coordinator gets them.
	Ranks [][2]int `json:"ranks,omitempty"`
	// Goals come from a successPolicy. An attempt has succeeded once all are reached. Only the coordinator gets them.
	Goals []Goal `json:"goals,omitempty"`
	// MoveAfter is the least jobwire.io/move-after. Considered counts the attempts after which no member is left to move. Only the coordinator gets them.
	MoveAfter  int `json:"moveAfter,omitempty"`
	Considered int `json:"considered,omitempty"`
	// Optional says that the Goals can be reached without this pod.
	Optional bool `json:"optional,omitempty"`
	// RoleSize is the size of the pod's own role. A program's variables do not follow a change of it.
	RoleSize int `json:"roleSize"`
	// Stage is how many roles must be up, one after another, before this pod's program starts.
	// Awaited says that another role waits for this one.
	Stage   int  `json:"stage,omitempty"`
	Awaited bool `json:"awaited,omitempty"`
	// Fatal has, by container, the exit codes that the Job's podFailurePolicy answers with FailJob.
	Fatal map[string][]byte `json:"fatal,omitempty"`
	// Sidecars is set for a pod that shares a checkpoint.
	Sidecars *Sidecars `json:"keepers,omitempty"`
	// Verdict is set for a pod that may not have heard it from the coordinator. After a failure it also says that the pod may exit,
	// since the one that failed first has ended. Saved says that an earlier pod has saved this member's outputs.
	Verdict *Verdict `json:"verdict,omitempty"`
	Saved   bool     `json:"saved,omitempty"`
}

// Joining is what a pod of a group is told once, as it is ungated.
type Joining struct {
	UID     string    `json:"uid"`
	Host    string    `json:"host"`
	Ungated time.Time `json:"released"`
	// Tally is that of the epoch Epoch.
	Epoch string `json:"epoch,omitempty"`
	Tally Tally  `json:"tally,omitzero"`
	// Stopped is the UID of the member's last pod, if its kubelet has seen it stop. Died says why, if it failed by itself.
	Stopped string `json:"stopped,omitempty"`
	Died    *Cause `json:"died,omitempty"`
}

// Tally counts a group's attempts. Every member carries one, so that the loss of any loses nothing.
type Tally struct {
	// Started attempts are Settled once it is known whether they use a restart.
	Started  int `json:"started,omitempty"`
	Settled  int `json:"settled,omitempty"`
	Restarts int `json:"restarts,omitempty"`
	// Quick counts the quick failures in a row.
	Quick int `json:"quick,omitempty"`
}

// Later returns the more recent of two tallies.
func (t Tally) Later(other Tally) Tally {
	if cmp.Or(other.Started-t.Started, other.Settled-t.Settled) > 0 {
		return other
	}
	return t
}

// Attempt is one run of all programs.
type Attempt struct {
	Number  int       `json:"number"`
	Started time.Time `json:"started,omitzero"`
	// Size and Seats are for a job with jobwire.io/size. Only the last attempt has the seat of each rank.
	Size  int   `json:"size,omitempty"`
	Seats []int `json:"seats,omitempty"`
	// Preparing says that some program has yet to be started. Launched is when the last one was. Stored attempts may have neither.
	Preparing bool      `json:"preparing,omitempty"`
	Launched  time.Time `json:"launched,omitzero"`
	// ResumedFrom is when the save ended that they started from. It is zero if they started afresh.
	ResumedFrom time.Time `json:"resumedFrom,omitzero"`
	// Quiet is its last progress, if it is silent, or stalled or lost a member under a stall-timeout. Idle is when its processes had ended.
	Quiet time.Time `json:"quiet,omitzero"`
	Idle  time.Time `json:"idle,omitzero"`
	// Silence is what the stacks show of an attempt that has long shown no progress. It is empty again once there is some.
	Silence string `json:"silence,omitempty"`
	// Unkillable names a member whose process has outlived SIGKILL.
	Unkillable *Cause `json:"unkillable,omitempty"`
	// PodDeleted says that a Job's pod was deleted without being disrupted, so that the Job delays its replacement.
	PodDeleted bool `json:"podDeleted,omitempty"`
	// Stopped is when its programs were told to stop, and Suspected the cause as it was known then. Ended is when it was settled.
	Stopped   time.Time `json:"stopped,omitzero"`
	Suspected *Cause    `json:"suspected,omitempty"`
	Ended     time.Time `json:"ended,omitzero"`
	// Cause is absent while it runs, and if it succeeded.
	Cause *Cause `json:"cause,omitempty"`
	// Final says that the job has failed for good with it.
	Final bool `json:"final,omitempty"`
	// Recorded is when the manager heard of its end, by its own clock.
	Recorded time.Time `json:"recorded,omitzero"`
}

// Reason returns why the attempt has ended, as far as is known yet, or nil.
func (a Attempt) Reason() *Cause {
	if a.Ended.IsZero() {
		return a.Suspected
	}
	return a.Cause
}

// IsSilent reports whether the attempt runs, and has long shown no progress.
func (a Attempt) IsSilent() bool { return a.Silence != "" && a.Stopped.IsZero() && a.Ended.IsZero() }

// after returns the attempt with what an earlier report said of it, which a new coordinator does not know.
func (a Attempt) after(earlier Attempt) Attempt {
	if a.Started.IsZero() {
		a.Preparing = earlier.Preparing
		a.Launched = earlier.Launched
		a.ResumedFrom = earlier.ResumedFrom
		a.Size = earlier.Size
		a.Seats = earlier.Seats
		a.Quiet = earlier.Quiet
		a.Silence = earlier.Silence
	}
	a.Unkillable = cmp.Or(earlier.Unkillable, a.Unkillable)
	a.PodDeleted = earlier.PodDeleted
	a.Idle = cmp.Or(earlier.Idle, a.Idle)
	a.Started = cmp.Or(earlier.Started, a.Started)
	a.Stopped = cmp.Or(earlier.Stopped, a.Stopped)
	seen := earlier.Suspected
	switch {
	case a.Ended.IsZero():
		a.Suspected = cmp.Or(seen, a.Suspected)
	case !isInterruption(seen) || !isInterruption(a.Cause):
	case seen.Kind == Suspended || (a.Cause.isGuess() && !seen.isGuess()):
		a.Cause = seen
	}
	return a
}

// Verdict is a group's end.
type Verdict struct {
	Attempt int `json:"attempt"`
	// Cause is absent after success.
	Cause *Cause `json:"cause,omitempty"`
}

// AttemptsReport is what a member tells the manager, which answers with the Verdict that stands, or null.
type AttemptsReport struct {
	Epoch   string    `json:"epoch"`
	Tally   Tally     `json:"tally"`
	History []Attempt `json:"history,omitempty"`
	Verdict *Verdict  `json:"verdict,omitempty"`
	// Missing are the ranks that the next attempt waits for. Lost are those that have been silent for long enough to have stopped.
	Missing []int `json:"missing,omitempty"`
	Lost    []int `json:"lost,omitempty"`
	// Waits has the other ranks whose programs do not run.
	Waits      []RankWait   `json:"waits,omitempty"`
	Unkillable []Unkillable `json:"unkillable,omitempty"`
	// Stacks are those of the last stalls. The manager stores them apart from the rest.
	Stacks []*stacks.Report `json:"stacks,omitempty"`
}

// MaxStacks is how many stalls' stacks a report carries.
const MaxStacks = 4

// MaxUnkillable is how many such processes a report names.
const MaxUnkillable = 16

// Valid keeps a report, which a program could forge, from filling a ConfigMap or a metric's labels.
func (r AttemptsReport) Valid() bool {
	const maxCause, maxProcess = 1536, 256
	invalid := func(c *Cause) bool { return c != nil && (c.String() == "" || len(Encode(c)) > maxCause) }
	switch {
	case len(r.History) > MaxHistory+1, len(r.Missing) > MaxMissing, len(r.Lost) > MaxMissing, len(r.Waits) > len(waitTexts), len(r.Unkillable) > MaxUnkillable:
	case len(r.Stacks) > MaxStacks, slices.ContainsFunc(r.Stacks, func(s *stacks.Report) bool { return s == nil || len(Encode(s)) > stacks.MaxReport }):
	case r.Verdict != nil && invalid(r.Verdict.Cause):
	case slices.ContainsFunc(r.History, func(a Attempt) bool { return invalid(a.Cause) || invalid(a.Suspected) }):
	case slices.ContainsFunc(r.History, func(a Attempt) bool {
		return invalid(a.Unkillable) || len(a.Silence) > maxCause || len(a.Seats) > MaxNamed
	}):
	case slices.ContainsFunc(r.Waits, func(w RankWait) bool { return w.Kind.String() == "" || len(w.Ranks) > MaxSpans }):
	case slices.ContainsFunc(r.Unkillable, func(u Unkillable) bool { return len(Encode(u)) > maxProcess }):
	default:
		return true
	}
	return false
}

// Attempts is all that a group has reported, as the manager stores it.
type Attempts struct {
	Version int `json:"v"`
	// Workloads are the UIDs of those that make the epoch.
	Workloads []string `json:"workloads,omitempty"`
	// SkipsBackoff tells "jobwire status" that the manager has the chart value rbac.skipBackoff.
	SkipsBackoff bool `json:"skipsBackoff,omitempty"`
	// Irreplaceable tells it why the manager does not replace the pods that an upgrade has outdated.
	Irreplaceable string `json:"irreplaceable,omitempty"`
	AttemptsReport
	// LostAt is when Lost was last confirmed, and Decided when the Verdict was recorded.
	LostAt  time.Time `json:"lostAt,omitzero"`
	Decided time.Time `json:"decided,omitzero"`
	Sizing  Sizing    `json:"sizing,omitzero"`
	// LackingSince is when the next attempt began to lack members, under jobwire.io/replace-timeout.
	LackingSince time.Time `json:"lackingSince,omitzero"`
}

// AttemptsKey is the key of the ConfigMap that holds them.
const AttemptsKey = "attempts.json"

// LostFor is how long a report of lost ranks holds. Members repeat it well before.
const LostFor = time.Minute

// ParseAttempts takes a text that is empty or damaged for no attempts, since the members report them again.
func ParseAttempts(text string) (a Attempts) {
	if json.Unmarshal([]byte(text), &a) != nil {
		return Attempts{}
	}
	return a
}

// Seats returns that of each rank in the last attempt of a job with jobwire.io/size.
func (a Attempts) Seats() []int {
	for _, attempt := range slices.Backward(a.History) {
		if attempt.Seats != nil {
			return attempt.Seats
		}
	}
	return nil
}

// Running returns the number of the last attempt, and reports whether nothing is known of its end.
func (a Attempts) Running() (number int, runs bool) {
	if len(a.History) == 0 {
		return 0, false
	}
	last := a.History[len(a.History)-1]
	return last.Number, last.Stopped.IsZero() && last.Ended.IsZero()
}

// With returns the attempts after a report from a member of their epoch. A verdict is never changed.
func (a Attempts) With(report AttemptsReport, now time.Time) Attempts {
	// A member may know less of the count than is stored, and still be right about whom it has lost.
	behind := a.Tally.Later(report.Tally) != report.Tally
	tellsOnlyOfLoss := len(report.Lost) > 0 && report.Verdict == nil
	if a.Verdict != nil || (behind && !tellsOnlyOfLoss) {
		return a
	}
	report.Tally = a.Tally.Later(report.Tally)
	history := slices.Clone(a.History)
	for _, attempt := range report.History {
		if !attempt.Ended.IsZero() {
			attempt.Recorded = now.UTC()
		}
		i, found := slices.BinarySearchFunc(history, attempt.Number, func(a Attempt, number int) int { return a.Number - number })
		if !found {
			history = slices.Insert(history, i, attempt)
		} else if history[i].Ended.IsZero() {
			history[i] = attempt.after(history[i])
		}
	}
	// Many members may report the same loss, which must not cost a write each.
	if len(report.Lost) > 0 && (!slices.Equal(a.Lost, report.Lost) || now.Sub(a.LostAt) > LostFor/2) {
		a.LostAt = now.UTC()
	}
	if report.Verdict != nil {
		a.Decided = now.UTC()
	}
	a.AttemptsReport = report
	a.Stacks = nil
	a.History = history[max(len(history)-MaxHistory, 0):]
	for i := range max(len(a.History)-2, 0) {
		a.History[i].Seats = nil
	}
	return a
}

func isInterruption(cause *Cause) bool { return cause != nil && !cause.Failure() }
