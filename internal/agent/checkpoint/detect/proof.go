package detect

import (
	"path"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
)

// cachedVerdict is what the formats last said. It holds until the next event.
type cachedVerdict struct {
	format.Verdict
	step, writes int
}

// judge asks the known formats about some writes.
func (d *Detector) judge(writes []*write) format.Verdict {
	if d.verdict.step == d.lastStep() && d.verdict.writes == len(writes) {
		return d.verdict.Verdict
	}
	files := format.Files{Paths: map[string]bool{}, Changed: map[string]time.Time{}, Slack: d.slack, Members: len(d.Ranks)}
	for file, holdings := range d.volume.files.Values() {
		files.Paths[file] = holdings[0].folder
		// A member need not have made the folders of its files in this attempt.
		for folder := path.Dir(file); folder != "." && !files.Paths[folder]; folder = path.Dir(folder) {
			files.Paths[folder] = true
		}
	}
	for _, w := range writes {
		if w.gone {
			continue
		}
		files.Changed[w.path] = latest(files.Changed[w.path], w.lastActiveAt())
		switch w.integrity {
		case snapshotmsg.CutShort:
			files.CutShort = append(files.CutShort, w.path)
		case snapshotmsg.Whole:
			files.Whole = append(files.Whole, w.path)
		}
	}
	d.verdict = cachedVerdict{format.Judge(files), d.lastStep(), len(writes)}
	return d.verdict.Verdict
}

// cutIfProven runs when a file has been written with which a save may end.
func (d *Detector) cutIfProven(last *write) {
	// After a failure, the other programs may save without the one that has failed.
	if d.stopped() && !d.interrupted {
		return
	}
	if d.Marker != "" {
		d.cutAtMarker(last)
	} else {
		d.cutAtFormatsEnd(last)
	}
}

// cutAtMarker takes the program's word. The cut still waits for the files that are being written.
func (d *Detector) cutAtMarker(marker *write) {
	closed := slices.DeleteFunc(pending(d.writes), func(w *write) bool { return w.open })
	if len(closed) == 0 {
		return
	}
	d.releaseOpenFiles(closed, d.now, d.Quiet)
	d.releaseFilesOpenSinceLastMarker()
	save := pending(d.writes)
	for _, s := range slices.Clone(d.rhythm.series) {
		d.rhythm.forget(s)
	}
	d.settle(nil, save)
	d.propose(&proposal{evidence: ByMarker, writes: d.writes, provenAt: marker.endedAt})
}

// releaseFilesOpenSinceLastMarker takes a file that has been open through a whole marked save for no part of one.
func (d *Detector) releaseFilesOpenSinceLastMarker() {
	for _, p := range d.proposals {
		for _, w := range p.writes {
			if w.open {
				d.releaseOpenFile(w)
			}
		}
	}
}

func (d *Detector) cutAtFormatsEnd(last *write) {
	setUnfinished := pending(d.writes)
	closed := slices.DeleteFunc(slices.Clone(setUnfinished), func(w *write) bool { return w.open })
	if len(closed) == 0 {
		return
	}
	verdict := d.judge(closed)
	// Some formats are used for parts of a save, such as the model and then the optimizer. Only a known shape tells when all are there.
	s := d.rhythm.seriesOf[last.name]
	if !verdict.Covers(last.path) || (!verdict.Conclusive && (s == nil || !s.repeated)) {
		return
	}
	covered := slices.DeleteFunc(slices.Clone(closed), func(w *write) bool { return !verdict.Covers(w.path) })
	if len(covered) == 0 {
		return
	}
	d.releaseOpenFiles(covered, d.now, d.Quiet)
	if d.obstacleTo(d.writes, d.now, withProof) != nil {
		return
	}
	if s == nil {
		// What the program wrote before its first save, such as its arguments, is not part of the shape.
		earlier := slices.DeleteFunc(pending(d.writesBefore(covered[0])), func(w *write) bool { return d.rhythm.seriesOf[w.name] != nil })
		if len(earlier) > 0 {
			d.settle(nil, earlier)
		}
	}
	d.settleAll(d.writes)
	d.propose(&proposal{evidence: ByFormat, writes: d.writes, provenAt: last.endedAt})
}
