package detect

import (
	"path"
	"slices"
	"strings"
	"time"
)

// secondPassGap is the longest pause after which a file that is written again may still be part of the same save,
// as when a program fills in a header.
const secondPassGap = 50 * time.Millisecond

// place fits a write that has begun, or has got its final name, into what is known. It may show that an earlier save has ended.
func (d *Detector) place(w *write) {
	if d.Marker != "" {
		return
	}
	r := &d.rhythm
	s := r.seriesOf[w.name]
	if s != nil && !s.begunNames[w.name] {
		r.learnSteps(w.name, anyGroup)
	}
	w.key = r.keyOf(w)
	switch earlier := d.setUnfinished[w.key]; {
	case earlier == nil || earlier == w:
		d.endIfComplete(w)
	case w.found:
		d.drop(earlier)
		d.uncut = true
	case earlier.found:
		d.findRhythm(earlier, w)
	case d.isSecondPass(earlier, w):
		d.drop(earlier)
		w.secondPass = true
	default:
		d.endCycle(earlier, w)
	}
	// Ending a cycle may have taught the name's steps and series.
	w.key = r.keyOf(w)
	d.setUnfinished[w.key] = w
	if s := r.seriesOf[w.name]; s != nil {
		r.begin(s)
		s.begunNames[w.name] = true
	}
}

// placeAllAgain goes through the setUnfinished writes once more, since more is now known of their names.
func (d *Detector) placeAllAgain() {
	clear(d.setUnfinished)
	for _, w := range pending(d.writes) {
		if !w.settled && !w.dropped {
			d.place(w)
		}
	}
}

// isSecondPass reports whether a file that is written again is still part of the same save.
func (d *Detector) isSecondPass(earlier, w *write) bool {
	if earlier.path != w.path || earlier.open {
		return false
	}
	between := pending(d.writesBefore(w))
	if s := d.rhythm.seriesOf[w.name]; s != nil && s.repeated {
		// In a known series, only a file that nothing has followed can be unfinished.
		lacksParts := s.missingFrom(between) != nil
		isLast := len(between) > 0 && between[len(between)-1] == earlier
		return isLast && w.beganAt.Sub(earlier.endedAt) < secondPassGap && (lacksParts || s.shrunkIn(between, 1) != nil)
	}
	if earlier.secondPass {
		return false
	}
	if earlier.size == 0 && len(between) > 0 && between[len(between)-1] == earlier {
		return true
	}
	_, gap := longestGap(append(between[max(slices.Index(between, earlier), 0):], w))
	return gap < secondPassGap
}

// longestGap returns the write that followed the longest pause among some, and that pause.
func longestGap(writes []*write) (index int, gap time.Duration) {
	var busyUntil time.Time
	for i, w := range writes {
		if pause := w.beganAt.Sub(busyUntil); i > 0 && pause > gap {
			index = i
			gap = pause
		}
		busyUntil = latest(busyUntil, w.lastActiveAt())
	}
	return index, gap
}

// endCycle runs when a file is written again, which proves that the save with its earlier version has ended.
// It proves nothing about the files of other series.
func (d *Detector) endCycle(earlier, w *write) {
	r := &d.rhythm
	s := r.seriesOf[earlier.name]
	if i := slices.IndexFunc(d.trail, func(s step) bool { return !s.prunes && slices.Contains(s.disturbs, earlier) }); i >= 0 {
		d.releaseLogsThatSpan(earlier, d.trail[i])
	}
	before := pending(d.writesBefore(w))
	first := startOfNextSave(before, earlier, w)

	var save, unknown []*write
	for _, other := range pending(d.writesBefore(first)) {
		switch own := r.seriesOf[other.name]; {
		case own == nil && other.open:
		case own == s:
			save = append(save, other)
		case own == nil:
			unknown = append(unknown, other)
		}
	}
	if len(save) == 0 {
		return
	}
	d.releaseOpenFiles(save, first.beganAt, 0)
	d.settle(s, save)
	if len(unknown) > 0 && vouchesFor(totalSize(save), totalSize(unknown)) {
		d.settle(nil, unknown)
	}
	d.cutBefore(first)
	if first != w {
		d.placeAgain(first, w)
	}
}

// placeAgain places the writes from one up to another, which have turned out to be of the next save.
func (d *Detector) placeAgain(first, end *write) {
	for _, w := range pending(d.writesBefore(end)) {
		if w.firstStep >= first.firstStep && !w.settled && !w.dropped {
			d.unindex(w)
			d.place(w)
		}
	}
}

