package process

import (
	"bytes"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Every failure to send a signal is ignored here: it means that the process has just ended.

// helpers are the names of processes that their parent stops. If one ends first, the parent fails, even in the middle of a save.
// The kernel keeps 15 bytes of a name.
var helpers = []string{"pt_data_worker", "torch_shm_manag"}

// descendant is a process below the wrapper.
type descendant struct {
	pid, parent, group int
	name, state        string
}

// isSpared reports whether SIGTERM should pass a process over. A helper whose parent has gone is no longer spared.
func (d descendant) isSpared() bool { return d.isHelper() && d.parent != os.Getpid() }

func (d descendant) isHelper() bool { return slices.Contains(helpers, d.name) }

// descendants lists them, including those that have left their process group.
func descendants() []descendant {
	files, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is valid
	children := map[int][]descendant{}
	for _, file := range files {
		if d, alive := readStat(file); alive {
			children[d.parent] = append(children[d.parent], d)
		}
	}
	found := children[os.Getpid()]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].pid]...)
	}
	return found
}

// readStat reads "PID (NAME) STATE PARENT GROUP …". The name may hold any character.
func readStat(file string) (d descendant, alive bool) {
	stat, _ := os.ReadFile(file)
	start := bytes.IndexByte(stat, '(')
	end := bytes.LastIndexByte(stat, ')')
	fields := strings.Fields(string(stat[end+1:]))
	if start < 0 || len(fields) < 3 {
		return d, false
	}
	d.name = string(stat[start+1 : end])
	d.state = fields[0]
	d.pid, _ = strconv.Atoi(filepath.Base(filepath.Dir(file)))
	d.parent, _ = strconv.Atoi(fields[1])
	d.group, _ = strconv.Atoi(fields[2])
	return d, true
}

func signalEach(all []descendant, signal syscall.Signal, chosen func(descendant) bool) {
	for _, d := range all {
		if chosen(d) {
			_ = syscall.Kill(d.pid, signal)
		}
	}
}

func everyProcess(descendant) bool { return true }

// terminateGroup sends SIGTERM to a process group, except for its helpers. It also wakes stopped processes, so that they can end.
func terminateGroup(group int) {
	all := descendants()
	if slices.ContainsFunc(all, func(d descendant) bool { return d.group == group && d.isSpared() }) {
		signalEach(all, syscall.SIGTERM, func(d descendant) bool { return d.group == group && !d.isSpared() })
	} else {
		// One call for the whole group also reaches a process that was forked after the listing.
		_ = syscall.Kill(-group, syscall.SIGTERM)
	}
	signalEach(all, syscall.SIGCONT, everyProcess)
}

// Signals returns the signals that a good PID 1 passes on.
func Signals() <-chan os.Signal {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2,
		syscall.SIGALRM, syscall.SIGWINCH, syscall.SIGCONT, syscall.SIGTSTP, syscall.SIGPWR)
	return signals
}
