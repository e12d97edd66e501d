package simulation

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/checkpoint/commit/operations"
	"jobwire.io/jobwire/internal/agent/supervisor/restart"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// sidecar plays package sidecar: it drives the checkpoint machines.
type sidecar struct {
	process
	member    *commit.Member
	performer *operations.Performer
	memory    *commit.Memory
	notice    protocol.Notice
	// cancels ends each of the member's operations early.
	cancels    map[commit.OperationID]func()
	connection *end
	// frozen says that its process does nothing, while its connections stay open.
	frozen bool
	// left is called when a sidecar that has been told to stop has exited.
	left func()

	config commit.Config
	// place is nil without jobwire.io/size, and while it has no rank.
	place *protocol.Place

	committer *commit.Committer
	accepted  map[commit.Link]*end
	nextTick  time.Time
	resigned  bool
	// rolledBack gets the end of the rollback that is under way, and is nil if none is.
	rolledBack func(protocol.RollbackNews)
	report     protocol.CheckpointReport
	warnings   []string
}

func (s *sidecar) now(w *world) time.Time { return w.now.Add(s.pod.clock) }

func (w *world) startSidecar(pod *pod) {
	s := &sidecar{process: process{pod: pod}, memory: &commit.Memory{}, accepted: map[commit.Link]*end{}, cancels: map[commit.OperationID]func(){}}
	if pod.sidecar != nil {
		s.memory = pod.sidecar.memory
	}
	pod.sidecar = s
	config := commit.Config{Checkpoint: w.checkpoint, Rank: pod.Rank, Namespace: "ns", Job: cmp.Or(w.name, "job"), Run: cmp.Or(w.run, "first"), URL: "URL", MayInherit: w.mayInherit}
	config.Claim = checkpoint.Claim{Namespace: "ns", Job: config.Job, Holder: config.Job + "/" + config.Run + "/" + pod.Pod, Workloads: []string{config.Job}}
	if w.lone {
		config.Claim.Run, config.Claim.Turn = "workload/0", pod.Ungated.UnixMilli()
	}
	s.config = config
	s.member = commit.NewMember(s.now(w), config, s.memory)
	s.performer = &operations.Performer{
		Open: func(context.Context) (checkpoint.Place, error) { return w.store.place(), nil }, Disk: directory{pod.disk},
		OpenSource: func(context.Context, location.Location) (checkpoint.Place, error) {
			source := w.source.inspect()
			source.Foreign = true
			return source, nil
		},
		Unfinished: func(_ context.Context, claim checkpoint.Claim) (bool, error) {
			return w.store.unfinished[claim.Job], nil
		},
		StoreMemory: func(work commit.StoreMemory) { s.memory = work.Memory() },
		FindWriting: pod.disk.findWriting, IsShared: w.checkpoint.Volume == protocol.SharedVolume,
	}
	pod.disk.watch(config.Tracking(), s.memory)
	if pod.Rank == 0 && w.sizes == nil {
		s.committer = commit.NewCommitter(s.now(w), config, fmt.Sprint(pod.Pod, "@", w.count))
		w.stepCommitter(s, commit.RanksExpected{Ranks: [][2]int{{0, w.sharers - 1}}})
	}
	if p := pod.wrapper; p != nil && !p.dead && p.state.State != "" {
		w.programChanged(s, p.state)
	}
	var tick func()
	tick = func() {
		w.tickSidecar(s)
		w.in(&s.process, commit.MemberTickInterval, tick)
	}
	w.in(&s.process, w.upTo(50*time.Millisecond), tick)
}

func (w *world) tickSidecar(s *sidecar) {
	w.stepSidecar(s, commit.Tick{})
	if !s.dead && !s.frozen && (s.connection == nil || s.connection.closed) {
		w.dialCommitter(s)
	}
}

func (w *world) dialCommitter(s *sidecar) {
	var to *pod
	tenure := protocol.Tenure{Rank: s.pod.Rank}
	if w.sizes == nil {
		to = w.dialLowestRank(s.pod, func(pod *pod) bool { return !pod.sidecar.dead })
	} else if s.place != nil {
		tenure = s.place.Tenure()
		to = w.reachable(s.pod, w.podWith(s.place.Committer), func(pod *pod) bool { return !pod.sidecar.dead && pod.sidecar.committer != nil })
	}
	if to == nil {
		return
	}
	server := to.sidecar
	clients, servers := w.connect(&s.process, &server.process)
	link := commit.Link(clients.link)
	s.connection, server.accepted[link] = clients, servers
	clients.onClose = func() { w.stepSidecar(s, commit.CommitterLost{Link: link}) }
	servers.onClose = func() { w.stepCommitter(server, commit.MemberLeft{Link: link}) }
	hello := commit.Hello{Tenure: tenure, Ungated: s.pod.Ungated}
	w.send(clients, func() { w.stepCommitter(server, commit.MemberJoined{Link: link, Hello: hello}) })
}

