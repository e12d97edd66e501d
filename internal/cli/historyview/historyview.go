// Package historyview draws the account of a run in a terminal.
package historyview

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/internal/record/history"
)

const (
	width = 48
	// maxRows keeps a run of any length on one screen.
	maxRows = 8
)

// Document is the output of "jobwire history -o json". It has the newest run first.
type Document struct {
	Runs []Run `json:"runs"`
}

// Run is a history, with what the job's status says.
type Run struct {
	State  string `json:"state"`
	Record string `json:"record,omitempty"`
	history.History
}

// look is how a use is drawn. Its sign tells it from the others with no colour too.
type look struct{ sign, colour, words string }

var looks = map[history.Use]look{
	history.Useful:    {"█", "32", "useful"},
	history.Redone:    {"▒", "33", "redone since the last save"},
	history.Hung:      {"!", "31", "hung"},
	history.Stopping:  {">", "35", "stopping"},
	history.Waiting:   {"·", "90", "waiting for pods"},
	history.Restoring: {"<", "36", "restoring"},
}

// View says how to draw.
type View struct {
	// Wide has a row for every attempt.
	Wide, Colour bool
}

// Runs lists several, and draws the first.
func (v View) Runs(runs []Run) string {
	if len(runs) == 1 {
		return v.run(runs[0])
	}
	rows := [][]string{{"JOB", "RUN", "STATE", "TOOK", "GOODPUT", "RECORD"}}
	for _, r := range runs {
		rows = append(rows, []string{r.Namespace + "/" + r.Job, r.Run, r.State, length(r.Total), percent(r.Goodput), r.Record})
	}
	return status.Table(rows) + "\n" + v.run(runs[0])
}

func (v View) run(r Run) string {
	var text strings.Builder
	if r.Total == 0 {
		return status.Plain(fmt.Sprintf("Job %s: %s, with no time to account for yet", r.Job, r.State)) + "\n"
	}
	fmt.Fprintln(&text, status.Plain(fmt.Sprintf("Job %s, run %s: %s, for %s from %s", r.Job, r.Run, r.State, length(r.End.Sub(r.Start).Seconds()), r.Start.Format(time.RFC3339))))
	fmt.Fprintf(&text, "\n%s\n%s\n", v.timeline(r.History), v.account(r.History))
	fmt.Fprintf(&text, "Goodput: %s.\n", percent(r.Goodput))
	if r.SpareSeconds > 0 {
		fmt.Fprintf(&text, "Its spares have cost up to %s of a pod's time.\n", length(r.SpareSeconds))
	}
	if loss := r.LargestLoss; loss != nil {
		fmt.Fprintf(&text, "The largest loss is %s, %s. To cut it, %s.\n", length(loss.Seconds), looks[loss.Use].words, loss.Advice)
	}
	for _, caveat := range r.Caveats {
		fmt.Fprintf(&text, "Note: %s.\n", caveat)
	}
	return text.String()
}

// row is one line of the timeline.
type row struct {
	name, why string
	spans     []history.Span
}

// rowsOf has a row for each attempt of members that restart together, and else for each member.
func rowsOf(h history.History) (heading string, rows []row) {
	for _, track := range h.Tracks {
		member := row{name: track.Member}
		for _, a := range track.Attempts {
			member.spans = append(member.spans, a.Spans...)
			member.why = cmp.Or(a.Cause, member.why)
			if track.Member == "" {
				rows = append(rows, row{nameOf(a), a.Cause, a.Spans})
			}
		}
		if track.Member == "" {
			return "ATTEMPT", rows
		}
		rows = append(rows, member)
	}
	return "MEMBER", rows
}

func nameOf(a history.Attempt) string {
	if a.Size == 0 {
		return strconv.Itoa(a.Number)
	}
	return fmt.Sprintf("%d, size %d", a.Number, a.Size)
}

func (v View) timeline(h history.History) string {
	heading, rows := rowsOf(h)
	all := row{name: "all"}
	for _, r := range rows {
		all.spans = append(all.spans, r.spans...)
	}
	footer := ""
	if earlier := len(rows) - maxRows; earlier > 0 && !v.Wide {
		rows = rows[earlier:]
		footer = fmt.Sprintf("and %d more; -o wide shows all\n", earlier)
	}
	if len(rows) > 1 {
		rows = append(rows, all)
	}
	names := len(heading)
	for _, r := range rows {
		names = max(names, len(r.name))
	}
	text := fmt.Sprintf("%-*s   %-*s   ENDED BECAUSE\n", names, heading, width, "TIMELINE")
	for _, r := range rows {
		line := fmt.Sprintf("%-*s   %s   %s", names, status.Plain(r.name), v.bar(h, r.spans), status.Plain(r.why))
		text += strings.TrimRight(line, " ") + "\n"
	}
	return text + footer
}

// bar gives each cell the use that has the most of its time.
func (v View) bar(h history.History, spans []history.Span) string {
	cell := h.End.Sub(h.Start).Seconds() / width
	var bar strings.Builder
	for i := range width {
		from := float64(i) * cell
		shares := map[history.Use]float64{}
		for _, span := range spans {
			shares[span.Use] += max(min(span.End.Sub(h.Start).Seconds(), from+cell)-max(span.Start.Sub(h.Start).Seconds(), from), 0)
		}
		if use := slices.MaxFunc(history.Uses, func(a, b history.Use) int { return cmp.Compare(shares[a], shares[b]) }); shares[use] > 0 {
			bar.WriteString(v.sign(use))
		} else {
			bar.WriteString(" ")
		}
	}
	return bar.String()
}

func (v View) account(h history.History) (text string) {
	for _, use := range history.Uses {
		text += fmt.Sprintf("%s %-27s %8s %7s\n", v.sign(use), looks[use].words, length(h.Seconds[use]), percent(h.Seconds[use]/h.Total))
		if use == history.Useful && h.Shrunk > 0 {
			text += fmt.Sprintf("  %-27s %8s %7s\n", "of it, lost to smaller sizes", length(h.Shrunk), percent(h.Shrunk/h.Total))
		}
		if use == history.Useful && h.HeldBack > 0 {
			text += fmt.Sprintf("  %-27s %8s %7s\n", "of it, held back for saves", length(h.HeldBack), percent(h.HeldBack/h.Total))
		}
	}
	return text
}

func (v View) sign(use history.Use) string {
	if !v.Colour {
		return looks[use].sign
	}
	return "\x1b[" + looks[use].colour + "m" + looks[use].sign + "\x1b[0m"
}

func length(seconds float64) string {
	if seconds < time.Minute.Seconds() {
		return fmt.Sprintf("%.1fs", seconds)
	}
	return (time.Duration(seconds+0.5) * time.Second).String()
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }
