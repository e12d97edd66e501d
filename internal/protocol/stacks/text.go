package stacks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Conclusion says in one sentence who differs, or that nobody does.
func (r *Report) Conclusion() string {
	if differing := r.Differing(); len(differing) > 0 {
		return differenceOf(differing)
	}
	return r.sameness() + r.blindSpot()
}

// blindSpot names what the stacks cannot show, after a semicolon, or returns "".
func (r *Report) blindSpot() string {
	switch {
	case slices.ContainsFunc(r.Groups, func(g Group) bool { return g.Frames.inEventLoop() }):
		return "; the coroutines that wait in asyncio's event loop cannot be seen"
	case len(r.Groups) > 1 && slices.ContainsFunc(r.Groups, func(g Group) bool { return g.MayWait }):
		return "; a rank may be waiting for a GPU or a peer, later than the call that hangs"
	}
	return ""
}

func (r *Report) sameness() string {
	compared := 0
	unseen := false
	unread := false
	moving := false
	for _, g := range r.Groups {
		if g.Absence == "" || g.Absence == Finished {
			compared++
		}
		unseen = unseen || g.Absence == Unanswered || g.Absence == OldRelease
		unread = unread || (g.Absence == "" && len(g.Frames) == 0)
		moving = moving || g.Moving
	}
	switch {
	case compared == 0:
		return "no member had a process to compare"
	case compared > 1 || r.Omitted > 0:
		return "the ranks are in several places, and none stands out"
	case unread:
		return "nothing differs in what the kernel shows"
	case unseen:
		return "nothing differs among the ranks that answered"
	case moving:
		return "nothing differs: no rank stays on one line"
	}
	return "nothing differs"
}

func differenceOf(groups []Group) string {
	const named = 2
	var parts []string
	for _, g := range groups[:min(len(groups), named)] {
		if g.Count > 1 {
			parts = append(parts, fmt.Sprintf("ranks %s differ: they %s", g.RankList(), g.Predicate()))
			continue
		}
		who := g.First.Name
		if g.First.Node != "" {
			who += " on node " + g.First.Node
		}
		parts = append(parts, fmt.Sprintf("rank %d (%s) differs: it %s", g.First.Rank, who, g.Predicate()))
	}
	if len(groups) > named {
		parts = append(parts, "others differ too")
	}
	return strings.Join(parts, "; ")
}

// RankList returns the first few spans, as in "0-16, 18-63".
func (g Group) RankList() string {
	const most = 4
	var texts []string
	listed := 0
	for _, span := range g.Ranks[:min(len(g.Ranks), most)] {
		listed += span[1] - span[0] + 1
		if span[0] == span[1] {
			texts = append(texts, fmt.Sprint(span[0]))
		} else {
			texts = append(texts, fmt.Sprintf("%d-%d", span[0], span[1]))
		}
	}
	if listed < g.Count {
		texts = append(texts, "…")
	}
	return strings.Join(texts, ", ")
}

// Predicate says where the group's ranks are, as in "wait in all_reduce, from train.py:88 step".
func (g Group) Predicate() string {
	verb := func(one, several string) string {
		if g.Count == 1 {
			return one
		}
		return several
	}
	is := verb("is", "are")
	has := verb("has", "have")
	helper := g.Awaited()
	switch {
	case g.Absence == Finished:
		return has + " finished"
	case g.Absence == OnlyLaunches:
		return has + " only a launcher"
	case g.Absence == Unanswered:
		return "did not answer in time"
	case g.Absence == OldRelease:
		return has + " the agent of an earlier release, which reads no stacks"
	case g.Absence != "":
		return has + " no process"
	case len(g.Frames) == 0:
		return is + " " + g.kernelsWord()
	case g.State == Stopped:
		return is + " stopped by a signal, in " + g.Frames.place()
	case g.Moving:
		return is + " running, last seen in " + g.Frames.place()
	case g.Frames.Collective() != "":
		return verb("waits", "wait") + " in " + g.Frames.Collective() + ", from " + g.Frames.ownPlace()
	case helper != nil && helper.Stopped:
		return fmt.Sprintf("%s in %s for a %s that is stopped by a signal", verb("waits", "wait"), g.Frames.ownPlace(), helper.Kind)
	case helper != nil:
		return fmt.Sprintf("%s in %s, in a %s for which %s waits", is, helper.Frames.ownPlace(), helper.Kind, g.Frames.ownPlace())
	case g.State == Blocked:
		return is + " blocked by a device or a file system, in " + g.Frames.place()
	case g.State == Busy:
		return is + " busy in " + g.Frames.place()
	}
	return is + " in " + g.Frames.place()
}

// kernelsWord describes a position that has no frames.
func (p Position) kernelsWord() string {
	text := fmt.Sprintf("%s in %q", p.State, p.Program)
	if p.KernelWait != "" && p.State != Busy && p.State != Stopped {
		text += " (" + p.KernelWait + ")"
	}
	if p.Unread != "" {
		text += ", with no stack since " + p.Unread
	}
	return text
}

// ownPlace returns the user's innermost frame, or else the innermost of all.
func (frames Frames) ownPlace() string {
	own, _ := frames.Own()
	if len(frames) == 0 {
		return "an unknown place"
	}
	return cmp.Or(own, frames[0]).String()
}

// place adds the library's frame that the user's has led to.
func (frames Frames) place() string {
	if called := frames.called(); len(called) > 0 && len(called) < len(frames) {
		return frames.ownPlace() + ", inside " + called[0].String()
	}
	return frames.ownPlace()
}
