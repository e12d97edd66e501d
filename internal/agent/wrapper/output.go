package wrapper

import (
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"jobwire.io/jobwire/internal/agent/tap"
)

// output is the wrapper's hold on what its container prints. Unless something needs to see that, programs write straight to the log.
type output struct {
	mutex sync.Mutex
	tap   *tap.Tap
	// lastAt is when the tap last saw anything, or nil.
	lastAt atomic.Pointer[time.Time]
}

// watch puts a tap in place until endWatch. progress returns the watcher for each stream.
func (o *output) watch(progress func() tap.Watcher) (err error) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.tap, err = tap.New(func() []tap.Watcher { return []tap.Watcher{o.noteTime, progress()} })
	return err
}

// endWatch returns once all that the programs have printed is in the log.
func (o *output) endWatch() {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if o.tap != nil {
		o.tap.Close()
		o.tap = nil
	}
}

func (o *output) noteTime(now time.Time, _ []byte) { o.lastAt.Store(&now) }

// lastTime returns the zero time if no output has been seen.
func (o *output) lastTime() time.Time {
	if at := o.lastAt.Load(); at != nil {
		return at.UTC()
	}
	return time.Time{}
}

// follow keeps the tap's terminal the size of the real one.
func (o *output) follow(signal syscall.Signal) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if o.tap != nil && signal == syscall.SIGWINCH {
		o.tap.Resize()
	}
}
