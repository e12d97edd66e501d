package commit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// warnings is what the committer has to tell users, beyond the failures of its tasks. Each is empty while it is not true.
type warnings struct {
	// absence names a member that is missing.
	absence string
	// attemptWaits says that a program waits for a restore.
	attemptWaits bool
	// member is the first member's own warning.
	member string

	// lastSkipReason is why the last snapshot came to nothing. consecutiveSkips counts those since the last generation, from firstSkipAt on.
	lastSkipReason   string
	consecutiveSkips int
	firstSkipAt      time.Time
	// lastFilesLost is why the files of programs that have succeeded are in no generation.
	lastFilesLost string

	// attempt stands for the rest of the attempt, and inherited for the rest of the run.
	attempt, inherited string
	passedOver         string
	sharedPath         string
	// slowUpload says that the last save took longer to upload than the grace period.
	slowUpload string
}

func (w *warnings) saved(g *checkpoint.Generation) {
	// On a volume that outlives the pods, the files that could not be uploaded may have been an earlier attempt's.
	if g.Evidence == checkpoint.BySuccess {
		w.lastFilesLost = ""
	}
	if !g.LogsOnly() {
		w.consecutiveSkips = 0
	}
	w.setInherited(g.Inherited)
}

func (w *warnings) setInherited(from string) {
	w.inherited = ""
	if from != "" {
		w.inherited = "this job began from " + from + "; if it should have begun afresh, give it a URL of its own, such as one with {run}"
	}
}

func (w *warnings) restored(inherited string, number int, passedOver []string) {
	w.setInherited(inherited)
	w.passedOver = ""
	if len(passedOver) > 0 {
		w.passedOver = fmt.Sprintf("generation %d was restored in place of %s", number, passedOver[0])
	}
}

func (w *warnings) beginAttempt() {
	w.attemptWaits = false
	w.consecutiveSkips = 0
	w.lastFilesLost = ""
	w.attempt = ""
}

func (w *warnings) uploaded(took, grace time.Duration) {
	w.slowUpload = ""
	if grace > 0 && took > grace {
		w.slowUpload = fmt.Sprintf("a save on SIGTERM would be lost: the last save took %s to upload, and the grace period is %s; raise terminationGracePeriodSeconds",
			took.Round(time.Second), grace)
	}
}

// skip notes a snapshot that has come to nothing. afterSuccess says that no other will follow.
func (c *Committer) skip(why string, afterSuccess bool) {
	w := &c.warnings
	if w.consecutiveSkips == 0 {
		w.firstSkipAt = c.now
	}
	w.consecutiveSkips++
	w.lastSkipReason = why
	if afterSuccess {
		w.lastFilesLost = why
	}
}

// updateAbsence names a member that has long been missing while the others need it.
func (c *Committer) updateAbsence(states []State) {
	w := &c.warnings
	w.attemptWaits = wantedAttempt(states) != protocol.AttemptID{}
	w.member = ""
	if i := slices.IndexFunc(states, func(s State) bool { return s.Warning != "" }); i >= 0 {
		w.member = fmt.Sprintf("rank %d: %s", states[i].Rank, states[i].Warning)
	}

	_, missing := c.members.present()
	if missing == "" || !slices.ContainsFunc(states, needsCommitter) {
		c.members.completeAt = c.now
	}
	all := c.members.inOrder()
	switch silent := slices.IndexFunc(all, func(m *remote) bool { return m.silent }); {
	case silent >= 0 && c.members.completeAt != c.now:
		w.absence = fmt.Sprintf("the checkpoint sidecar of rank %d, which is connected and does not answer; its disk or its node may hang", all[silent].Rank)
	case c.now.Sub(c.members.completeAt) > absenceTimeout:
		w.absence = fmt.Sprintf("the checkpoint sidecar of %s, which needs to reach port %d of the lowest rank", missing, protocol.CheckpointPort)
	default:
		w.absence = ""
	}
}

// Status returns what users should know: the newest generation, and the warnings, gravest first.
func (c *Committer) Status() (protocol.CheckpointReport, []string) {
	w := &c.warnings
	report := c.report
	failure := cmp.Or(c.restore.err, c.commit.err, c.poll.err)
	trouble := ""
	switch {
	case w.absence != "" && w.attemptWaits:
		report.Waiting = true
		trouble = "the attempt waits for " + w.absence
	case w.absence != "":
		trouble = "the checkpoint cannot be saved without " + w.absence
	case failure != nil && w.attemptWaits:
		report.Waiting = true
		trouble = "the attempt waits, since the checkpoint cannot be restored: " + failure.Error()
	case failure != nil:
		trouble = protocol.CannotSave + failure.Error()
	default:
		if why := c.whyNoGeneration(); why != "" {
			trouble = "no generation is saved: " + why
		}
	}
	pruning := ""
	if c.prune.err != nil {
		pruning = "old generations could not be removed: " + c.prune.err.Error()
	}
	all := []string{trouble, w.attempt, w.passedOver, w.member, w.sharedPath, c.resumption.warning(), w.slowUpload, w.inherited, pruning}
	return report, slices.DeleteFunc(all, func(text string) bool { return text == "" })
}

// IsFailureToSave reports whether a warning is about the store or the disk, and not about how the programs save.
func IsFailureToSave(warning string) bool { return strings.HasPrefix(warning, protocol.CannotSave) }

func (c *Committer) whyNoGeneration() string {
	// Saves that come faster than they can be held are skipped, which matters only if all are.
	const skipsAreChronic = 10 * time.Second
	w := &c.warnings
	switch {
	case c.watch.isActive() && c.judge.Concern(c.now) != "":
		return c.judge.Concern(c.now)
	case w.lastFilesLost != "":
		return w.lastFilesLost
	case w.consecutiveSkips > 1 && c.now.Sub(w.firstSkipAt) >= skipsAreChronic:
		return w.lastSkipReason
	}
	return ""
}

// CommitterAbsent returns what a member should tell users if it has long had no committer, or "".
// High ranks wait longer, so that a large job does not swamp the manager.
func CommitterAbsent(absence time.Duration, attemptWaits bool, rank, committerRank int) string {
	if absence < 2*absenceTimeout+time.Duration(rank-committerRank)*250*time.Millisecond {
		return ""
	}
	who := fmt.Sprintf("the checkpoint sidecar of rank %d, which the others need to reach on port %d", committerRank, protocol.CheckpointPort)
	if attemptWaits {
		return "the attempt waits for " + who
	}
	return "the checkpoint cannot be saved without " + who
}
