package status

import (
	"cmp"
	"fmt"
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
	return out.String() + s.table(rows)
}

// size counts each rank once, and each member that has none.
func size(j Job) int {
	places := sets.New[string]()
	for _, m := range j.Members {
		places.Insert(cmp.Or(number(m.Rank), "pod "+m.Pod))
	}
	return len(places)
}

func number[T int | int32](n *T) string {
	if n == nil {
		return ""
	}
	return fmt.Sprint(*n)
}

func (s Style) headline(j Job) string {
	name := j.Name
	if s.Namespaces {
		name = j.Namespace + "/" + name
	}
	line := fmt.Sprintf("Job %s: %s", name, s.paint(colourOf(j.State), j.State))
	if j.Problem != "" {
		line += ": " + Plain(j.Problem)
	}
	return line + "\n"
}

const red, green, yellow = "31", "32", "33"

func colourOf(state string) string {
	switch state {
	case Running, Spare, Done, Succeeded:
		return green
	case Stuck, Failed, Crashing, NodeLost, Unschedulable, Retrying:
		return red
	}
	return yellow
}

// table is Table with its column STATE in colour, which must come after the aligning.
func (s Style) table(rows [][]string) string {
	lines := strings.SplitAfter(Table(rows), "\n")
	column := slices.Index(rows[0], "STATE")
	for i := 1; i < len(rows) && column >= 0; i++ {
		line := []rune(lines[i])
		at := strings.Index(lines[0], "STATE")
		state := rows[i][column]
		lines[i] = string(line[:at]) + s.paint(colourOf(state), state) + string(line[at+len(state):])
	}
	return strings.Join(lines, "")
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
	return duration.HumanDuration(max(s.Now.Sub(since), 0))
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
