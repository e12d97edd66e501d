package commit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// restoration is one run of the task restore.
type restoration struct {
	attempt protocol.AttemptID
	// late are those of the members that have not been started for the attempt.
	members, late []*remote
	// tried has the generations that turned out to be damaged, and passedOver says how.
	tried      []int
	passedOver []string
	repaired   bool
	// newest is the highest number in the store, if that has been listed.
	newest int
}

func (c *Committer) newRestoration(members []*remote, attempt protocol.AttemptID) *restoration {
	c.restore.running = true
	c.rewinding = false
	return &restoration{attempt: attempt, members: members, late: those(members, func(s State) bool { return s.Started != attempt })}
}

// canRewind reports whether every member can restore a snapshot from its own disk.
func (c *Committer) canRewind(members []*remote, pending *Info, attempt protocol.AttemptID) bool {
	return pending != nil && pending.Save.SelfContained && pending.Save.Members == len(members) && pending.ID != c.unrewindable &&
		!slices.ContainsFunc(members, func(m *remote) bool { return !m.state.holds(pending.ID) || m.state.Started == attempt })
}

// hasRewound reports whether all members have rewound for an attempt, and some have been started for it.
func (c *Committer) hasRewound(members []*remote, attempt protocol.AttemptID) bool {
	return slices.ContainsFunc(members, func(m *remote) bool { return m.state.Started == attempt }) &&
		!slices.ContainsFunc(members, func(m *remote) bool { return m.state.Rewound != attempt })
}

// startRewind starts an attempt from a snapshot whose upload goes on meanwhile.
func (c *Committer) startRewind(members []*remote, from Info, attempt protocol.AttemptID) {
	r := c.newRestoration(members, attempt)
	c.rewinding = true
	request := Request{Op: OpRewind, SnapshotID: from.ID, Attempt: attempt, Save: from.Save}
	c.tryAsking(members, func(*remote) Request { return request }, func(answers []Answer, err error) {
		if err != nil || refusalIn(answers) != "" {
			// The attempt then waits for the upload, and starts from the generation.
			c.unrewindable = from.ID
			c.end(&c.restore, nil)
			return
		}
		c.lastSave = &from.Save
		origin := fmt.Sprintf("attempt %d resumes from the save of %s, which is still being uploaded", attempt.Number, from.At.UTC().Format(time.RFC3339))
		if from.Save.NothingToResume {
			origin = ""
		}
		c.startPrograms(r, origin, answers)
	})
}

// startRestore gives every member the same generation, and then lets the attempt start.
func (c *Committer) startRestore(members []*remote, attempt protocol.AttemptID) {
	r := c.newRestoration(members, attempt)
	if c.hasRewound(members, attempt) {
		c.startPrograms(r, "", nil)
		return
	}
	c.withClaim(&c.restore, attempt, true, func() {
		// If some have been started already, the rest must get what those have.
		if early := those(members, func(s State) bool { return s.Started == attempt }); len(early) > 0 {
			c.download(r, early[0].state.Base, func(err error) { c.end(&c.restore, err) })
			return
		}
		c.restoreNewest(r)
	})
}

// restoreNewest lists the generations each time, since pruning may have gone on meanwhile.
func (c *Committer) restoreNewest(r *restoration) {
	c.perform(&c.restore, ListGenerations{}, func(listed Result) {
		i := slices.IndexFunc(listed.Numbers, func(number int) bool { return !slices.Contains(r.tried, number) })
		r.newest = checkpoint.Newest(listed.Numbers)
		switch had := newestBase(statesOf(r.members)).Base; {
		case len(listed.Numbers) == 0 && had > 0:
			// The members' directories must not be emptied because somebody has emptied the store.
			c.end(&c.restore, fmt.Errorf("generation %d has gone from the store, and the pods may have the only copy of its files; to begin again, make the job again", had))
		case len(listed.Numbers) == 0 && c.From != nil:
			c.fork(r)
		case len(listed.Numbers) == 0:
			c.applyGeneration(r, &checkpoint.Generation{})
		case i < 0:
			c.end(&c.restore, checkpoint.AllDamaged(r.passedOver[0]))
		default:
			if i == 0 {
				r.passedOver = nil
			}
			number := listed.Numbers[i]
			c.download(r, number, func(err error) { c.passOver(r, number, i == 0, err) })
		}
	})
}

// fork gives the job a first generation of its own, and goes on to restore that.
func (c *Committer) fork(r *restoration) {
	c.try(Fork{*c.From, checkpoint.Generation{Namespace: c.Namespace, Job: c.Job, Run: c.Run}}, func(forked Result) {
		switch {
		case forked.Err == nil:
			c.restoreNewest(r)
		case checkpoint.IsMissing(forked.Err):
			c.ask(&c.restore, r.late, Request{Op: OpRefuse, Attempt: r.attempt, Unsaved: forked.Err.Error()}, func([]Answer) { c.end(&c.restore, forked.Err) })
		default:
			c.end(&c.restore, forked.Err)
		}
	})
}

