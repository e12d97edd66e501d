package supervisor

import (
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"jobwire.io/jobwire/internal/agent/record/spool"
	"jobwire.io/jobwire/internal/agent/supervisor/tap"
)

// output is the wrapper's hold on what its container prints. Unless something needs to see that, programs write straight to the log.
type output struct {
	mutex sync.Mutex
	tap   *tap.Tap
	// spool is nil unless the job has a record. It gets the wrapper's own lines too.
	spool *spool.Writer
	// showsBars asks for a tap that has nothing to watch, for the sake of progress bars.
	showsBars bool
	// lastAt is when the tap last saw anything, or nil.
	lastAt atomic.Pointer[time.Time]
}

// begin sends all further output to an attempt's log. progress returns a watcher for each stream, unless it is nil.
func (o *output) begin(attempt int, progress func() tap.Watcher) (err error) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.closeTap()
	if o.spool != nil {
		o.spool.Begin(attempt, time.Now())
	} else if progress == nil && !o.showsBars {
		return nil
	}
	o.tap, err = tap.New(func() []tap.Watcher {
		watchers := []tap.Watcher{o.noteTime}
		if o.spool != nil {
			watchers = append(watchers, o.spool.Stream())
		}
		if progress != nil {
			watchers = append(watchers, progress())
		}
		return watchers
	})
	return err
}

// close returns once all that has been printed is in the log, and in the spool.
func (o *output) close() {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.closeTap()
	if o.spool != nil {
		o.spool.Close()
	}
}

func (o *output) closeTap() {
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
