package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/peer"
	"jobwire.io/jobwire/internal/agent/supervisor/restart"
	"jobwire.io/jobwire/internal/protocol"
)

// wrapper plays package supervisor: it drives the restart machines, and tells the sidecar of its program.
type wrapper struct {
	process
	member     *restart.Member
	memory     *restart.Memory
	connection *end
	epoch      string
	// exit is how its container ends, and lastExit how its last attempt has.
	exit, lastExit *restart.Exit
	// orderedBy is the coordinator that has started its attempt.
	orderedBy *process

	coordinator *restart.Coordinator
	accepted    map[restart.Link]*end
	report      *protocol.AttemptsReport
	// named is the coordinator's pod in a term, and question one that waits for the manager, under jobwire.io/size.
	named    *pod
	term     int
	question *protocol.LineupsQuestion
	start    *restart.Start

	// state is what the sidecar is told, and notice what it has last said.
	state  protocol.Program
	notice protocol.Notice
	// awaitsSave says that the program has succeeded, and that its last files are not yet safe.
	awaitsSave bool
	// program is nil unless one is running.
	program *program
}

// program is one rank's in one attempt.
type program struct {
	wrapper *wrapper
	attempt int
	resumed bool
	// terminated says that it has had SIGTERM. hung says that it does nothing more by itself.
	terminated, hung bool
}

func (p *program) isRunning() bool { return p != nil && p.wrapper.program == p }

// workload is what the programs of a history do.
type workload interface {
	started(*program)
	terminated(*program)
	// ended is called however a program ends.
	ended(p *program, code int)
}

func (w *world) startWrapper(pod *pod) {
	if pod.deleted || pod.terminating {
		return
	}
	p := &wrapper{process: process{pod: pod}, accepted: map[restart.Link]*end{}}
	if w.lone {
		w.count++
		pod.Epoch, pod.Died = fmt.Sprint("life", w.count), nil
	} else if pod.wrapper != nil {
		p.memory = pod.wrapper.memory
	}
	p.epoch = pod.Epoch
	p.member = restart.NewMember(w.now, pod.Identity, p.memory)
	if pod.sidecar != nil {
		p.notice = pod.sidecar.notice
	}
	pod.wrapper = p
	if pod.Rank == 0 && w.sizes == nil {
		p.coordinator = restart.NewCoordinator(w.now, pod.UID, p.epoch, w.maxRestarts)
		w.stepCoordinator(p, restart.RanksExpected{Ranks: [][2]int{{0, w.size - 1}}})
	}
	var tick func()
	tick = func() {
		w.tickWrapper(p)
		w.in(&p.process, restart.TickInterval, tick)
	}
	w.in(&p.process, w.upTo(restart.TickInterval), tick)
}

func (w *world) tickWrapper(p *wrapper) {
	if p.state.State == protocol.ProgramWaiting || (p.program != nil && !p.program.hung) {
		w.stepMember(p, restart.Progressed{})
	}
	w.stepMember(p, restart.Tick{})
	w.stepCoordinator(p, restart.Tick{})
	if w.isReachable(p.pod) && !p.pod.deleted && !w.now.Before(w.manager.backAt) {
		w.talkToManager(p)
	}
	if !p.dead && (p.connection == nil || p.connection.closed) && !p.member.Finished() {
		w.dialCoordinator(p)
	}
}

func (w *world) talkToManager(p *wrapper) {
	if w.sizes != nil {
		w.followNaming(p)
		w.askManager(p)
	}
	if p.report != nil {
		w.manager.attempts = w.manager.attempts.With(*p.report, w.now)
		p.report = nil
		if verdict := w.manager.attempts.Verdict; verdict != nil {
			w.in(&p.process, w.upTo(time.Second), func() { w.stepCoordinator(p, restart.VerdictRecorded{Verdict: verdict}) })
		}
		return
	}
	// The controller's signals: the verdict, and then jobwire.io/until.
	if verdict := w.manager.attempts.Verdict; verdict != nil && w.oneIn(10) {
		w.stepCoordinator(p, restart.VerdictRecorded{Verdict: verdict})
		w.stepMember(p, restart.VerdictLearned{Verdict: verdict})
		if p.pod.Until {
			w.stepMember(p, restart.Leave{Grace: restart.KillDelay})
		}
	}
}

func (w *world) dialCoordinator(p *wrapper) {
	var to *pod
	if w.sizes == nil {
		to = w.dialLowestRank(p.pod, func(pod *pod) bool { return !pod.wrapper.dead })
	} else {
		to = w.reachable(p.pod, p.named, func(pod *pod) bool { return !pod.wrapper.dead && pod.wrapper.coordinator != nil })
	}
	if to == nil {
		return
	}
	server := to.wrapper
	clients, servers := w.connect(&p.process, &server.process)
	link := restart.Link(clients.link)
	p.connection, server.accepted[link] = clients, servers
	clients.onClose = func() { w.stepMember(p, restart.Disconnected{}) }
	servers.onClose = func() { w.stepCoordinator(server, restart.LinkClosed{Link: link}) }
	w.send(clients, func() { w.stepCoordinator(server, restart.LinkOpened{Link: link}) })
	w.in(&p.process, peer.GreetingTimeout, func() {
		if !clients.hasReceived {
			w.hangUp(clients)
		}
	})
}

