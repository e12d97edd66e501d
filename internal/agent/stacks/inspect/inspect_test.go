package inspect

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"jobwire.io/jobwire/internal/agent/supervisor/process"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/protocol/stacks"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/servers"
)

// marked returns the lines of a program that end in a mark.
func marked(file, mark string) (lines []int) {
	for i, line := range strings.Split(string(expect.Must(os.ReadFile(file))), "\n") {
		if strings.HasSuffix(line, "# mark: "+mark) {
			lines = append(lines, i+1)
		}
	}
	return lines
}

// start returns once a program has printed a line. It and all else below the test are killed at the test's end.
func start(t *testing.T, program string, args ...string) int {
	t.Helper()
	expect.Error(t, servers.Guard(), "")
	cmd := exec.Command(program, args...)
	cmd.Stderr = os.Stderr
	out := expect.Must(cmd.StdoutPipe())
	expect.Error(t, cmd.Start(), "")
	t.Cleanup(func() {
		for _, d := range process.Descendants() {
			_ = syscall.Kill(d.PID, syscall.SIGKILL)
		}
		_ = cmd.Wait()
	})
	expect.Must(bufio.NewReader(out).ReadString('\n'))
	return cmd.Process.Pid
}

// settled looks until all processes are in a state, since a program goes on for a moment after its last line.
func settled(states ...stacks.State) (processes []stacks.Process) {
	for range 40 {
		processes = new(Inspector).Descendants()
		if !slices.ContainsFunc(processes, func(p stacks.Process) bool { return p.Moving || !slices.Contains(states, p.State) }) {
			break
		}
	}
	return processes
}

func ownFrames(thread stacks.Thread) (texts []string) {
	for _, f := range thread.Frames {
		if !f.Library {
			texts = append(texts, f.String())
		}
	}
	return texts
}

func TestEachCPythonIsReadWithOrWithoutItsGIL(t *testing.T) {
	const script = "testdata/threads.py"
	at := func(mark, function string) string {
		return fmt.Sprint("threads.py:", marked(script, mark)[0], " ", function)
	}
	for _, build := range []string{"3.10", "3.11", "3.12", "3.13", "3.14", "debian"} {
		for _, gil := range []string{"held", "free"} {
			t.Run(build+" "+gil, func(t *testing.T) {
				start(t, expect.Must(servers.Python(build)), script, gil)
				processes := settled(stacks.Idle)
				p := processes[0]
				if len(p.Threads) != 2 || (build != "debian" && p.Python != build) {
					t.Fatalf("%+v", p)
				}
				expect.Equal(t, ownFrames(p.Threads[0]), []string{at("main", "rest"), at("generator", "<genexpr>"), "threads.py:6 rows", at("module", "<module>")})
				expect.Equal(t, ownFrames(p.Threads[1]), []string{at("thread", "größe")})
				expect.Equal(t, p.Threads[1].Frames[1].File, "threading.py")
				expect.Equal(t, strings.Contains(protocol.Encode(processes), "must not be shown"), false)
			})
		}
	}
}

func TestADeepStackHasBothEndsAndManyThreadsTheFirst(t *testing.T) {
	const script = "testdata/large.py"
	start(t, expect.Must(servers.Python("debian")), script)
	p := settled(stacks.Idle)[0]
	expect.Equal(t, len(p.Threads), 1024)
	main := p.Threads[0].Frames
	expect.Equal(t, []int{main[0].Line, main[len(main)-1].Line}, slices.Concat(marked(script, "inner"), marked(script, "outer")))
}

func TestOtherProgramsHaveWhatTheKernelShows(t *testing.T) {
	start(t, "sh", "-c", `sleep 3600 & sleep 3601 & sleep 0.2; kill -STOP $!; echo ready; while :; do :; done`)
	var got []string
	for _, p := range new(Inspector).Descendants() {
		got = append(got, fmt.Sprint(p.Name, " ", p.State, " ", len(p.Threads), p.Unread))
	}
	slices.Sort(got)
	expect.Equal(t, got, []string{"sh busy 0", "sleep idle 0", "sleep stopped 0"})
}

// Yama lets a process read only its descendants. This kernel may not have it, so the test checks what it would.
func TestOnlyDescendantsOfTheReadingProcessAreRead(t *testing.T) {
	const script = `import os, time
if os.fork() == 0:
    os.setsid()
    print("ready", flush=True)
time.sleep(3600)`
	start(t, expect.Must(servers.Python("debian")), "-c", script)
	processes := settled(stacks.Idle)
	expect.Equal(t, len(processes), 2)
	expect.Equal(t, []int{processes[0].Parent, processes[1].Parent}, []int{os.Getpid(), processes[0].PID})
	expect.Equal(t, []int{len(processes[0].Threads), len(processes[1].Threads)}, []int{1, 1})

	// A reader in a child of its own would have to be started, and so be counted here.
	var before, after syscall.Rusage
	expect.Error(t, syscall.Getrusage(syscall.RUSAGE_CHILDREN, &before), "")
	new(Inspector).Descendants()
	expect.Error(t, syscall.Getrusage(syscall.RUSAGE_CHILDREN, &after), "")
	expect.Equal(t, after.Minflt, before.Minflt)
	expect.Equal(t, len(process.Descendants()), 2)
}

func TestAProcessThatCannotBeReadIsNotWaitedForTwice(t *testing.T) {
	pid := start(t, expect.Must(servers.Python("debian")), "-c", "import time; print(flush=True); time.sleep(3600)")
	var in Inspector
	in.reading.Store(pid, true)
	p := in.Descendants()[0]
	expect.Equal(t, []string{p.Name, p.Unread}, []string{"python3", errLocked.Error()})
}
