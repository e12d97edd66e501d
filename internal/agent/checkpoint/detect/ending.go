package detect

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
)

// Ending is how the programs of an attempt have ended.
type Ending int

// The endings, from the one that vouches for the files most to the one that does least.
const (
	// Succeeded is the programs' true success.
	Succeeded Ending = iota
	// ExitedZero is an interruption after which every program exited 0.
	ExitedZero
	// Exited is an interruption after which some program, or a launcher in front of it, exited with another code.
	Exited
	// Killed is an interruption after which a process had to be killed.
	Killed
	// Failed is a failure of a program, or a stall.
	Failed
)

// wellBefore is how long before its writer's end a file must have been closed, for the end not to be what closed it.
const wellBefore = 500 * time.Millisecond

// quickestHandler is less than a program takes to save an archive in a handler and exit.
const quickestHandler = 50 * time.Millisecond

// Finish handles the last events of an attempt. It returns why the last files are in no cut, if they are not.
func (d *Detector) Finish(ending Ending) (uncut string) {
	through := d.now
	for _, e := range d.inbox.waiting {
		through = latest(through, e.At.Add(d.slack))
	}
	d.Advance(through, d.slack)
	d.learnFromRemovals()
	if w := d.unpublishedFoundFile(pending(d.writes)); w != nil && ending == Succeeded {
		return writtenUnseen(w)
	}
	if ending == Succeeded {
		d.cutAsItIs()
		return ""
	}
	if !d.stopped() {
		d.stoppedAt = d.now
		d.aliveUntil = d.now.Add(-deathNotice)
	}
	d.cutIfRoomWasMade()
	d.confirmProposals()
	for len(d.proposals) > 0 {
		d.dropProposal()
	}
	switch last := pending(d.writes); {
	case len(last) > 0 && ending != Failed:
		uncut = d.whyNotLastSave(last, ending)
		if uncut == "" {
			d.cutLastSave()
		}
	case d.onlyLogsChanged():
		// A program that saves by appending has closed its file, and says by its exit code that all is well.
		d.cutLogs(ending == ExitedZero && !d.logs.closedLogAt.IsZero())
	}
	return uncut
}

// cutIfRoomWasMade is for programs that ended between moving a save out of the way and beginning the next, which shows that it had ended.
func (d *Detector) cutIfRoomWasMade() {
	isUnsettled := func(w *write) bool { return !w.settled && !w.dropped }
	closedBefore := func(at time.Time) []*write {
		return slices.DeleteFunc(pending(d.writes), func(w *write) bool { return w.open || (w.text && w.endedAt.After(at)) })
	}
	i := slices.IndexFunc(d.trail, func(s step) bool {
		moved := slices.IndexFunc(s.disturbs, isUnsettled)
		if s.prunes || moved < 0 {
			return false
		}
		// Files of other series, such as metrics, may have been written a moment ago.
		series := d.rhythm.seriesOf[s.disturbs[moved].name]
		own := slices.DeleteFunc(closedBefore(s.at), func(w *write) bool {
			other := d.rhythm.seriesOf[w.name]
			return other != nil && other != series
		})
		return s.at.Sub(lastActiveAt(own)) > burstGap
	})
	if !d.Cycles || d.Marker != "" || i < 0 {
		return
	}
	room := d.trail[i]
	save := closedBefore(room.at)
	if len(save) == 0 {
		return
	}
	d.releaseOpenFiles(save, d.now, 0)
	d.releaseLogsThatSpan(save[0], room)
	// Like a file that is written again, this ends the save of its own series, whatever that lacks.
	for _, g := range d.bySeries(save) {
		if g.series != nil && slices.ContainsFunc(g.writes, func(w *write) bool { return slices.Contains(room.disturbs, w) }) {
			d.settle(g.series, g.writes)
		}
	}
	if len(d.writes) > 0 && d.obstacleTo(d.writes, d.now, withProof) == nil {
		d.settleAll(d.writes)
		d.propose(&proposal{evidence: ByCycle, writes: d.writes})
	}
}

// releaseLogsThatSpan takes out the text files that were open from before a save's write until after room was made for the next save.
// They are logs, which their writer's end may have closed since.
func (d *Detector) releaseLogsThatSpan(saved *write, room step) {
	for _, w := range pending(d.writes) {
		if w.text && w.endedAt.After(room.at) && w.firstStep < saved.firstStep {
			d.releaseOpenFile(w)
		}
	}
}