func (w *world) stepCoordinator(p *wrapper, event restart.CoordinatorEvent) {
	if p.coordinator == nil || p.dead {
		return
	}
	effects := p.coordinator.Step(w.now, event)
	for _, envelope := range effects.Send {
		if from := p.accepted[envelope.To]; from != nil {
			w.send(from, func() {
				w.stepMember(from.other.process.pod.wrapper, restart.OrderReceived{Order: envelope.Order})
			})
		}
	}
	for _, link := range effects.Close {
		w.hangUp(p.accepted[link])
		delete(p.accepted, link)
	}
	p.question = cmp.Or(effects.Ask, p.question)
	if !w.lone {
		p.report = cmp.Or(effects.Report, p.report)
	} else if report := effects.Report; report != nil && report.Verdict != nil {
		w.in(&p.process, 0, func() { w.stepCoordinator(p, restart.VerdictRecorded{Verdict: report.Verdict}) })
	}
	w.exitIfDone(p)
}

func (w *world) stepMember(p *wrapper, event restart.MemberEvent) {
	if p.dead {
		return
	}
	effects := p.member.Step(w.now, event)
	p.memory = cmp.Or(effects.Store, p.memory)
	p.exit = cmp.Or(p.exit, effects.Exit)
	for _, status := range effects.Send {
		from := p.connection
		w.send(from, func() {
			w.stepCoordinator(from.other.process.pod.wrapper, restart.StatusReceived{Link: restart.Link(from.link), Status: status})
		})
	}
	if effects.Close {
		w.hangUp(p.connection)
	}
	if effects.Start != nil {
		p.orderedBy = p.connection.other.process
		p.start = effects.Start
		w.beginAttempt(p, effects.Start.Attempt)
	}
	if effects.Survey != 0 {
		w.in(&p.process, 0, func() { w.stepMember(p, restart.Surveyed{ID: effects.Survey}) })
	}
	if effects.Terminate {
		w.terminate(p, effects.Interrupted)
	}
	if effects.Kill && p.program != nil {
		p.state.Killed = true
		w.endProgram(p.program, 137)
	}
	w.exitIfDone(p)
}

// tell sends the sidecar the program's state.
func (w *world) tell(p *wrapper, state protocol.ProgramState) {
	p.state.State = state
	p.state.At = w.now.Add(p.pod.clock)
	if s, told := p.pod.sidecar, p.state; s != nil {
		w.in(&s.process, 0, func() { w.programChanged(s, told) })
	}
}

func (w *world) beginAttempt(p *wrapper, attempt int) {
	p.state = protocol.Program{Container: "main", Attempt: protocol.AttemptID{Epoch: p.epoch, Number: attempt}}
	if w.sizes != nil {
		p.state.Place = &protocol.Place{Attempt: attempt, Rank: p.start.Rank, Since: p.start.Since, Committer: p.start.Leader}
	}
	w.tell(p, protocol.ProgramWaiting)
	w.in(&p.process, 0, func() { w.followNotice(p) })
}

// followNotice goes on with whatever the wrapper waits for from its sidecar.
func (w *world) followNotice(p *wrapper) {
	isCurrent := p.pod.sidecar == nil || p.notice.Attempt == p.state.Attempt
	switch {
	case p.state.State == protocol.ProgramWaiting && p.notice.Refused == p.state.Attempt:
		w.tell(p, protocol.ProgramFailed)
		w.stepMember(p, restart.Exited{Code: protocol.ExitNotSaved, Fatal: true, Detail: p.notice.Refusal})
		w.processesEnded(p, protocol.ExitNotSaved)
	case isCurrent && p.notice.Abandoned:
		w.stepMember(p, restart.Abandoned{Attempt: p.state.Attempt.Number})
		if p.awaitsSave {
			p.awaitsSave = false
			w.processesEnded(p, protocol.ExitInterrupted)
		}
	case p.state.State == protocol.ProgramWaiting && isCurrent:
		w.startProgram(p)
	case p.awaitsSave && (p.pod.sidecar == nil || (isCurrent && p.notice.Finished)):
		p.awaitsSave = false
		code := 0
		if p.notice.Unsaved != "" {
			code = protocol.ExitNotSaved
			w.check(w.sidecarRestarts > 0, "the last files are lost for no reason: "+p.notice.Unsaved)
			w.deaths++
		}
		w.stepMember(p, restart.Exited{Code: code})
		w.processesEnded(p, code)
	}
}

