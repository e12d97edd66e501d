package detect

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
)

// occasion is why a cut is being considered. It decides how long files must have been left alone.
type occasion int

const (
	// whenQuiet needs the quiet time, or less for a save that is like earlier ones.
	whenQuiet occasion = iota
	// atNextWrite needs no time for a save that is like earlier ones, since the program has gone on to something else.
	atNextWrite
	// withProof needs no time.
	withProof
)

// obstacleKind is a reason why a moment is not the end of a save.
type obstacleKind int

const (
	stillOpen obstacleKind = iota
	notQuiet
	inDoubt
	unfinished
)

// obstacle is why a moment is not the end of a save.
type obstacle struct {
	kind obstacleKind
	// file is the one that shows it, and why a sentence for the kinds inDoubt and unfinished.
	file *write
	why  string
}

// maxRemovalPause is how long a save that has been removed is expected to be written again.
const maxRemovalPause = time.Minute

// group is the setUnfinished writes of one series. The series is nil for names that are new.
type group struct {
	series *series
	writes []*write
}

func (d *Detector) bySeries(writes []*write) (groups []group) {
	for _, w := range writes {
		s := d.rhythm.seriesOf[w.name]
		i := slices.IndexFunc(groups, func(g group) bool { return g.series == s })
		if i < 0 {
			i = len(groups)
			groups = append(groups, group{series: s})
		}
		groups[i].writes = append(groups[i].writes, w)
	}
	return groups
}

// obstacleTo returns why a cut that includes some writes would not be the end of a save, or nil.
func (d *Detector) obstacleTo(included []*write, at time.Time, occasion occasion) *obstacle {
	setUnfinished := pending(included)
	if i := slices.IndexFunc(setUnfinished, func(w *write) bool { return w.open || (w.endedAt.After(at) && occasion != withProof) }); i >= 0 {
		return &obstacle{kind: stillOpen, file: setUnfinished[i]}
	}
	groups := d.bySeries(setUnfinished)
	for _, g := range groups {
		if at.Sub(latest(lastActiveAt(g.writes), d.Since)) < d.quietFor(g, occasion) {
			return &obstacle{kind: notQuiet, file: g.writes[len(g.writes)-1]}
		}
	}
	for _, g := range groups {
		if doubt := g.doubt(); doubt != "" {
			return &obstacle{kind: inDoubt, file: g.writes[0], why: doubt}
		}
	}
	if w := cmp.Or(d.unpublishedFoundFile(setUnfinished), d.unreplacedPart(included)); w != nil {
		return &obstacle{kind: inDoubt, file: w, why: writtenUnseen(w)}
	}
	if n := d.removedSave(included, at); n != nil {
		return &obstacle{kind: inDoubt, why: fmt.Sprintf("rank %d has removed %s, and not yet written it again", n.rank, Shown(n.pattern))}
	}
	if len(setUnfinished) > 0 {
		if sign := d.judge(setUnfinished).Unfinished; sign != "" {
			return &obstacle{kind: unfinished, why: sign}
		}
	}
	return nil
}

// quietFor returns how long the files of a group must have been left alone.
func (d *Detector) quietFor(g group, occasion occasion) time.Duration {
	isUsual := d.Cycles && !g.writes[0].found && g.series != nil && g.series.repeated && g.series.missingFrom(g.writes) == nil && g.series.shrunkIn(g.writes, 1) == nil
	switch {
	case occasion == withProof || (isUsual && occasion == atNextWrite):
		return 0
	case isUsual:
		return min(shortQuiet, d.Quiet)
	}
	return d.Quiet
}

// doubt says why a group may be only a part of a save, or returns "".
func (g group) doubt() string {
	if i := slices.IndexFunc(g.writes, func(w *write) bool { return w.stalled && w.integrity != snapshotmsg.Whole }); i >= 0 {
		return fmt.Sprintf("rank %d left %s open and unchanged for long before it was closed", g.writes[i].rank, Shown(g.writes[i].path))
	}
	if g.series == nil {
		return ""
	}
	if n := g.series.missingFrom(g.writes); n != nil {
		return fmt.Sprintf("it lacks %s of rank %d, which the save before had", Shown(n.pattern), n.rank)
	}
	// Sizes vary a little from save to save, with compression and with the digits of numbers.
	const usualShare = 0.9
	if n := g.series.shrunkIn(g.writes, usualShare); n != nil {
		return fmt.Sprintf("%s of rank %d is smaller than in the save before", Shown(n.pattern), n.rank)
	}
	return ""
}

// missingFrom returns the first name of which some writes have fewer files than the series' shape, or nil.
func (s *series) missingFrom(writes []*write) *name {
	written := shapeOf(writes)
	return s.firstName(func(n name) bool { return written[n].count < s.shape[n].count })
}

// shrunkIn returns the first name under which some writes have less than a share of the usual bytes, or nil.
// Files that check themselves may have any size, and so may the smallest, which are written in one piece.
func (s *series) shrunkIn(writes []*write, share float64) *name {
	const smallest = 16
	written := shapeOf(writes)
	unchecked := map[name]bool{}
	for _, w := range writes {
		unchecked[w.name] = unchecked[w.name] || w.integrity != snapshotmsg.Whole
	}
	return s.firstName(func(n name) bool {
		now := written[n].bytes
		usual := s.shape[n].bytes
		return unchecked[n] && float64(now) < share*float64(usual) && (usual > smallest || now == 0)
	})
}

func (s *series) firstName(chosen func(name) bool) (first *name) {
	for n := range s.shape {
		if chosen(n) && (first == nil || byName(n, *first) < 0) {
			first = &n
		}
	}
	return first
}

// removedSave returns a name of a series whose last save has just been removed to make room for the next, or nil.
func (d *Detector) removedSave(included []*write, at time.Time) *name {
	for _, s := range d.rhythm.series {
		if s.removedAt.IsZero() || s.removedAt.After(at) || at.Sub(s.removedAt) > maxRemovalPause || !s.repeated {
			continue
		}
		// The cut of the series' own save lies before the removal.
		isOwn := len(included) > 0 && d.rhythm.seriesOf[included[len(included)-1].name] == s
		if n := s.firstName(func(n name) bool { return d.volume.count[n] < s.shape[n].count }); n != nil && !isOwn {
			return n
		}
	}
	return nil
}

// cutIfQuiet proposes a cut if every file has been left alone for long enough.
func (d *Detector) cutIfQuiet() {
	if len(d.writes) == 0 || d.now.Sub(d.writes[len(d.writes)-1].beganAt) < min(shortQuiet, d.Quiet) || d.now.Before(d.nextQuietCheck) {
		return
	}
	// Each check goes through all writes, and a log may bring thousands of events a second.
	d.nextQuietCheck = d.now.Add(quietCheckInterval)
	if closed := slices.DeleteFunc(pending(d.writes), func(w *write) bool { return w.open }); len(closed) > 0 && d.now.Sub(lastActiveAt(closed)) >= d.Quiet {
		d.releaseOpenFiles(closed, d.now, d.Quiet)
	}
	d.releaseOpenTables()
	if d.Marker != "" || len(d.writes) == 0 || d.obstacleTo(d.writes, d.now, whenQuiet) != nil {
		return
	}
	evidence := ByQuiet
	if d.now.Sub(lastActiveAt(d.writes)) < d.Quiet {
		evidence = ByCycle
	}
	d.settleAll(d.writes)
	d.propose(&proposal{evidence: evidence, writes: d.writes})
}

const quietCheckInterval = 100 * time.Millisecond
