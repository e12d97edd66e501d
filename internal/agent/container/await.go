package container

import (
	"context"
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// Eager is for a wait on which a pod's start depends. It also paces the questions to DNS.
	Eager = 200 * time.Millisecond
	// Idle is for a wait that lasts as long as the job.
	Idle = 10 * time.Second
)

// Await checks a condition whenever a folder changes, and at intervals. It reports false if ctx ends first.
// It uses dnotify, because a node allows few inotify instances and a busy one runs out.
func Await(ctx context.Context, folder string, every time.Duration, met func() bool) bool {
	changed := make(chan os.Signal, 1)
	signal.Notify(changed, unix.SIGIO)
	defer signal.Stop(changed)
	if dir, err := os.Open(folder); err == nil {
		defer dir.Close()
		_, _ = unix.FcntlInt(dir.Fd(), unix.F_NOTIFY, dnCreate|dnRename|dnMultishot) // without it, the interval remains
	}
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for !met() {
		select {
		case <-ctx.Done():
			return met()
		case <-ticker.C:
		case <-changed:
		}
	}
	return true
}

// From linux/fcntl.h. The last is the top bit of a C int.
const dnCreate, dnRename, dnMultishot = 0x4, 0x10, -1 << 31
