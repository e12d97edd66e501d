package process

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
)

// A process has one reaper, so no two of these tests run side by side.
var reaper = sync.OnceValue(NewReaper)

// scripted is a run of shell scripts, which share a folder.
type scripted struct {
	*Run
	folder  string
	outcome chan Outcome
}

func start(t *testing.T, pre, program, post string) *scripted {
	s := &scripted{NewRun(reaper()), t.TempDir(), make(chan Outcome, 1)}
	shell := func(script string) []string {
		return []string{"sh", "-c", `cd "$0"; exec 2>/dev/null; ` + script, s.folder}
	}
	asItIs := func(exit container.Exit, _ bool) container.Exit { return exit }
	go func() {
		s.outcome <- s.Execute(Plan{Pre: shell(pre), Program: shell(program), Post: shell(post), ProgramEnded: asItIs})
	}()
	return s
}

func (s *scripted) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(s.folder, name))
	return string(data)
}

func (s *scripted) await(t *testing.T, name string) {
	for deadline := time.Now().Add(time.Minute); s.read(name) == ""; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("no script has written", name)
		}
	}
}

const (
	lingers   = "echo >ready; while :; do sleep 0.02; done"
	notesCode = "echo $JOBWIRE_EXIT_CODE >code"
)

func TestAFailedStepIsNamedAndPostIsToldOfIt(t *testing.T) {
	for _, c := range []struct {
		pre, program, post, code string
		want                     Outcome
	}{
		{"true", "true", "true", "0\n", Outcome{ExitedZero: true}},
		{"exit 3", "exit 4", "true", "3\n", Outcome{Exit: container.Say(3, "jobwire.io/pre failed with exit code 3")}},
		{"true", "exit 4", "exit 5", "4\n", Outcome{Exit: container.Exit{Code: 4}}},
		{"true", "true", "exit 5", "0\n", Outcome{Exit: container.Say(5, "jobwire.io/post failed with exit code 5")}},
		{"true", "kill -9 $$", "true", "137\n", Outcome{Exit: container.Exit{Code: 137}, Killed: true}},
	} {
		s := start(t, c.pre, c.program, notesCode+"; "+c.post)
		expect.Equal(t, <-s.outcome, c.want)
		expect.Equal(t, s.read("code"), c.code)
	}
}

func TestACommandThatIsMissingExitsAsInAShell(t *testing.T) {
	expect.Equal(t, NewRun(reaper()).step([]string{"no-such-command"}, func() bool { return true }).Code, protocol.ExitNotFound)
}

func TestNoProcessIsLeftEvenOutsideTheProcessGroup(t *testing.T) {
	s := start(t, "true", `setsid sh -c '`+lingers+`' & until [ -s ready ]; do sleep 0.02; done`, "true")
	expect.Equal(t, <-s.outcome, Outcome{ExitedZero: true})
	expect.Equal(t, Descendants(), nil)
}

func TestAProgramThatIgnoresSIGTERMIsKilledAndPostMayBeSkipped(t *testing.T) {
	for skipPost, code := range map[bool]string{false: "137\n", true: ""} {
		s := start(t, "true", "trap 'echo >term' TERM; "+lingers, notesCode)
		s.await(t, "ready")
		s.Terminate(false, func() {})
		s.await(t, "term")
		s.Kill(skipPost)
		expect.Equal(t, <-s.outcome, Outcome{Exit: container.Exit{Code: 137}, Terminated: true, Killed: true})
		expect.Equal(t, s.read("code"), code)
	}
}

func TestAPostThatHasBegunCanBeSpared(t *testing.T) {
	s := start(t, "true", "true", "echo >ready; until [ -e go ]; do sleep 0.02; done")
	s.await(t, "ready")
	s.Terminate(true, func() { t.Error("it is about to be signalled") })
	s.KillBeforePost()
	expect.Error(t, os.WriteFile(filepath.Join(s.folder, "go"), nil, 0o644), "")
	expect.Equal(t, <-s.outcome, Outcome{ExitedZero: true})
}
