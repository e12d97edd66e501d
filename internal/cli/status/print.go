package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Style says how to print.
type Style struct {
	Wide, Namespaces, Colour bool
	// Now is what ages are counted to.
	Now time.Time
}

// Overview returns a line for each job, under the problems of those that have any.
func (s Style) Overview(jobs []Job) string {
	var out strings.Builder
	rows := [][]string{{"NAMESPACE", "JOB", "STATE", "RUNNING", "AGE", "WORKLOADS"}}
	for _, j := range jobs {
		if j.Problem != "" {
			out.WriteString(s.headline(j))
		}
		running := 0
		for _, m := range j.Members {
			if m.State == Running {
				running++
			}
		}
		rows = append(rows, []string{j.Namespace, j.Name, j.State, fmt.Sprintf("%d/%d", running, size(j)), s.age(j.Created), strings.Join(j.Workloads, ", ")})
	}
	if out.Len() > 0 {
		out.WriteString("\n")
	}
	for i := range rows {
		if !s.Namespaces {
			rows[i] = rows[i][1:]
		}
	}
	return out.String() + Table(rows)
}

// size counts each rank once, and each member that has none.
func size(j Job) int {
	places := sets.New[string]()
	for _, m := range j.Members {
		places.Insert(cmp.Or(number(m.Rank), "pod "+m.Pod))
	}
	return len(places)
}

// Details returns one job, its members and its outputs.
func (s Style) Details(j Job) string {
	text := s.headline(j)
	for _, warning := range j.Warnings {
		text += s.paint("33", "Warning: ") + Plain(warning) + "\n"
	}
	members, outputs := [][]string{{"ROLE", "RANK", "HOST", "NODE", "STATE", "POD", "IP", "EXIT", "RESTARTS", "SINCE", "WHY"}}, [][]string{{"POD", "OUTPUTS"}}
	for _, m := range j.Members {
		members = append(members, []string{m.Role, number(m.Rank), m.Host, m.Node, m.State, m.Pod, m.IP, number(m.ExitCode), number(&m.Restarts), s.age(m.Since), m.WaitingFor})
		if len(m.Outputs) > 0 {
			outputs = append(outputs, []string{m.Pod, cmp.Or(m.Outcome, "to be saved to "+strings.Join(slices.Compact(slices.Sorted(maps.Values(m.Outputs))), ", "))})
		}
	}
	for i := range members {
		if !s.Wide {
			members[i] = slices.Delete(members[i], 5, 7)
		}
	}
	attempts := [][]string{{"ATTEMPT", "STATE", "STARTED", "ENDED", "WHY"}}
	for _, a := range j.Attempts {
		attempts = append(attempts, []string{number(&a.Number), a.State, s.age(a.Started), s.age(a.Ended), a.Cause})
	}
	checkpoints := [][]string{{"CHECKPOINT", "GENERATION", "AGE"}}
	for _, c := range j.Checkpoints {
		checkpoints = append(checkpoints, []string{c.URL, strings.TrimLeft(number(&c.Generation), "0"), s.age(c.Taken)})
	}
	for _, rows := range [][][]string{members, attempts, checkpoints, outputs} {
		if len(rows) > 1 {
			text += "\n" + Table(rows)
		}
	}
	return text
}

func number[T int | int32](n *T) string {
	if n == nil {
		return ""
	}
	return fmt.Sprint(*n)
}

func (s Style) headline(j Job) string {
	name, colour := j.Name, "32"
	if s.Namespaces {
		name = j.Namespace + "/" + name
	}
	if j.State == Stuck || j.State == Failed {
		colour = "31"
	}
	line := fmt.Sprintf("Job %s: %s", name, s.paint(colour, j.State))
	if j.Problem != "" {
		line += ": " + Plain(j.Problem)
	}
	return line + "\n"
}

func (s Style) paint(colour, text string) string {
	if !s.Colour {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}

func (s Style) age(since time.Time) string {
	if since.IsZero() {
		return ""
	}
	return duration.HumanDuration(s.Now.Sub(since))
}

// Plain keeps a pod's own text from steering the terminal.
func Plain(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

// Table aligns rows, and shows an empty cell as a dash.
func Table(rows [][]string) string {
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = cmp.Or(Plain(row[i]), "-")
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	w.Flush()
	return out.String()
}
