package commit

import (
	"cmp"
	"fmt"
	"slices"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// buildGeneration returns the manifest that follows from the members' uploads.
func (c *Committer) buildGeneration(changes []checkpoint.Changes, answers []Answer) *checkpoint.Generation {
	underway := &c.commit
	save := underway.info.Save
	g := &checkpoint.Generation{
		Number: underway.number, Parent: underway.base.Number, SnapshotID: underway.info.ID, Taken: underway.info.At.UTC(),
		Namespace: c.Namespace, Job: c.Job, Run: c.Run, Inherited: c.inheritance(underway.base), InheritedFrom: c.inheritedNumber(underway.base),
		Attempt: save.Attempt, Members: save.Members,
		Evidence: save.Evidence, SaveEnded: save.Ended.UTC(), NothingToResume: save.NothingToResume, BeganAfresh: save.BeganAfresh.UTC(),
		Entries: underway.base.After(changes, c.hasOwnFiles),
	}
	if save.ID == cmp.Or(underway.base.SaveID, underway.base.SnapshotID) {
		g.SaveID = save.ID
	}
	if underway.base.IsInterim() {
		g.Parent = underway.base.Parent
	}
	c.resolveSharedPaths(g, answers)
	g.MarkPeriod(underway.base, c.Every)
	return g
}

// hasOwnFiles reports whether a rank may keep its version of a path beside another's.
func (c *Committer) hasOwnFiles(rank int) bool { return !c.isShared() && c.members.isExpected(rank) }

// resolveSharedPaths handles a path that all members once wrote, and that only some have written in the last save.
// Members that move in step all get the later file. Others keep their own, and users are told.
func (c *Committer) resolveSharedPaths(g *checkpoint.Generation, answers []Answer) {
	shared := map[string]bool{}
	for i := 1; i < len(g.Entries); i++ {
		if g.Entries[i].Path == g.Entries[i-1].Path {
			shared[g.Entries[i].Path] = true
		}
	}
	latest := map[string][]int{}
	for _, a := range answers {
		for _, name := range a.Latest {
			if shared[name] {
				latest[name] = append(latest[name], a.State.Rank)
			}
		}
	}
	isOlder := func(e checkpoint.Entry) bool {
		return e.Kind != checkpoint.Folder && len(latest[e.Path]) > 0 && !slices.Contains(latest[e.Path], e.Rank)
	}
	if c.InStep && !c.Own {
		g.Entries = slices.DeleteFunc(g.Entries, isOlder)
		return
	}
	if g.LogsOnly() {
		return
	}
	c.warnings.sharedPath = ""
	if i := slices.IndexFunc(g.Entries, isOlder); i >= 0 && !c.Own {
		e := g.Entries[i]
		c.warnings.sharedPath = fmt.Sprintf("rank %d has written %s again and rank %d has not, so after a restart each gets its own version; "+
			"if the later one is meant for all, set jobwire.io/framework, or let only one rank write it", latest[e.Path][0], detect.Shown(e.Path), e.Rank)
	}
}

func (c *Committer) isAnothers(g *checkpoint.Generation) bool {
	return g.Number > 0 && (g.Namespace != c.Namespace || g.Job != c.Job)
}

func (c *Committer) errAnothers(g *checkpoint.Generation) error {
	return fmt.Errorf("its generation %d is that of another job, %s/%s; give this job a URL of its own, such as one with {job}, "+
		"or to go on from that one's work, set jobwire.io/checkpoint-from to %s", g.Number, g.Namespace, g.Job, c.URL)
}

// inheritance says whose work a run goes on from, if that may be by accident.
func (c *Committer) inheritance(g *checkpoint.Generation) string {
	switch {
	case g.Number == 0:
		return ""
	case c.isAnothers(g):
		return fmt.Sprintf("generation %d of another job, %s/%s", g.Number, g.Namespace, g.Job)
	case g.Run == c.Run:
		return g.Inherited
	case g.Run != "" && g.Run == c.Claim.Succeeded:
		return fmt.Sprintf("generation %d of an earlier run, which had succeeded", g.Number)
	}
	return ""
}

// inheritedNumber returns the number of the generation that inheritance speaks of, or zero.
func (c *Committer) inheritedNumber(g *checkpoint.Generation) int {
	switch {
	case c.inheritance(g) == "":
		return 0
	case g.Namespace == c.Namespace && g.Job == c.Job && g.Run == c.Run:
		return g.InheritedFrom
	}
	return g.Number
}

// replaceMissingPieces puts pieces that were uploaded again in place of those that the store has lost.
func replaceMissingPieces(g *checkpoint.Generation, lost map[string]bool, answers []Answer) error {
	if len(lost) == 0 {
		return nil
	}
	reuploaded := &checkpoint.Known{}
	for _, a := range answers {
		reuploaded.Add(a.Reuploaded)
		for _, e := range a.Changes.Written {
			reuploaded.Add(e.Pieces)
		}
	}
	for i := range g.Entries {
		e := &g.Entries[i]
		e.Pieces = slices.Clone(e.Pieces)
		for j, piece := range e.Pieces {
			if !lost[piece.Object] {
				continue
			}
			again, found := reuploaded.Find(piece.SHA256, lost)
			if !found {
				return fmt.Errorf("the store has lost a part of %s, and no member has that file; write it again, or delete it", detect.Shown(e.Path))
			}
			e.Pieces[j] = again
		}
	}
	return nil
}
