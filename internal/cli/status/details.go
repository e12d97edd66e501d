package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"jobwire.io/jobwire/internal/protocol"
)

// These keep a job of any size on one screen, unless the style is wide.
const (
	maxMembers  = 16
	maxGroups   = 8
	maxAttempts = 5
	maxOthers   = 3
)

// Details returns one job: its members, attempts, checkpoints and outputs.
func (s Style) Details(j Job) string {
	text := s.headline(j)
	warnings, rest := first(s, j.Warnings, maxOthers)
	for _, warning := range warnings {
		text += s.paint(yellow, "Warning: ") + Plain(warning) + "\n"
	}
	text += rest
	if j.Size != "" {
		text += j.Size + "\n"
	}
	members := s.members
	if len(j.Members) > maxMembers && !s.Wide {
		members = s.groups
	}
	for _, section := range []func(Job) ([][]string, string){members, s.attempts, s.checkpoints, s.outputs} {
		if rows, footer := section(j); len(rows) > 1 {
			text += "\n" + s.table(rows) + footer
		}
	}
	switch {
	case !j.RecordedAt.IsZero():
		text += fmt.Sprintf("\nThis is from the record %s, as of %s ago.\n", Plain(j.Record), s.age(j.RecordedAt))
	case j.Record != "":
		text += "\nIts record is " + Plain(j.Record) + "\n"
	}
	return text
}

// first returns as many items as fit, and a line for the rest.
func first[T any](s Style, items []T, most int) (shown []T, rest string) {
	if s.Wide || len(items) <= most {
		return items, ""
	}
	return items[:most], fmt.Sprintf("and %d more; -o wide shows all\n", len(items)-most)
}

func (s Style) members(j Job) (rows [][]string, footer string) {
	rows = [][]string{{"ROLE", "RANK", "HOST", "NODE", "STATE", "POD", "IP", "EXIT", "RESTARTS", "OUTPUT", "SINCE", "WHY"}}
	for _, m := range j.Members {
		if m.AttemptRank != nil && *m.AttemptRank != *m.Rank {
			m.WaitingFor = cmp.Or(m.WaitingFor, fmt.Sprintf("its program has rank %d", *m.AttemptRank))
		}
		rows = append(rows, []string{m.Role, number(m.Rank), m.Host, m.Node, m.State, m.Pod, m.IP, number(m.ExitCode), number(&m.Restarts), s.age(m.LastOutput), s.age(m.Since), m.WaitingFor})
	}
	for i := range rows {
		if !s.Wide {
			rows[i] = slices.Delete(rows[i], 5, 7)
		}
	}
	return rows, ""
}

// groups has a row for the members of each role and state, with those in trouble first.
func (s Style) groups(j Job) (rows [][]string, footer string) {
	byKind := map[[2]string][]Member{}
	for _, m := range j.Members {
		byKind[[2]string{m.Role, m.State}] = append(byKind[[2]string{m.Role, m.State}], m)
	}
	urgency := func(members []Member) int {
		return slices.Index([]string{red, yellow, green}, colourOf(members[0].State))
	}
	groups, footer := first(s, slices.SortedFunc(maps.Values(byKind), func(a, b []Member) int {
		return cmp.Or(urgency(a)-urgency(b), cmp.Compare(a[0].Role, b[0].Role), cmp.Compare(a[0].State, b[0].State))
	}), maxGroups)
	rows = [][]string{{"ROLE", "MEMBERS", "STATE", "RANKS", "WHY"}}
	for _, members := range groups {
		rows = append(rows, []string{members[0].Role, strconv.Itoa(len(members)), members[0].State, ranksOf(members), s.example(members)})
	}
	return rows, footer
}

// ranksOf writes the first few spans of ranks, which are in order.
func ranksOf(members []Member) string {
	const most = 3
	var spans [][2]int
	for _, m := range members {
		if m.Rank != nil {
			spans = protocol.ExtendSpans(spans, *m.Rank)
		}
	}
	var texts []string
	for _, span := range spans[:min(len(spans), most)] {
		texts = append(texts, strings.Join(slices.Compact([]string{strconv.Itoa(span[0]), strconv.Itoa(span[1])}), "-"))
	}
	if len(spans) > most {
		texts = append(texts, "…")
	}
	return strings.Join(texts, ",")
}

// example returns the members' transfers together, or else the first one's cause.
func (s Style) example(members []Member) string {
	var sum protocol.Progress
	for _, m := range members {
		if m.Progress != nil && m.State != Retrying {
			sum = protocol.Progress{Bytes: sum.Bytes + m.Progress.Bytes, Total: sum.Total + m.Progress.Total, Rate: sum.Rate + m.Progress.Rate}
		}
	}
	switch m := members[0]; {
	case sum != protocol.Progress{}:
		return "together " + sum.String()
	case m.WaitingFor == "":
		return s.longestSilence(members)
	default:
		return cmp.Or(m.Pod, m.Host) + ": " + m.WaitingFor
	}
}

// longestSilence names the member whose last output is the oldest, or returns "".
func (s Style) longestSilence(members []Member) string {
	members = slices.DeleteFunc(slices.Clone(members), func(m Member) bool { return m.LastOutput.IsZero() })
	if len(members) == 0 {
		return ""
	}
	m := slices.MinFunc(members, func(a, b Member) int { return a.LastOutput.Compare(b.LastOutput) })
	return fmt.Sprintf("%s last printed %s ago, the longest of %d that were asked", m.Pod, s.age(m.LastOutput), len(members))
}

// checkpoints shows the oldest, if there are too many.
func (s Style) checkpoints(j Job) (rows [][]string, footer string) {
	checkpoints, footer := first(s, slices.SortedStableFunc(slices.Values(j.Checkpoints), func(a, b Checkpoint) int { return a.Taken.Compare(b.Taken) }), maxOthers)
	rows = [][]string{{"CHECKPOINT", "GENERATION", "AGE"}}
	for _, c := range checkpoints {
		rows = append(rows, []string{c.URL, strings.TrimLeft(number(&c.Generation), "0"), s.age(c.Taken)})
		if c.Aside != "" {
			footer = strings.TrimSpace(fmt.Sprintf("%s\n%s has %s of files that were set aside, which you may delete.", footer, c.Aside, protocol.Bytes(c.AsideBytes)))
		}
	}
	return rows, footer
}

func (s Style) outputs(j Job) (rows [][]string, footer string) {
	most := maxMembers
	if len(j.Members) > maxMembers {
		most = maxOthers
	}
	members, footer := first(s, slices.DeleteFunc(slices.Clone(j.Members), func(m Member) bool { return len(m.Outputs) == 0 }), most)
	rows = [][]string{{"POD", "OUTPUTS"}}
	for _, m := range members {
		rows = append(rows, []string{m.Pod, cmp.Or(m.Outcome, "to be saved to "+strings.Join(slices.Compact(slices.Sorted(maps.Values(m.Outputs))), ", "))})
	}
	return rows, footer
}
