package result

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"jobwire.io/jobwire/internal/protocol"
)

// Entry is what one pod has left in one folder.
type Entry struct {
	*Origin
	Folder string
	State  State
}

// State is how far a pod got with a folder.
type State int

// The states of an entry.
const (
	Whole State = iota
	// Empty is for a member that had nothing to save.
	Empty
	Unfinished
)

// Choice is the entries that a reader should get.
type Choice struct {
	Entries []Entry
	// LeftOut says what else was there. Doubts say why the entries are not the whole result of a run that succeeded.
	LeftOut, Doubts []string
}

// CheckSucceeded fails if there is any doubt.
func (c Choice) CheckSucceeded() error {
	if len(c.Doubts) > 0 {
		return errors.New("#succeeded refuses it: " + strings.Join(c.Doubts, "; "))
	}
	return nil
}

// Choose takes, among the entries of each job that lie side by side, those of its newest run, and of each member the pod that counts.
// It fails if a member of that run has begun to save and not finished. The entries are all that is in the folder within.
func Choose(entries []Entry, within string) (Choice, error) {
	type key struct{ job, folder string }
	var keys []key
	groups := map[key][]Entry{}
	for _, e := range entries {
		k := key{e.Job, e.shared()}
		if groups[k] == nil {
			keys = append(keys, k)
		}
		groups[k] = append(groups[k], e)
	}
	var choice Choice
	for _, k := range keys {
		if err := choice.add(groups[k], len(within) <= len(k.folder)); err != nil {
			return Choice{}, err
		}
	}
	return choice, nil
}

// shared returns the folder that holds the results of all the run's pods.
func (e Entry) shared() string {
	segments := strings.Split(e.Folder, "/")
	end := max(len(segments)-e.Depth, 0)
	// Release 28bd219 recorded no depth, and the member's name shows it.
	if i := slices.IndexFunc(segments, func(s string) bool { return s == e.Author.Member || s == e.Pod }); e.Ungated.IsZero() && i >= 0 {
		end = i
	}
	return strings.Join(segments[:end], "/")
}

func byAge(a, b Entry) int {
	return cmp.Or(cmp.Or(a.Ungated, a.SavedAt).Compare(cmp.Or(b.Ungated, b.SavedAt)), cmp.Compare(a.Pod, b.Pod))
}

func filter(entries []Entry, keep func(Entry) bool) []Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return !keep(e) })
}

// add chooses among one job's entries. all says that they are all that its members can have left.
func (c *Choice) add(entries []Entry, all bool) error {
	results := filter(entries, func(e Entry) bool { return e.State == Whole })
	if len(results) == 0 {
		if i := slices.IndexFunc(entries, func(e Entry) bool { return e.State == Unfinished }); i >= 0 {
			return unfinished(entries[i].Folder)
		}
		return nil
	}
	newest := slices.MaxFunc(results, byAge)
	// The pod that saved last has seen the most of the run.
	witness := slices.MaxFunc(filter(results, func(e Entry) bool { return e.Run == newest.Run && e.inRunOf(newest.Origin) }), func(a, b Entry) int {
		return cmp.Or(a.SavedAt.Compare(b.SavedAt), byAge(a, b))
	})
	inRun := runOf(witness, results)

	var authors []protocol.Author
	var earlier, later []string
	byAuthor := map[protocol.Author][]Entry{}
	for _, e := range entries {
		switch {
		case inRun(e):
			if byAuthor[e.Author] == nil {
				authors = append(authors, e.Author)
			}
			byAuthor[e.Author] = append(byAuthor[e.Author], e)
		case e.State == Whole:
			earlier = append(earlier, e.Folder)
		case e.State == Unfinished && byAge(e, newest) > 0:
			later = append(later, e.Folder)
		}
	}
	c.LeftOut = mention(c.LeftOut, "left out, as from an earlier run", earlier)
	c.LeftOut = mention(c.LeftOut, "a later run has begun to save, and has not finished, in", later)

	members := members{complete: map[string]int{}}
	done := succeededRoles(witness, byAuthor)
	for _, author := range authors {
		// In a Job that is not indexed, a retry need not take the seat of the pod before it.
		if own := byAuthor[author]; done[author.Workload] && !slices.ContainsFunc(own, Entry.succeeded) {
			members.drop(own...)
		} else if err := members.add(own); err != nil {
			return err
		}
	}
	c.Entries = append(c.Entries, members.chosen...)
	c.LeftOut = mention(c.LeftOut, "left out, as from a pod that did not succeed and was replaced", members.replaced)
	c.Doubts = append(c.Doubts, members.doubts(witness, all)...)
	return nil
}

