package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
)

const timelineWidth = 24

// timeline is a stretch of time, drawn in cells.
type timeline struct{ start, end time.Time }

// cell stays within the timeline, since nodes' clocks differ.
func (t timeline) cell(at time.Time) int {
	share := at.Sub(t.start).Seconds() / max(t.end.Sub(t.start), 1).Seconds()
	return int(min(max(timelineWidth*share, 0), timelineWidth))
}

// bar is at least one cell long.
func (t timeline) bar(from, to time.Time, sign string) string {
	first := min(t.cell(from), timelineWidth-1)
	length := max(t.cell(to)-first, 1)
	return strings.Repeat("·", first) + strings.Repeat(sign, length) + strings.Repeat("·", timelineWidth-first-length)
}

func (s Style) endOf(a Attempt) time.Time {
	if a.State == Running {
		return s.Now
	}
	return cmp.Or(a.Ended, a.Started)
}

// attempts draws the last ones along the time that they span, with the moves between them.
func (s Style) attempts(j Job) (rows [][]string, footer string) {
	attempts := j.Attempts
	moves := j.Moves
	if earlier := len(attempts) - maxAttempts; earlier > 0 && !s.Wide {
		moves = slices.DeleteFunc(slices.Clone(moves), func(m Move) bool { return m.At.Before(s.endOf(attempts[earlier-1])) })
		attempts = attempts[earlier:]
		footer = fmt.Sprintf("and %d earlier; -o wide shows all\n", earlier)
	}
	var line timeline
	for _, a := range attempts {
		line = timeline{cmp.Or(line.start, a.Started), s.endOf(a)}
	}
	rows = [][]string{{"ATTEMPT", "STATE", "STARTED", "TOOK", "TIMELINE", "WHY"}}
	addMoves := func(before time.Time) {
		for ; len(moves) > 0 && (before.IsZero() || moves[0].At.Before(before)); moves = moves[1:] {
			rows = append(rows, []string{"", "Moved", s.age(moves[0].At), "", line.bar(moves[0].At, moves[0].At, "▲"), moves[0].Why})
		}
	}
	for _, a := range attempts {
		took := ""
		bar := ""
		if !a.Started.IsZero() {
			addMoves(a.Started)
			took = duration.HumanDuration(max(s.endOf(a).Sub(a.Started), 0))
			bar = line.bar(a.Started, s.endOf(a), "█")
		}
		rows = append(rows, []string{number(&a.Number), a.State, s.age(a.Started), took, bar, a.Cause})
	}
	addMoves(time.Time{})
	return rows, footer
}
