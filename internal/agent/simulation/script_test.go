package simulation

import (
	"slices"
	"strings"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/test/expect"
)

// script is a job whose programs do only what a test says.
type script struct {
	testing.TB
	*world
	// stubborn keeps programs alive after SIGTERM. neverLoads keeps them from reading what is restored.
	stubborn, neverLoads bool
}

func newScript(t testing.TB, size int, change ...func(*job)) *script {
	t.Helper()
	j := job{size: size, sharers: size, maxRestarts: 100, inPlace: true, checkpoint: protocol.Checkpoint{Keep: 2, Quiet: protocol.DefaultQuiet, Auto: true}}
	for _, do := range change {
		do(&j)
	}
	s := &script{TB: t, world: newWorld(0, j)}
	s.workload = s
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("\n" + s.history())
		}
	})
	s.createPods()
	s.awaitAttempt(0)
	return s
}

func withMarker(j *job) {
	j.checkpoint = protocol.Checkpoint{Keep: 2, Marker: "DONE", Volume: j.checkpoint.Volume}
}

func (s *script) started(p *program) {
	if d := p.wrapper.pod.disk; d != nil && !s.neverLoads {
		d.read()
	}
}

func (*script) ended(*program, int) {}

func (s *script) terminated(p *program) {
	if !s.stubborn {
		s.after(time.Millisecond, func() { s.endProgram(p, 143) })
	}
}

func (s *script) pass(d time.Duration) {
	s.Helper()
	s.runUntil(d, func() bool { return false })
	expect.Equal(s, s.broken, "")
}

func (s *script) isInAttempt(attempt int) bool {
	return !slices.ContainsFunc(s.pods, func(p *pod) bool { return p == nil || p.wrapper.program == nil || p.wrapper.program.attempt != attempt })
}

func (s *script) awaitAttempt(attempt int) {
	s.Helper()
	if !s.runUntil(5*time.Minute, func() bool { return s.isInAttempt(attempt) }) {
		s.Fatalf("attempt %d does not start: %s %s", attempt, s.broken, s.warnings())
	}
}

func (s *script) disk(rank int) *disk       { return s.pods[rank].disk }
func (s *script) program(rank int) *program { return s.pods[rank].wrapper.program }

// write writes files, given as name=content, and lets a moment pass after each.
func (s *script) write(rank int, files ...string) {
	for _, file := range files {
		name, content, _ := strings.Cut(file, "=")
		s.disk(rank).write(name, content, false, false)
		s.pass(time.Millisecond)
	}
}

func (s *script) appendTo(name, line string) {
	s.disk(0).write(name, line, true, false)
}

// writeOpen adds to a file and leaves it open.
func (s *script) writeOpen(rank int, name, content string) {
	f, _ := s.disk(rank).files.Get(name)
	s.disk(rank).write(name, content, f != nil && f.writer != nil, true)
}

// crash fails rank 0's program, and returns when the next attempt has begun.
func (s *script) crash() {
	s.Helper()
	attempt := s.program(0).attempt
	s.endProgram(s.program(0), 1)
	s.awaitAttempt(attempt + 1)
}

// lose powers a pod off, and returns when the next attempt has begun.
func (s *script) lose(rank int) {
	s.Helper()
	attempt := s.program(rank).attempt
	s.powerOff(s.pods[rank], true, time.Second)
	s.awaitAttempt(attempt + 1)
}

// interrupt evicts the last rank's pod. Once all programs have SIGTERM, they do something and exit with a code.
func (s *script) interrupt(do func(), code int) {
	s.Helper()
	attempt, pods := s.program(0).attempt, slices.Clone(s.pods)
	s.stubborn = true
	s.evict(s.pods[s.size-1], 118*time.Second)
	s.pass(100 * time.Millisecond)
	do()
	for _, p := range pods {
		s.endProgram(p.wrapper.program, code)
	}
	s.stubborn = false
	s.awaitAttempt(attempt + 1)
}

func (s *script) succeed() {
	for rank := range s.size {
		s.endProgram(s.program(rank), 0)
	}
}

func (s *script) awaitEnd() {
	s.Helper()
	if !s.runUntil(20*time.Minute, func() bool { return len(s.exits) == s.size }) {
		s.Fatalf("the job does not end: %s", s.broken)
	}
}

func (s *script) warnings() string { return strings.Join(s.pods[0].sidecar.warnings, " | ") }

func (s *script) expectWarning(want string) {
	s.Helper()
	expect.Equal(s, s.warnings(), want)
}

func (s *script) expectWarningWith(words string) {
	s.Helper()
	if !strings.Contains(s.warnings(), words) {
		s.Errorf("no %q in the warnings %q", words, s.warnings())
	}
}

func (s *script) expectGenerations(want ...int) {
	s.Helper()
	expect.Equal(s, s.store.numbers(), want)
}

// expectAfterQuiet checks the newest generation's number.
func (s *script) expectAfterQuiet(generation int) {
	s.Helper()
	s.pass(8 * time.Second)
	expect.Equal(s, checkpoint.Newest(s.store.numbers()), generation)
}

func (s *script) expectEvidence(want string) {
	s.Helper()
	g, _, err := s.store.read(checkpoint.Newest(s.store.numbers()))
	expect.Error(s, err, "")
	expect.Equal(s, string(g.Evidence), want)
}

// expectFiles checks each rank's directory.
func (s *script) expectFiles(want ...string) {
	s.Helper()
	var got []string
	for rank := range s.sharers {
		got = append(got, s.disk(rank).String())
	}
	expect.Equal(s, got, want)
}

func (s *script) expectResumed(want bool) {
	s.Helper()
	expect.Equal(s, s.program(0).resumed, want)
}

// loseObjects removes the files' content from the store, and leaves the manifests.
func (s *script) loseObjects() {
	for key := range s.store.objects {
		if strings.Contains(key, "/data/") {
			delete(s.store.objects, key)
		}
	}
}
