// Package stackview prints stacks for people: the user's own frames in full, and the libraries' folded.
package stackview

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/internal/protocol/stacks"
)

// maxStackLines keeps a report on one screen.
const maxStackLines = 8

// View says how to print.
type View struct {
	// Wide shows every frame of every group.
	Wide bool
	// Past says that the stacks were taken at a stall.
	Past bool
}

// Member is all processes of one rank. Its JSON is the output of "jobwire stacks --rank N -o json".
type Member struct {
	Rank       int         `json:"rank"`
	Pod        string      `json:"pod"`
	Node       string      `json:"node"`
	Containers []Container `json:"containers"`
}

// Container is one of a member's.
type Container struct {
	Name      string           `json:"name"`
	Processes []stacks.Process `json:"processes"`
}

// Report returns a line for each group, the conclusion, and the stack that matters most.
func (v View) Report(r *stacks.Report) string {
	lines := v.heading(r)
	width := 0
	for _, g := range r.Groups {
		width = max(width, len(strconv.Itoa(g.Count)))
	}
	for _, g := range r.Groups {
		lines = append(lines, v.sentence(r, g, width))
	}
	if r.Omitted > 0 {
		lines = append(lines, fmt.Sprintf("and %d smaller groups; --rank shows any rank of a running job", r.Omitted))
	}
	conclusion := r.Conclusion()
	lines = append(lines, "", strings.ToUpper(conclusion[:1])+conclusion[1:]+".")
	shown := slices.Concat(r.Differing(), r.Groups)
	if v.Wide {
		shown = r.Groups
	}
	for _, g := range shown {
		stack := v.position(g.Position)
		if len(stack) == 0 {
			continue
		}
		lines = append(lines, "", fmt.Sprintf("Rank %d, innermost call first:", g.First.Rank))
		if !v.Wide && len(stack) > maxStackLines {
			stack = append(stack[:maxStackLines-1], "  … -o wide shows all")
		}
		lines = append(lines, stack...)
		if !v.Wide {
			break
		}
	}
	return join(lines)
}

// Groups returns each group with its whole stack.
func (v View) Groups(r *stacks.Report) string {
	lines := v.heading(r)
	for _, g := range r.Groups {
		lines = append(lines, v.sentence(r, g, 0))
		lines = append(lines, v.position(g.Position)...)
	}
	return join(lines)
}

func (v View) heading(r *stacks.Report) []string {
	if !v.Past {
		return nil
	}
	return []string{fmt.Sprintf("Attempt %d stalled at %s.", r.Attempt, r.Taken.Format(time.RFC3339)), ""}
}

func (v View) sentence(r *stacks.Report, g stacks.Group, width int) string {
	if g.Count > 1 {
		return fmt.Sprintf("%*d ranks (%s) %s", width, g.Count, g.RankList(), g.Predicate())
	}
	facts := []string{strconv.Itoa(g.First.Rank)}
	if g.First.Worker != nil {
		facts = append(facts, fmt.Sprint("its worker ", *g.First.Worker))
	}
	if g.First.Node != "" {
		facts = append(facts, "on "+g.First.Node)
	}
	if at := g.First.LastOutput; !at.IsZero() {
		when := map[bool]string{false: "ago", true: "before"}[v.Past]
		facts = append(facts, fmt.Sprintf("last output %s %s", duration.HumanDuration(max(r.Taken.Sub(at), 0)), when))
	}
	return fmt.Sprintf("%*d rank  (%s) %s", width, g.Count, strings.Join(facts, ", "), g.Predicate())
}

// position returns the main thread's stack. That of a helper which holds it up comes first.
func (v View) position(p stacks.Position) (lines []string) {
	for _, h := range p.Helpers {
		lines = append(lines, "  in a "+h.Kind+":")
		lines = append(lines, v.frames(h.Frames, "    ")...)
	}
	if len(p.Helpers) == 0 {
		return v.frames(p.Frames, "  ")
	}
	lines = append(lines, "  in the main thread:")
	return append(lines, v.frames(p.Frames, "    ")...)
}

// frames gives each run of libraries' frames one line.
func (v View) frames(frames stacks.Frames, indent string) (lines []string) {
	for len(frames) > 0 {
		f := frames[0]
		folded := 1
		folds := !v.Wide && f.Library
		for folds && folded < len(frames) && frames[folded].Library {
			folded++
		}
		frames = frames[folded:]
		switch {
		case folded > 1:
			lines = append(lines, fmt.Sprintf("%s  [%s, and %d more in libraries]", indent, f, folded-1))
		case f.Library:
			lines = append(lines, fmt.Sprintf("%s  [%s]", indent, f))
		default:
			lines = append(lines, fmt.Sprintf("%s%s:%d %s", indent, f.File, f.Line, f.Function))
		}
	}
	return lines
}

// Member returns every process and thread of one rank.
func (v View) Member(m Member) string {
	var lines []string
	for _, c := range m.Containers {
		lines = append(lines, fmt.Sprintf("Rank %d: container %s of pod %s, on %s", m.Rank, c.Name, m.Pod, m.Node))
		if len(c.Processes) == 0 {
			lines = append(lines, "It has no process.")
		}
		for _, p := range c.Processes {
			lines = append(lines, "", describe(p))
			for i, thread := range p.Threads {
				title := "  main thread:"
				if i > 0 {
					title = fmt.Sprintf("  thread %d:", i)
				}
				lines = append(lines, title)
				lines = append(lines, v.frames(thread.Frames, "    ")...)
			}
		}
	}
	return join(lines)
}

func describe(p stacks.Process) string {
	text := fmt.Sprintf("%s (PID %d, child of %d) is %s, at %d%% of a core", p.Name, p.PID, p.Parent, p.State, p.CPU)
	if p.KernelWait != "" && len(p.Threads) == 0 {
		text += ", in the kernel's " + p.KernelWait
	}
	if p.Python != "" {
		text += "; CPython " + p.Python
	}
	if p.Unread != "" {
		text += "; it has no stack, since " + p.Unread
	}
	return text
}

// join keeps a program's own names from steering the terminal.
func join(lines []string) string {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(status.Plain(line) + "\n")
	}
	return text.String()
}
