package detect

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
)

// evidence is the accounts of all members as one.
type evidence struct {
	Account
	verdict format.Verdict
	// newest is the number of the last save. emptied says that some member's files of that one have gone.
	newest  int
	emptied bool
	// isShared says that one account has several members' writes.
	isShared bool
	// writers are the ranks that have written a name of an earlier save. behind have written and repeated no name, while another has.
	writers, behind []int
	// doubted are the saves of which the writes are a proper subset, and doubt says what they lack.
	doubted []int
	doubt   string
}

// weigh joins a snapshot's accounts. resumed is the last save of earlier attempts.
func weigh(s Snapshot, resumed int) *evidence {
	accounts := s.Accounts
	members := max(s.Members, len(accounts))
	e := &evidence{isShared: members > len(accounts)}
	for _, a := range accounts {
		e.join(a)
	}
	e.newest = slices.Max(append([]int{0}, e.Saves...))
	for _, a := range accounts {
		if len(a.Saves) > 0 && slices.Max(a.Saves) == e.newest {
			e.emptied = e.emptied || a.Emptied
			e.Steps = with(e.Steps, a.Steps...)
		}
		if slices.ContainsFunc(a.Touched, func(save int) bool { return save > 0 }) {
			e.writers = append(e.writers, a.Rank)
		}
		if a.Writes > 0 && e.Undone && !a.Undone {
			e.behind = append(e.behind, a.Rank)
		}
		if a.Writes == e.Writes && members == len(accounts) {
			e.Dying = a.Dying
		}
	}
	e.verdict = format.Judge(e.Formats, members, s.Slack)
	e.findDoubt(accounts, resumed)
	return e
}

func (e *evidence) join(a Account) {
	e.Writes += a.Writes
	e.Shape += a.Shape
	e.LastChange = latest(e.LastChange, a.LastChange)
	e.LastSave = latest(e.LastSave, a.LastSave)
	e.LastBegan = latest(e.LastBegan, a.LastBegan)
	e.StoppedAt = earliest(e.StoppedAt, a.StoppedAt)
	e.Saves = with(e.Saves, a.Saves...)
	e.Touched = with(e.Touched, a.Touched...)
	e.Spent = with(e.Spent, a.Spent...)
	e.Once = with(e.Once, a.Once...)
	e.Undone = e.Undone || a.Undone
	e.AddsToAFolder = e.AddsToAFolder || a.AddsToAFolder
	e.NewSteps = with(e.NewSteps, a.NewSteps...)
	e.FirstUnknown = earliest(e.FirstUnknown, a.FirstUnknown)
	e.LastKnown = latest(e.LastKnown, a.LastKnown)
	e.Unfinished += a.Unfinished
	e.WhyUnfinished = cmp.Or(e.WhyUnfinished, a.WhyUnfinished)
	e.UnfinishedSaves = with(e.UnfinishedSaves, a.UnfinishedSaves...)
	e.Unverified = e.Unverified || a.Unverified
	e.Formats = append(e.Formats, a.Formats...)
	e.Marker = latest(e.Marker, a.Marker)
	e.NearMarker = cmp.Or(e.NearMarker, a.NearMarker)
	e.BeforeSIGTERM = with(e.BeforeSIGTERM, a.BeforeSIGTERM...)
	e.AfterSIGTERM = with(e.AfterSIGTERM, a.AfterSIGTERM...)
	e.AtSIGTERM = e.AtSIGTERM || a.AtSIGTERM
	e.Sequel.Again = with(e.Sequel.Again, a.Sequel.Again...)
	e.Sequel.Adds = with(e.Sequel.Adds, a.Sequel.Adds...)
	e.Sequel.FirstAgain = earliest(e.Sequel.FirstAgain, a.Sequel.FirstAgain)
	e.Sequel.FirstNew = earliest(e.Sequel.FirstNew, a.Sequel.FirstNew)
	e.Sequel.NewAtOnce = e.Sequel.NewAtOnce || a.Sequel.NewAtOnce
	e.Sequel.Extends = e.Sequel.Extends || a.Sequel.Extends
	e.Sequel.Varies = e.Sequel.Varies || a.Sequel.Varies
}

