package sidecar

import (
	"cmp"
	"slices"
	"sync"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/protocol"
)

// folders are those that a sidecar keeps: the checkpoint's, and perhaps the programs' working folder.
// Each has a member, a committer and a place of its own. Wrappers and users hear of both as of one.
//
// The working folder is the programs' checkpoint until the other has a save. It is then demoted.
type folders struct {
	// workdir is nil if that is not kept.
	saves, workdir *keeper
	wrappers       *wrappers
	report         func(protocol.CheckpointReport, []string)

	mutex     sync.Mutex
	notices   map[*keeper]protocol.Notice
	statuses  map[*keeper]folderStatus
	isDemoted bool
	// deferred has, by container, a wait for a restore that the working folder has yet to hear of.
	deferred map[string]protocol.Program
	// succeeded says that the last word of a wrapper was its program's success.
	succeeded bool
	told      folderStatus
}

type folderStatus struct {
	report   protocol.CheckpointReport
	warnings []string
}

func (s folderStatus) equals(other folderStatus) bool {
	return s.report == other.report && slices.Equal(s.warnings, other.warnings)
}

// programChanged passes a wrapper's word on.
func (f *folders) programChanged(p protocol.Program) {
	if f.workdir != nil {
		f.mutex.Lock()
		f.succeeded = p.State == protocol.ProgramSucceeded
		delete(f.deferred, p.Container)
		// What it is to restore depends on whether it is demoted, which the other's restore shows.
		mayHaveSaves := p.Attempt.Number > 0 || f.saves.From != nil
		if p.State == protocol.ProgramWaiting && mayHaveSaves && f.notices[f.saves].Attempt != p.Attempt {
			f.deferred[p.Container] = p
		} else {
			f.workdir.post(func() { f.workdir.programChanged(p) })
		}
		f.mutex.Unlock()
	}
	f.saves.programChanged(p)
}

// notify takes a member's notice. It never waits.
func (f *folders) notify(from *keeper, notice protocol.Notice) {
	if f.workdir == nil {
		f.wrappers.notify(notice)
		return
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.notices[from] = notice
	own := f.notices[f.saves]
	if !f.isDemoted && (own.Resumed || !own.Saved.IsZero()) {
		f.isDemoted = true
		f.workdir.post(f.workdir.demote)
	}
	for name, p := range f.deferred {
		if p.Attempt == own.Attempt {
			delete(f.deferred, name)
			f.workdir.post(func() { f.workdir.programChanged(p) })
		}
	}
	f.wrappers.notify(joinNotices(own, f.notices[f.workdir], f.isDemoted, f.succeeded))
}

// joinNotices leaves Resumed and Unsaved to the checkpoint's folder. A program that loads from there must find something, and the result has the other's files.
func joinNotices(joint, workdir protocol.Notice, isDemoted, succeeded bool) protocol.Notice {
	if joint.Attempt != workdir.Attempt {
		joint.Attempt = protocol.AttemptID{}
	}
	joint.Finished = joint.Finished && workdir.Finished
	joint.Unsettled = joint.Unsettled || workdir.Unsettled
	joint.Abandoned = joint.Abandoned || workdir.Abandoned
	if joint.Refusal == "" {
		joint.Refused = workdir.Refused
		joint.Refusal = workdir.Refusal
	}
	// A tracker goes on writing there while the program hangs. Only the last upload is progress.
	if succeeded {
		joint.Progress += workdir.Progress
	}
	if !isDemoted {
		joint.ResumedFrom = workdir.ResumedFrom
		joint.Saved = workdir.Saved
		joint.Origin = cmp.Or(joint.Origin, aboutWorkdir(workdir.Origin))
	}
	return joint
}

func aboutWorkdir(text string) string {
	if text == "" {
		return ""
	}
	return "in the working folder, " + text
}

// tell passes on what users should know, if it has changed.
func (f *folders) tell(from *keeper, report protocol.CheckpointReport, warnings []string) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.statuses[from] = folderStatus{report, warnings}
	joint := f.statuses[f.saves]
	if f.workdir != nil {
		joint = joinStatuses(joint, f.statuses[f.workdir], f.isDemoted)
		if crowding := f.workdir.Workdir.Crowding(); crowding != "" {
			joint.warnings = append(joint.warnings, "nothing keeps "+crowding+"; if it is needed, put it in an archive")
		}
	}
	if !joint.equals(f.told) {
		f.told = joint
		f.report(joint.report, joint.warnings)
	}
}

func joinStatuses(joint, workdir folderStatus, isDemoted bool) folderStatus {
	waiting := joint.report.Waiting || workdir.report.Waiting
	if !isDemoted && !workdir.report.Saved.IsZero() {
		joint.report = workdir.report
		joint.report.InWorkdir = true
		joint.report.Resumed = aboutWorkdir(workdir.report.Resumed)
	}
	joint.report.Waiting = waiting
	all := slices.Clone(joint.warnings)
	for _, warning := range workdir.warnings {
		// How its files are written is of no concern if they are no save.
		matters := !isDemoted || workdir.report.Waiting || commit.IsFailureToSave(warning)
		if matters && !slices.Contains(joint.warnings, warning) {
			all = append(all, aboutWorkdir(warning))
		}
	}
	return folderStatus{joint.report, all}
}

// withSaves returns the folder that users mean by the checkpoint.
func (f *folders) withSaves() *keeper {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.told.report.InWorkdir {
		return f.workdir
	}
	return f.saves
}
