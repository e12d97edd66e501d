package process

import (
	"fmt"
	"syscall"
	"time"
)

// killAll sends SIGKILL to every descendant, and notes when each first got it. The caller holds the lock.
func (r *Run) killAll() {
	all := descendants()
	signalEach(all, syscall.SIGKILL, everyProcess)
	killedAt := map[int]time.Time{}
	for _, d := range all {
		killedAt[d.pid] = time.Now()
		if first, again := r.killedAt[d.pid]; again {
			killedAt[d.pid] = first
		}
	}
	r.killedAt = killedAt
}

// Survivor names a process that has outlived SIGKILL by some time, as one does that waits for a device or a file system. It returns "" if there is none.
func (r *Run) Survivor(by time.Duration) string {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if len(r.killedAt) == 0 {
		return ""
	}
	for _, d := range descendants() {
		if at, killed := r.killedAt[d.pid]; killed && time.Since(at) >= by {
			return fmt.Sprintf("%q (PID %d, in state %s)", d.name, d.pid, d.state)
		}
	}
	return ""
}