func (w *world) startProgram(p *wrapper) {
	attempt := p.state.Attempt.Number
	w.note(fmt.Sprintf("%s starts attempt %d", p.pod.Pod, attempt))
	for _, other := range w.everyPod {
		if running := other.wrapper.program; running != nil {
			w.check(running.attempt == attempt, "two attempts overlap")
			w.check(other.Rank != p.pod.Rank, "a rank runs twice")
		}
	}
	w.tell(p, protocol.ProgramRunning)
	p.program = &program{wrapper: p, attempt: attempt, resumed: p.notice.Resumed}
	w.workload.started(p.program)
}

func (w *world) terminate(p *wrapper, interrupted bool) {
	p.state.Interrupted = p.state.Interrupted || interrupted
	switch {
	case p.program != nil:
		w.tell(p, protocol.ProgramStopping)
		p.program.terminated = true
		w.workload.terminated(p.program)
	case p.awaitsSave:
		p.awaitsSave = false
		w.tell(p, protocol.ProgramSucceeded)
		w.in(&p.process, 0, func() { w.processesEnded(p, protocol.ExitInterrupted) })
	default:
		w.note(p.pod.Pod + " gives up an attempt that has not been restored")
		w.abandonedRestores++
		w.tell(p, protocol.ProgramFailed)
		w.in(&p.process, 0, func() { w.processesEnded(p, protocol.ExitInterrupted) })
	}
}

// endProgram is a program's exit.
func (w *world) endProgram(running *program, code int) {
	if !running.isRunning() {
		return
	}
	p := running.wrapper
	w.note(fmt.Sprintf("%s exits %d in attempt %d", p.pod.Pod, code, running.attempt))
	w.removeProgram(p, code)
	if code == 0 && !running.terminated {
		p.awaitsSave = true
		w.tell(p, protocol.ProgramSucceeded)
		w.followNotice(p)
		return
	}
	if code == 0 {
		w.tell(p, protocol.ProgramQuit)
	} else {
		w.tell(p, protocol.ProgramFailed)
	}
	w.stepMember(p, restart.Exited{Code: code})
	if running.terminated {
		code = protocol.ExitInterrupted
	}
	w.processesEnded(p, code)
}

// processesEnded tells the member that an attempt is over, and how it counts.
func (w *world) processesEnded(p *wrapper, code int) {
	p.lastExit = &restart.Exit{Code: code}
	w.stepMember(p, restart.ProcessesEnded{Exit: *p.lastExit})
}

func (w *world) removeProgram(p *wrapper, code int) {
	if running := p.program; running != nil {
		p.program = nil
		if p.pod.disk != nil {
			p.pod.disk.closeAll()
		}
		w.workload.ended(running, code)
	}
}

// killWrapper ends a container. If it is heard, the other ends of its connections learn of that.
func (w *world) killWrapper(p *wrapper, heard bool) {
	if p.dead {
		return
	}
	w.removeProgram(p, 137)
	if p.state.State != "" && !p.state.State.HasEnded() {
		p.state.Killed = true
		w.tell(p, protocol.ProgramFailed)
	}
	ends := []*end{p.connection}
	for _, link := range slices.Sorted(maps.Keys(p.accepted)) {
		ends = append(ends, p.accepted[link])
	}
	w.closeEnds(ends, heard)
	p.dead = true
}

func (w *world) closeEnds(ends []*end, heard bool) {
	for _, e := range ends {
		if heard {
			w.hangUp(e)
		} else {
			w.vanish(e)
		}
	}
}

func (w *world) exitIfDone(p *wrapper) {
	if p.dead || p.exit == nil || (p.coordinator != nil && !w.lone && !p.coordinator.Finished()) {
		return
	}
	w.note(fmt.Sprintf("%s ends with %d", p.pod.Pod, p.exit.Code))
	if p.member.Verdict() != nil && p.state.State != "" {
		p.state.JobEnded = true
		w.tell(p, p.state.State)
	}
	w.killWrapper(p, true)
	p.pod.seenToStop = p.pod.seenToStop || (w.sizes != nil && w.isReachable(p.pod))
	if w.lone {
		w.endLoneContainer(p)
		return
	}
	if p.exit.Code == protocol.ExitInterrupted {
		w.stopSidecar(p.pod, func() { w.replace(p.pod, false) })
		return
	}
	verdict := w.manager.attempts.Verdict
	w.check(verdict != nil, "a member exits before the verdict is recorded")
	tookPart := verdict != nil && verdict.Cause == nil && p.memory != nil && p.memory.Ran == verdict.Attempt+1
	w.check(p.exit.Code != 0 || p.pod.Until || p.pod.IsSized || tookPart, "a member succeeds with other outputs than the successful attempt's")
	w.stopSidecar(p.pod, func() {
		if w.pods[p.pod.Rank] == p.pod {
			w.exits[p.pod.Rank] = p.exit.Code
		}
	})
}