// download has the late members fetch a generation, and goes on to apply it. It calls failed if they cannot.
func (c *Committer) download(r *restoration, number int, failed func(error)) {
	c.try(ReadGeneration{number}, func(read Result) {
		if read.Err != nil {
			failed(inGeneration(number, read.Err))
			return
		}
		c.tryAsking(r.late, func(*remote) Request { return Request{Op: OpDownload, Generation: number} }, func(_ []Answer, err error) {
			if err != nil {
				failed(inGeneration(number, err))
				return
			}
			c.applyGeneration(r, read.Generation)
		})
	})
}

// passOver goes on after a generation could not be downloaded. Only a damaged one gives way to the one before.
func (c *Committer) passOver(r *restoration, number int, isNewest bool, err error) {
	if !errors.Is(err, checkpoint.ErrDamaged) {
		c.end(&c.restore, err)
		return
	}
	next := func() {
		r.tried = append(r.tried, number)
		r.passedOver = append(r.passedOver, err.Error())
		c.restoreNewest(r)
	}
	if isNewest && !r.repaired {
		r.repaired = true
		c.repair(r, number, next)
	} else {
		next()
	}
}

// repair makes a whole generation of one that has lost objects, if members still have the files. It calls failed if they do not.
func (c *Committer) repair(r *restoration, number int, failed func()) {
	holders := slices.DeleteFunc(slices.Clone(r.members), func(m *remote) bool { return m.state.Base != number })
	if len(holders) == 0 {
		failed()
		return
	}
	c.try(ReadGeneration{number}, func(read Result) {
		if read.Err != nil {
			failed()
			return
		}
		c.perform(&c.restore, FindLostObjects{read.Generation}, func(found Result) {
			c.ask(&c.restore, holders, Request{Op: OpRepair, Generation: number + 1, LostObjects: found.Lost}, func(answers []Answer) {
				g := *read.Generation
				g.Number = number + 1
				g.Entries = slices.Clone(g.Entries)
				if len(found.Lost) == 0 || refusalIn(answers) != "" || replaceMissingPieces(&g, found.Lost, answers) != nil {
					failed()
					return
				}
				c.withClaim(&c.restore, r.attempt, false, func() {
					c.perform(&c.restore, Commit{&g}, func(Result) { c.restoreNewest(r) })
				})
			})
		})
	})
}

func (c *Committer) applyGeneration(r *restoration, g *checkpoint.Generation) {
	c.ask(&c.restore, r.late, Request{Op: OpApply, Generation: g.Number}, func(answers []Answer) {
		c.setBase(g)
		c.lastSave = saveOf(g)
		c.warnings.restored(c.inheritance(g), g.Number, r.passedOver)
		c.inherited = cmp.Or(c.inheritedNumber(g), c.inherited)
		origin := ""
		switch {
		case g.Number == 0 || g.NothingToResume:
		case g.CopyOf != "":
			origin = fmt.Sprintf("attempt %d resumes from generation %d, a copy of %s, which was saved at %s with a size of %d",
				r.attempt.Number, g.Number, g.CopyOf, g.Taken.Format(time.RFC3339), g.Members)
		default:
			origin = fmt.Sprintf("attempt %d resumes from generation %d, which the job %s/%s saved at %s with a size of %d",
				r.attempt.Number, g.Number, g.Namespace, g.Job, g.Taken.Format(time.RFC3339), g.Members)
		}
		c.startPrograms(r, origin, answers)
	})
}

// startPrograms lets the programs start. restored has the members' answers to the restore.
func (c *Committer) startPrograms(r *restoration, origin string, restored []Answer) {
	origin = withSetAside(origin, r.attempt, restored)
	c.report.Since = c.now.UTC()
	c.report.Resumed = origin
	c.report.ResumedFrom = cmp.Or(c.lastSave, &snapshotmsg.Save{}).Ended.UTC()
	if origin != "" {
		c.log(origin)
	}
	c.warnings.beginAttempt()
	c.commit.forgetFailure()
	c.restore.forgetFailure()
	request := Request{Op: OpStart, Attempt: r.attempt, Origin: origin, ResumedFrom: c.report.ResumedFrom, Newest: r.newest}
	c.session = nil
	if len(r.late) == len(r.members) {
		c.session = c.newSession(r.members, r.attempt)
		c.session.paused = true
		request.Session = c.session.id
	}
	c.ask(&c.restore, r.late, request, func([]Answer) { c.end(&c.restore, nil) })
}

// withSetAside adds to what users are told of an attempt's origin which files no save had.
func withSetAside(origin string, attempt protocol.AttemptID, restored []Answer) string {
	count := 0
	example := ""
	for _, a := range slices.Backward(restored) {
		if a.SetAside > 0 {
			count += a.SetAside
			example = fmt.Sprintf("%s of rank %d", detect.Shown(a.Example), a.State.Rank)
		}
	}
	if count == 0 {
		return origin
	}
	if origin == "" {
		origin = fmt.Sprintf("attempt %d starts with no save", attempt.Number)
	}
	if count == 1 {
		return fmt.Sprintf("%s; %s was in no whole save, and has been set aside", origin, example)
	}
	return fmt.Sprintf("%s; %d files were in no whole save, such as %s, and have been set aside", origin, count, example)
}