// runOf returns the test for belonging to the run that a result has seen.
func runOf(witness Entry, results []Entry) func(Entry) bool {
	if witness.Run != "" {
		return func(e Entry) bool { return e.inRunOf(witness.Origin) }
	}
	// Release 28bd219 recorded no run. The nearest thing is each role's newest workload.
	role := func(e Entry) string { return e.Author.Member[:strings.LastIndexByte(e.Author.Member, '-')+1] }
	newest := map[string]string{}
	for _, e := range slices.SortedFunc(slices.Values(results), byAge) {
		newest[role(e)] = e.Author.Workload
	}
	return func(e Entry) bool { return newest[role(e)] == e.Author.Workload }
}

func (e Entry) succeeded() bool { return e.State != Unfinished && e.Outcome == Succeeded }

// succeededRoles says, by workload, whether as many members have succeeded as there should be.
func succeededRoles(witness Entry, byAuthor map[protocol.Author][]Entry) map[string]bool {
	successes := map[string]int{}
	done := map[string]bool{}
	for author, entries := range byAuthor {
		if slices.ContainsFunc(entries, Entry.succeeded) {
			successes[author.Workload]++
		}
	}
	for _, role := range witness.Roles {
		done[role.Workload] = role.Members > 0 && successes[role.Workload] >= role.Members
	}
	return done
}

// members gathers the entries of one run.
type members struct {
	chosen []Entry
	// replaced has folders, and the others have pods.
	replaced, failed, interrupted, repeated []string
	// complete counts, by workload, the members that have saved to all their places.
	complete map[string]int
}

// add takes one member's entries. What counts is its successes, or else its last pod's.
func (m *members) add(entries []Entry) error {
	finished := filter(entries, func(e Entry) bool { return e.State != Unfinished })
	if len(finished) == 0 {
		return unfinished(entries[0].Folder)
	}
	if successes := filter(finished, Entry.succeeded); len(successes) > 0 {
		finished = successes
	}
	// A pod that replaces a member after the job's success runs nothing, and so saves nothing.
	if whole := filter(finished, func(e Entry) bool { return e.succeeded() && e.State == Whole }); len(whole) > 0 {
		finished = whole
	}
	best := slices.MaxFunc(finished, byAge)
	places := 0
	for _, e := range entries {
		own := e.samePod(best.Origin)
		switch {
		case own && e.State == Unfinished:
			return unfinished(e.Folder)
		case own:
			places++
		case e.State == Whole && e.Outcome == Succeeded:
			m.repeated = append(m.repeated, e.Pod+" and "+best.Pod)
		default:
			m.drop(e)
		}
		if e.State == Whole && (own || e.Outcome == Succeeded) {
			m.chosen = append(m.chosen, e)
		}
	}
	if places >= best.Places {
		m.complete[best.Author.Workload]++
	}
	if best.Outcome == Interrupted {
		m.interrupted = append(m.interrupted, best.Pod)
	} else if best.Outcome != Succeeded {
		m.failed = append(m.failed, best.Pod)
	}
	return nil
}

func (m *members) drop(entries ...Entry) {
	for _, e := range entries {
		if e.State == Whole {
			m.replaced = append(m.replaced, e.Folder)
		}
	}
}

func (m *members) doubts(witness Entry, all bool) (doubts []string) {
	doubts = mention(doubts, `the run ended as "failed" in pod`, m.failed)
	doubts = mention(doubts, `the run ended as "interrupted" in pod`, m.interrupted)
	doubts = mention(doubts, "one member has succeeded twice, and both results are here, from pods", slices.Compact(m.repeated))
	for _, role := range witness.Roles {
		if found := m.complete[role.Workload]; all && found < role.Members {
			doubts = append(doubts, fmt.Sprintf("members are missing: %d of the %d in role %s of job %s have saved", found, role.Members, role.Name, witness.Job))
		}
	}
	return doubts
}

// mention adds a note on some names, if there are any.
func mention(notes []string, what string, names []string) []string {
	const most = 4
	switch {
	case len(names) == 0:
		return notes
	case len(names) > most:
		return append(notes, fmt.Sprintf("%s: %s and %d more", what, strings.Join(names[:most], ", "), len(names)-most))
	}
	return append(notes, what+": "+strings.Join(names, ", "))
}

func unfinished(folder string) error {
	return fmt.Errorf("%s holds no result of the job's newest run: saving began there and has not finished", folder)
}
