package container

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"jobwire.io/jobwire/internal/protocol"
)

// downward reads a file of the downward API. One that is being replaced reads as empty, until the next look.
func downward(name string) string {
	data, _ := os.ReadFile(path.Join(protocol.SignalDir, name))
	return string(data)
}

// Signal returns what the controller has told the pod.
func Signal() protocol.Signal { return *protocol.ParseSignal(downward(protocol.SignalFile)) }

// KnownAddress returns the IP address that the controller has given for a fully qualified name, or "".
func KnownAddress(host string) string { return Signal().Addresses[strings.TrimSuffix(host, ".")] }

// Writer returns who the pod is as a writer of results, as far as it has been told.
func Writer() protocol.Writer { return *cmp.Or(Signal().Writer, &protocol.Writer{}) }

// AwaitIdentity returns who the pod is, once it has a rank.
func AwaitIdentity(ctx context.Context) (id protocol.Identity, err error) {
	if !Await(ctx, protocol.SignalDir, Eager, func() bool {
		id = protocol.Identity{
			Job: downward(protocol.JobFile), Role: downward(protocol.RoleFile), Pod: downward(protocol.PodFile),
			Index: downward(protocol.IndexFile), Rank: downward(protocol.RankFile),
		}
		return !slices.Contains([]string{id.Job, id.Role, id.Pod, id.Index, id.Rank}, "")
	}) {
		return id, errors.New("interrupted before the pod had a rank")
	}
	return id, nil
}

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

// JobKey derives a key from the job's secret.
func JobKey[Key any](derive func(secret []byte) (Key, error)) (key Key, err error) {
	secret, err := os.ReadFile(path.Join(protocol.KeyDir, protocol.KeyFile))
	if err != nil {
		return key, err
	}
	return derive(secret)
}