// findDoubt compares the writes with each earlier save whose names they have.
func (e *evidence) findDoubt(accounts []Account, resumed int) {
	if slices.Contains(e.Touched, 0) {
		return
	}
	// Until a save has been replaced, those that followed it in its attempt may be the rest of it, written after a pause.
	noneReplaced := len(e.Saves) == e.newest
	for _, save := range slices.Sorted(slices.Values(e.Touched)) {
		last := save
		if noneReplaced && save <= resumed {
			last = resumed
		} else if noneReplaced {
			last = e.newest
		}
		for later := save; later <= last; later++ {
			if i := slices.IndexFunc(accounts, func(a Account) bool { return a.Lacks[later] != "" }); i >= 0 {
				e.doubted = with(e.doubted, save, later)
				e.doubt = cmp.Or(e.doubt, fmt.Sprintf("it lacks %s of rank %d, which the save before had", Shown(accounts[i].Lacks[later]), accounts[i].Rank))
			}
		}
	}
}

// hasBegun reports whether there is any sign of a new save.
func (e *evidence) hasBegun() bool {
	return e.Writes > 0 || len(e.Touched) > 0 || e.verdict.Unfinished != ""
}

// repeatsASave reports whether some write has a name of an earlier save.
func (e *evidence) repeatsASave() bool {
	return slices.ContainsFunc(e.Touched, func(save int) bool { return save > 0 })
}

// cut says how a format or a file's own content shows that the save is unfinished, or returns "".
func (e *evidence) cut() string { return cmp.Or(e.WhyUnfinished, e.verdict.Unfinished) }

// isMarked reports whether the marker has been written, with no write begun more than some time after it.
func (e *evidence) isMarked(within time.Duration) bool {
	marked := e.Marker
	// A file that was open when the last marker came belongs to its save, as long as that is there.
	if !e.emptied {
		marked = latest(marked, e.LastSave)
	}
	return e.Writes > 0 && e.Unfinished == 0 && !e.LastBegan.After(marked.Add(within))
}

// isVerified reports whether the writes are a save like an earlier one, and each file shows its own end or has a format that does.
func (e *evidence) isVerified() bool {
	isLikeEarlier := e.repeatsASave() && e.doubt == "" && !slices.Contains(e.Touched, 0)
	formatsAgree := e.verdict.Complete || !slices.ContainsFunc(e.Formats, func(f format.File) bool { return !f.Saved })
	return isLikeEarlier && e.cut() == "" && !e.Unverified && formatsAgree
}

// continuesTheLastSave reports whether the writes may be the rest of the last save, which would then be no save to go back to.
func (e *evidence) continuesTheLastSave() bool {
	// On a shared volume a name does not tell the ranks apart, and a scan may miss a temporary one.
	mayBeALateRank := e.newest == 1 && e.AddsToAFolder
	if overlap(e.NewSteps, e.Steps) || (e.isShared && (mayBeALateRank || !slices.Contains(e.Touched, e.newest))) {
		return true
	}
	return !e.FirstUnknown.IsZero() && !e.FirstUnknown.After(e.LastKnown)
}

// isOneSave reports whether going back would undo one save, and no more.
func (e *evidence) isOneSave() bool {
	return e.repeatsASave() && len(e.Spent) == 0 && !e.continuesTheLastSave()
}

// isAllUnfinished reports whether going back would undo nothing but what is shown to be unfinished.
func (e *evidence) isAllUnfinished() bool {
	unfinished := e.Unfinished
	for _, f := range e.Formats {
		if !f.Folder && !f.Saved && format.IsInAny(e.verdict.Folders, f.Path) {
			unfinished++
		}
	}
	return e.cut() != "" && unfinished == e.Writes
}

// beganAfterSIGTERM reports whether the last save did.
func (e *evidence) beganAfterSIGTERM() bool {
	mayBeCutByIt := e.AtSIGTERM && e.doubt != ""
	return len(e.AfterSIGTERM) > 0 && !overlap(e.BeforeSIGTERM, e.AfterSIGTERM) && !mayBeCutByIt
}

// unmarked says that the marker is missing, and names a file that may have been meant as one.
func (e *evidence) unmarked(marker string) string {
	why := "no " + marker + " has been written after the files"
	if e.NearMarker != "" {
		why += fmt.Sprintf("; the program writes %s, so jobwire.io/checkpoint-when may have to be marker:%s", Shown(e.NearMarker), path.Base(e.NearMarker))
	}
	return why
}