func (w *world) programChanged(s *sidecar, p protocol.Program) {
	w.stepSidecar(s, commit.ProgramChanged{Program: p})
	w.stepCommitter(s, commit.PollNow{})
}

func (w *world) stepSidecar(s *sidecar, event commit.MemberEvent) {
	if s.dead || s.frozen {
		return
	}
	effects := s.member.Step(s.now(w), event)
	for _, operation := range effects.Start {
		done := func(r commit.Result) {
			delete(s.cancels, operation.ID)
			w.stepSidecar(s, commit.Completed{ID: operation.ID, Result: r})
		}
		s.cancels[operation.ID] = w.perform(s, operation.Work, done, func() { w.stepSidecar(s, commit.Progressed{ID: operation.ID}) })
	}
	for _, id := range effects.Cancel {
		s.cancels[id]()
	}
	s.pod.disk.free(effects.Free)
	s.pod.disk.secure(effects.Secure)
	for _, envelope := range effects.Answers {
		if from := s.connection; from != nil && from.link == int(envelope.To) {
			answer := envelope.Answer
			countMessage(w.traffic, s.pod.Rank, answer)
			w.send(from, func() {
				w.stepCommitter(from.other.process.pod.sidecar, commit.AnswerReceived{Link: envelope.To, Answer: answer})
			})
		}
	}
	w.followPlace(s, effects)
	if effects.Notice != nil {
		s.notice = *effects.Notice
		w.deliverNotice(s.pod, s.notice)
	}
	w.leaveIfDone(s)
}

func (w *world) deliverNotice(pod *pod, notice protocol.Notice) {
	w.after(0, func() {
		if p := pod.wrapper; !p.dead {
			if notice.Progress != p.notice.Progress {
				w.stepMember(p, restart.Progressed{})
			}
			p.notice = notice
			if w.sizes != nil {
				w.stepMember(p, restart.SidecarChanged{Saved: notice.Saved, Unsettled: notice.Unsettled})
			}
			w.followNotice(p)
		}
	})
}

func (w *world) stepCommitter(s *sidecar, event commit.CommitterEvent) {
	if s.committer == nil || s.dead || s.frozen {
		return
	}
	effects := s.committer.Step(s.now(w), event)
	for _, line := range effects.Log {
		w.note(s.pod.Pod + ": " + line)
	}
	for _, operation := range effects.Start {
		w.perform(s, operation.Work, func(r commit.Result) { w.stepCommitter(s, commit.Completed{ID: operation.ID, Result: r}) }, func() {})
	}
	for _, envelope := range effects.Requests {
		request, from := envelope.Request, s.accepted[envelope.To]
		w.send(from, func() {
			member := from.other.process.pod.sidecar
			countMessage(w.traffic, member.pod.Rank, request)
			w.beforeRequest(member.pod, request)
			w.stepSidecar(member, commit.RequestReceived{Link: envelope.To, Request: request})
		})
	}
	for _, link := range effects.Close {
		w.hangUp(s.accepted[link])
	}
	if news, tell := effects.RolledBack, s.rolledBack; news != nil {
		s.rolledBack = nil
		w.note("the rollback ends: " + w.store.withoutRandomNames(news.Done+news.Failure))
		tell(*news)
	}
	if due := effects.NextTick.Add(-s.pod.clock); !s.nextTick.After(w.now) || due.Before(s.nextTick) {
		s.nextTick = due
		w.in(&s.process, due.Sub(w.now), func() {
			if s.nextTick.Equal(w.now) {
				w.stepCommitter(s, commit.Tick{})
			}
		})
	}
	report, warnings := s.committer.Status()
	if !slices.Equal(warnings, s.warnings) {
		w.note(s.pod.Pod + " warns: " + w.store.withoutRandomNames(strings.Join(warnings, " | ")))
	}
	s.report, s.warnings = report, warnings
	w.leaveIfDone(s)
}