// cutAsItIs includes everything, since the programs have succeeded.
func (d *Detector) cutAsItIs() {
	for len(d.proposals) > 0 {
		d.dropProposal()
	}
	hasSave := d.uncut || len(d.foreign) > 0 || slices.ContainsFunc(d.writes, func(w *write) bool { return !w.dropped }) ||
		slices.ContainsFunc(d.trail, func(s step) bool { return s.removes || len(s.disturbs) > 0 })
	resumable := !d.logs.closedLogAt.IsZero() || d.logs.database
	p := &proposal{evidence: BySuccess, at: d.now, positions: map[int]int{}, shapes: d.cutShapes}
	if last := pending(d.writes); d.Marker == "" && len(last) > 0 {
		d.settleAll(last)
		p.shapes = d.rhythm.shapes()
	}
	for _, s := range d.trail {
		p.foreign = append(p.foreign, s.foreign...)
	}
	for rank, m := range d.members {
		p.positions[rank] = m.handled
	}
	untaken := d.ready
	d.confirm(p)
	if !hasSave && (untaken == nil || untaken.Evidence == "") {
		d.ready.Evidence = ""
		d.ready.Resumable = resumable || (untaken != nil && untaken.Resumable)
	}
	for _, own := range d.ready.Members {
		own.AsItIs = true
	}
}

func (d *Detector) cutLastSave() {
	evidence := BySIGTERM
	if d.Marker == "" {
		if d.judge(pending(d.writes)).Proven {
			evidence = ByFormat
		}
		d.settleAll(d.writes)
	}
	d.propose(&proposal{evidence: evidence, writes: d.writes, provenAt: d.now})
	d.confirmProposals()
}

// whyNotLastSave says why the files that an interruption has left are no whole save, or returns "".
func (d *Detector) whyNotLastSave(last []*write, ending Ending) string {
	if d.Marker != "" {
		if ending == ExitedZero && d.hasMarkedShape(last) {
			return ""
		}
		return d.unmarked(last)
	}
	if o := d.obstacleTo(d.writes, d.now, withProof); o != nil && (o.kind != inDoubt || d.HasSave || ending != ExitedZero) {
		return o.String()
	}
	if ending == ExitedZero || d.judge(last).Proven {
		return ""
	}
	if ending == Killed {
		return "a process was killed before the save was known to be finished; allow more time with terminationGracePeriodSeconds"
	}
	if !slices.ContainsFunc(last, func(w *write) bool { return !w.beganAt.Before(d.stoppedAt) }) {
		return "the save had begun before SIGTERM, and not every program has exited 0"
	}
	if why := d.doubtAfterSIGTERM(last); why != "" {
		return "the last save is in doubt: " + why
	}
	for _, w := range last {
		if !d.wasClosedByItsWriter(w) {
			return fmt.Sprintf("rank %d closed %s only as it ended, and not every program has exited 0", w.rank, Shown(w.path))
		}
	}
	return ""
}

// doubtAfterSIGTERM compares files with new names that came after SIGTERM with those that came before, whose end was never proven.
func (d *Detector) doubtAfterSIGTERM(last []*write) string {
	var before, after []*write
	for _, w := range last {
		switch {
		case d.rhythm.seriesOf[w.name] != nil:
		case w.beganAt.Before(d.stoppedAt):
			before = append(before, w)
		default:
			after = append(after, w)
		}
	}
	earlier := &series{shape: map[name]extent{}}
	written := shapeOf(after)
	for n, e := range shapeOf(before) {
		if strings.Contains(n.pattern, "#") {
			earlier.shape[n] = extent{1, e.bytes / int64(e.count)}
		}
	}
	if earlier.firstName(func(n name) bool { return written[n].count > 0 }) == nil {
		return ""
	}
	return group{earlier, after}.doubt()
}

// wasClosedByItsWriter reports whether a file of a save on SIGTERM is known to be complete.
func (d *Detector) wasClosedByItsWriter(w *write) bool {
	// A program that SIGTERM has ended at once has no handler, and was in a save of its own accord.
	if w.integrity == snapshotmsg.Whole && (w.beganAt.Before(d.stoppedAt) || d.members[w.rank].endedAt.Sub(d.stoppedAt) >= quickestHandler) {
		return true
	}
	// SIGTERM itself ends a writer that has no handler for it.
	if w.beganAt.Before(d.stoppedAt) {
		return !w.endedAt.After(d.aliveUntil)
	}
	if s := d.rhythm.seriesOf[w.name]; s != nil && w.size > 0 && w.size*int64(s.shape[w.name].count) >= s.shape[w.name].bytes {
		return true
	}
	// A launcher may outlive its workers by seconds, so a file that was open as SIGTERM reached them proves nothing by that.
	if w.wasSeenOpen && w.endedAt.Sub(d.stoppedAt) < deathNotice && d.members[w.rank].lastOpened < w.lastSeq {
		return false
	}
	return d.members[w.rank].endedAt.Sub(w.endedAt) >= wellBefore
}

// hasMarkedShape reports whether unmarked files are just those of the last marked save, less the marker.
func (d *Detector) hasMarkedShape(last []*write) bool {
	if len(d.rhythm.series) != 1 {
		return false
	}
	marked := d.rhythm.series[0]
	written := shapeOf(last)
	differs := marked.firstName(func(n name) bool {
		return !format.IsMarker(n.pattern, patternOf(d.Marker)) && written[n].count != marked.shape[n].count
	})
	isBroken := func(w *write) bool { return w.open || w.integrity == snapshotmsg.CutShort }
	const usualShare = 0.9
	return differs == nil && marked.shrunkIn(last, usualShare) == nil && !slices.ContainsFunc(last, isBroken)
}
