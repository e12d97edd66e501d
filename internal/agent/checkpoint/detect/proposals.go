package detect

import (
	"cmp"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
)

// maxProposals bounds the cuts that wait for a file which is never closed.
const maxProposals = 64

// proposal is a cut that waits for its files to be closed, and for a sign that their writers were still alive then.
type proposal struct {
	evidence Evidence
	// writes are those that it adds to the proposal before. next is the first that it leaves out, if that has begun.
	writes []*write
	next   *write
	// provenAt is when a marker or a format vouched for the files that had been closed. It is zero for other evidence.
	provenAt time.Time

	at        time.Time
	positions map[int]int
	foreign   []foreignChange
	shapes    []snapshotmsg.Shape
}

// propose fixes where a cut falls in each member's journal, and takes all before that out of the trail.
func (d *Detector) propose(p *proposal) {
	p.writes = slices.Clone(p.writes)
	d.writes = slices.Clone(d.writes[len(p.writes):])
	p.at = lastActiveAt(p.writes)
	p.shapes = d.rhythm.shapes()

	end := d.endOf(p)
	for _, s := range d.trail[:end] {
		d.members[s.rank].proposed = s.seq
		p.foreign = append(p.foreign, s.foreign...)
	}
	d.trail = slices.Clone(d.trail[end:])
	d.trailStart += end

	p.positions = map[int]int{}
	for rank, m := range d.members {
		p.positions[rank] = m.proposed
		m.opened = slices.DeleteFunc(m.opened, func(w *write) bool { return w.firstStep < d.trailStart })
	}
	if len(d.proposals) == maxProposals {
		d.dropProposal()
	}
	d.proposals = append(d.proposals, p)
}

// endOf returns how many steps of the trail a proposal covers: its writes, and the pruning that followed them.
// It stops before whatever makes room for the next save.
func (d *Detector) endOf(p *proposal) (end int) {
	limit := len(d.trail)
	if p.next != nil {
		limit = p.next.firstStep - d.trailStart
	}
	// Of the saves in a proposal, only the last of each series must stay.
	needed := map[*write]bool{}
	for _, w := range p.writes {
		if w.dropped {
			continue
		}
		end = max(end, min(max(w.firstStep, w.lastStep)-d.trailStart+1, limit))
		if s := d.rhythm.seriesOf[w.name]; s != nil && !w.beganAt.Before(s.beganAt) {
			needed[w] = true
		}
	}
	for i := end; i < limit; i++ {
		s := d.trail[i]
		if slices.ContainsFunc(s.disturbs, func(w *write) bool { return needed[w] }) || (p.next != nil && s.removes && !s.prunes) {
			break
		}
		if p.next == nil || s.removes {
			end = i + 1
		}
	}
	return max(end, 0)
}

// confirmProposals turns the proposals that are safe into cuts, oldest first, and drops those that never will be.
func (d *Detector) confirmProposals() {
	for len(d.proposals) > 0 {
		p := d.proposals[0]
		if slices.ContainsFunc(p.writes, func(w *write) bool { return !w.dropped && (w.open || d.awaitsSignOfLife(p, w)) }) {
			return
		}
		if slices.ContainsFunc(p.writes, func(w *write) bool { return !w.dropped && d.mayBeTorn(p, w) }) || !d.extendToLateWrites(p) {
			d.dropProposal()
			continue
		}
		d.proposals = d.proposals[1:]
		d.confirm(p)
	}
}

// isVouchedFor reports whether a file is known to have been closed by its writer, and not by its writer's death.
func (d *Detector) isVouchedFor(p *proposal, w *write) bool {
	byProof := !p.provenAt.IsZero() && !w.endedAt.After(p.provenAt)
	// A member that goes on to another file is alive, unless it had been told to stop.
	wentOn := d.members[w.rank].lastOpened > w.lastSeq && (!d.stopped() || w.endedAt.Before(d.stoppedAt) || d.liesBetweenSIGTERMAndNextSave(p, w))
	return byProof || wentOn || w.integrity == snapshotmsg.Whole
}

// liesBetweenSIGTERMAndNextSave reports whether a file was written by programs that outlive SIGTERM and go on saving.
func (d *Detector) liesBetweenSIGTERMAndNextSave(p *proposal, w *write) bool {
	return d.interrupted && !w.beganAt.Before(d.stoppedAt) && p.next != nil && p.next.beganAt.Sub(w.endedAt) >= wellBefore
}

func (d *Detector) awaitsSignOfLife(p *proposal, w *write) bool {
	if d.liesBetweenSIGTERMAndNextSave(p, w) {
		return !d.isVouchedFor(p, w) && d.members[w.rank].endedAt.IsZero()
	}
	return !d.stopped() && !d.isVouchedFor(p, w) && d.now.Sub(w.endedAt) < deathNotice+d.slack
}

func (d *Detector) mayBeTorn(p *proposal, w *write) bool {
	if w.integrity == snapshotmsg.CutShort && p.evidence != ByMarker && !w.gone && d.volume.holdingOf(w.path, w.rank).write == w {
		return true
	}
	return d.stopped() && !d.isVouchedFor(p, w) && w.endedAt.After(d.aliveUntil)
}

// extendToLateWrites moves a member's position past its files that were closed after the next save had begun elsewhere.
// It reports false if the member has finished a file of the next save by then.
func (d *Detector) extendToLateWrites(p *proposal) bool {
	for _, w := range p.writes {
		if !w.dropped {
			p.positions[w.rank] = max(p.positions[w.rank], w.lastSeq)
		}
	}
	isIncluded := func(w *write) bool {
		return !w.dropped && !w.open && w.firstSeq <= p.positions[w.rank] && w.lastSeq <= p.positions[w.rank]
	}
	return !slices.ContainsFunc(d.writes, isIncluded) &&
		!slices.ContainsFunc(d.proposals[1:], func(later *proposal) bool { return slices.ContainsFunc(later.writes, isIncluded) })
}

// dropProposal gives up the oldest proposal. The next cut includes what it covered.
func (d *Detector) dropProposal() {
	d.foreign = append(d.foreign, d.proposals[0].foreign...)
	d.proposals = d.proposals[1:]
	d.uncut = true
}

func (d *Detector) confirm(p *proposal) {
	cut := &Cut{At: p.at, Evidence: p.evidence, Resumable: true, Members: map[int]*snapshotmsg.Cut{}, Shapes: p.shapes}
	for _, rank := range d.Ranks {
		m := d.members[rank]
		m.saveBegan = m.cut
		m.cut = max(m.cut, p.positions[rank])
		cut.Members[rank] = &snapshotmsg.Cut{Position: m.cut, SaveBegan: m.saveBegan, StayOpen: m.filesThatStayOpen()}
	}
	for _, change := range slices.Concat(d.foreign, p.foreign) {
		own := cut.Members[change.rank]
		own.Foreign = append(own.Foreign, change.ForeignChange)
	}
	d.foreign = nil
	d.uncut = false
	d.HasSave = true
	d.cutShapes = p.shapes
	if !d.logs.lastAt.After(p.at) {
		d.logs = logActivity{}
	}
	d.offer(cut)
}

// offer makes a cut the one that TakeCut returns. It takes over what belonged to one that was not taken.
func (d *Detector) offer(cut *Cut) {
	if skipped := d.ready; skipped != nil {
		cut.Evidence = cmp.Or(cut.Evidence, skipped.Evidence)
		cut.Resumable = cut.Resumable || skipped.Resumable
		for rank, own := range cut.Members {
			own.Foreign = slices.Concat(skipped.Members[rank].Foreign, own.Foreign)
		}
	}
	d.ready = cut
}
