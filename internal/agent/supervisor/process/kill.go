package process

import (
	"fmt"
	"syscall"
	"time"
)

// killAll sends SIGKILL to every descendant, and notes when each first got it. The caller holds the lock.
func (r *Run) killAll() {
	all := Descendants()
	signalEach(all, syscall.SIGKILL, everyProcess)
	killedAt := map[int]time.Time{}
	for _, d := range all {
		killedAt[d.PID] = time.Now()
		if first, again := r.killedAt[d.PID]; again {
			killedAt[d.PID] = first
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
	for _, d := range Descendants() {
		if at, killed := r.killedAt[d.PID]; killed && time.Since(at) >= by {
			return fmt.Sprintf("%q (PID %d, in state %s)", d.Name, d.PID, d.State)
		}
	}
	return ""
}
