package process

import (
	"os"
	"os/signal"
	"slices"
	"syscall"
)

// Every failure to send a signal is ignored here: it means that the process has just ended.

// helpers are the names of processes that their parent stops. If one ends first, the parent fails, even in the middle of a save.
// The kernel keeps 15 bytes of a name.
var helpers = []string{"pt_data_worker", "torch_shm_manag"}

// isSpared reports whether SIGTERM should pass a process over. A helper whose parent has gone is no longer spared.
func (d Descendant) isSpared() bool { return d.isHelper() && d.Parent != os.Getpid() }

func (d Descendant) isHelper() bool { return slices.Contains(helpers, d.Name) }

func signalEach(all []Descendant, signal syscall.Signal, chosen func(Descendant) bool) {
	for _, d := range all {
		if chosen(d) {
			_ = syscall.Kill(d.PID, signal)
		}
	}
}

func everyProcess(Descendant) bool { return true }

// terminateGroup sends SIGTERM to a process group, except for its helpers. It also wakes stopped processes, so that they can end.
func terminateGroup(group int) {
	all := Descendants()
	if slices.ContainsFunc(all, func(d Descendant) bool { return d.Group == group && d.isSpared() }) {
		signalEach(all, syscall.SIGTERM, func(d Descendant) bool { return d.Group == group && !d.isSpared() })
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