// startOfNextSave returns the write with which the save that repeats a file has begun. That may be before the repetition itself:
// a file that names the newest save, for instance, is written after the new files.
func startOfNextSave(before []*write, earlier, repeat *write) *write {
	at := slices.Index(before, earlier)
	if at < 0 {
		return repeat
	}
	since := append(slices.Clone(before[at:]), repeat)

	// Names that came before the file last time come before it again.
	leading := map[name]int{}
	for _, w := range before[:at] {
		leading[w.name]++
	}
	start := len(since) - 1
	for start > 1 && leading[since[start-1].name] > 0 && since[start-1].name != earlier.name {
		leading[since[start-1].name]--
		start--
	}

	// So do files whose names are not yet final, or begin with the new step.
	newStep := throughFirstNewNumber(earlier.path, repeat.path)
	for start > 1 && (hasTemporaryPart(since[start-1].path) || (newStep != "" && strings.HasPrefix(since[start-1].path, newStep))) {
		start--
	}

	// A program computes between saves, so a save does not begin in the middle of a burst that follows a long pause.
	index, longest := longestGap(since)
	gapAtStart := since[start].beganAt.Sub(lastActiveAt(since[:start]))
	if index > 0 && gapAtStart < burstGap && 10*gapAtStart < longest && longest > secondPassGap {
		start = index
	}
	return since[start]
}

// throughFirstNewNumber returns the start of a path, up to the character after the first number that an earlier path lacks, or "".
func throughFirstNewNumber(earlier, file string) string {
	for _, span := range number.FindAllStringIndex(file, -1) {
		if start := file[:min(span[1]+1, len(file))]; !strings.HasPrefix(earlier, start) {
			return start
		}
	}
	return ""
}

// endIfComplete runs when a write begins that repeats none. If every series is complete by then, the write is not part of them.
func (d *Detector) endIfComplete(w *write) {
	if s := d.rhythm.seriesOf[w.name]; len(d.setUnfinished) == 0 || d.writes[0].found || (s != nil && s.underWay) || len(d.setUnfinished) > d.rhythm.filesUnderWay() {
		return
	}
	if before := d.writesBefore(w); d.obstacleTo(before, w.beganAt, atNextWrite) == nil {
		d.cutBefore(w)
	}
}

// filesUnderWay returns how many files the known series that are being saved should have.
func (r *rhythm) filesUnderWay() (count int) {
	for _, s := range r.series {
		if s.underWay {
			for _, e := range s.shape {
				count += e.count
			}
		}
	}
	return count
}

// settle notes that a save of a series has ended. With no series, its writes found a new one.
func (d *Detector) settle(s *series, save []*write) {
	parts := [][]*write{save}
	if s == nil && d.Marker == "" {
		parts = splitNewSave(save)
	}
	for _, part := range parts {
		d.rhythm.record(s, part)
	}
	for _, w := range save {
		w.settled = true
		d.unindex(w)
	}
}

// splitNewSave takes out of a first save the files that later ones will most likely lack.
func splitNewSave(save []*write) (parts [][]*write) {
	prologue, main := splitPrologue(save)
	isOccasional := func(w *write) bool { return occasionalName.MatchString(w.pattern) }
	occasional := slices.DeleteFunc(slices.Clone(main), func(w *write) bool { return !isOccasional(w) })
	parts = [][]*write{prologue, occasional, slices.DeleteFunc(slices.Clone(main), isOccasional)}
	return slices.DeleteFunc(parts, func(part []*write) bool { return len(part) == 0 })
}

// splitPrologue sets apart the small files that came well before the rest, such as a program's arguments.
func splitPrologue(save []*write) (prologue, main []*write) {
	const smallShare = 8
	total := totalSize(save)
	sofar := int64(0)
	end := 0
	var busyUntil time.Time
	for i, w := range save {
		if i > 0 && smallShare*sofar <= total && w.beganAt.Sub(busyUntil) > burstGap {
			end = i
		}
		sofar += w.size
		busyUntil = latest(busyUntil, w.lastActiveAt())
	}
	// Files in the folder of a save are part of it, however small.
	if end > 0 && path.Dir(save[end-1].path) != "." && path.Dir(save[end-1].path) == path.Dir(save[end].path) {
		end = 0
	}
	return save[:end], save[end:]
}

// settleAll notes that every save among some writes has ended.
func (d *Detector) settleAll(writes []*write) {
	for _, group := range d.bySeries(pending(writes)) {
		d.settle(group.series, group.writes)
	}
}

// cutBefore proposes a cut just before a write, if no save was under way then.
func (d *Detector) cutBefore(next *write) {
	included := d.writesBefore(next)
	if !d.Cycles || len(included) == 0 || next.found || d.obstacleTo(included, next.beganAt, atNextWrite) != nil {
		return
	}
	d.settleAll(included)
	d.propose(&proposal{evidence: ByCycle, writes: included, next: next})
}