// requestRollback plays the command for a running job. It comes to nothing unless a committer is there, and free.
func (w *world) requestRollback(choice location.Choice, ended func(protocol.RollbackNews)) {
	if w.pods[0] == nil || w.pods[0].terminating {
		return
	}
	s := w.pods[0].sidecar
	if s.dead || s.left != nil || s.rolledBack != nil {
		return
	}
	w.note("a rollback to " + checkpoint.Describe(choice))
	s.rolledBack = ended
	w.hasRolledBack = true
	w.stepCommitter(s, commit.RollbackRequested{Target: protocol.RollbackTarget{Choice: choice}})
}

func (w *world) beforeRequest(to *pod, request commit.Request) {
	if w.onRequest != nil {
		w.onRequest(to, request)
	}
}

// perform does an operation after the time that it takes. The store may fail it, before or after it has had its effect.
func (w *world) perform(s *sidecar, work commit.Work, done func(commit.Result), progressed func()) (cancel func()) {
	takes, onDisk := w.upTo(2*time.Millisecond), true
	switch work := work.(type) {
	case commit.Sync, commit.List, commit.Apply, commit.Tidy, commit.StoreMemory:
	case commit.OpenFolder, commit.RenewFolder, commit.Resume, commit.FindWriting, commit.Prove, commit.See:
	case commit.Send:
		bytes := int64(0)
		for _, part := range work.Parts {
			bytes += part.Length
		}
		takes = w.store.latency + w.upTo(w.store.transferTime) + w.hardware.timeFor(bytes, w.hardware.LinkRate)
		w.longestUpload = max(w.longestUpload, takes)
	case commit.Upload:
		_, bytes := checkpoint.Size(work.Files.Entries)
		takes = w.store.latency + w.upTo(w.store.transferTime) + w.hardware.timeFor(bytes, w.hardware.LinkRate)
		w.longestUpload = max(w.longestUpload, takes)
	case commit.Stage, commit.Fetch, commit.PrepareRollback, commit.Fork:
		takes = w.store.latency + w.upTo(w.store.transferTime)
	case commit.Prune:
		takes, onDisk = w.store.pruneTime+w.upTo(w.store.latency), false
	default:
		takes, onDisk = w.upTo(w.store.latency), false
	}
	for passed := time.Second; passed < takes; passed += time.Second {
		w.in(&s.process, passed, progressed)
	}
	hasEnded := false
	var run func()
	run = func() {
		if hasEnded {
			return
		}
		isCutOff := s.performer.IsShared && !w.isReachable(s.pod)
		if onDisk && (s.pod.disk.hung || isCutOff) {
			w.in(&s.process, time.Second, run)
			return
		}
		hasEnded = true
		if send, isSend := work.(commit.Send); isSend && w.store.sizes != nil {
			done(w.store.sendSizes(send))
			w.onSent()
			return
		}
		w.store.beginOperation(work, !w.isReachable(s.pod), w.random)
		s.performer.Perform(context.Background(), work, done)
		switch work.(type) {
		case commit.Commit, commit.FinishRollback:
			if w.onCommit != nil {
				w.onCommit()
			}
		}
	}
	if w.onOperation != nil {
		w.onOperation(work, takes)
	}
	w.in(&s.process, takes, run)
	return func() {
		w.in(&s.process, 0, func() {
			if !hasEnded {
				hasEnded = true
				done(commit.Result{Err: context.Canceled})
			}
		})
	}
}

// stopSidecar sends SIGTERM, as the kubelet does once the pod's other containers have gone.
func (w *world) stopSidecar(pod *pod, left func()) {
	const grace = 30 * time.Second
	s := pod.sidecar
	if s == nil || s.dead {
		left()
		return
	}
	pod.terminating = true
	s.left = left
	w.in(&s.process, time.Millisecond, func() { w.stepSidecar(s, commit.Stopping{}) })
	w.in(&s.process, grace, func() { w.killSidecar(s, true) })
}

func (w *world) leaveIfDone(s *sidecar) {
	switch {
	case s.dead || s.left == nil || !s.member.MayLeave():
	case s.committer == nil || s.committer.Gone():
		w.killSidecar(s, true)
	case !s.resigned:
		s.resigned = true
		w.stepCommitter(s, commit.Resign{})
	}
}

func (w *world) killSidecar(s *sidecar, heard bool) {
	if s == nil || s.dead {
		return
	}
	ends := []*end{s.connection}
	for _, link := range slices.Sorted(maps.Keys(s.accepted)) {
		ends = append(ends, s.accepted[link])
	}
	w.closeEnds(ends, heard)
	s.dead = true
	if s.left != nil {
		s.left()
	}
}
