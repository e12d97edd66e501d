package supervisor

import (
	"sync"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/record/spool"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/record"
)

const spoolFolder = spool.Folder(protocol.SpoolDir)

// life notes the container's times for the record. A nil one notes nothing.
type life struct {
	mutex sync.Mutex
	// all ends with the present one.
	all []record.Life
}

// beginRecord starts to spool the container's output, if the job has a record. Trouble with that must not fail the program.
func (w *wrapper) beginRecord() {
	if w.Spool == nil {
		return
	}
	w.life = &life{all: append(spoolFolder.Lives(w.Spool.Container), record.Life{Container: w.Spool.Container})}
	w.life.note(func(l *record.Life, now time.Time) { l.Started = now })
	w.output.spool = spool.NewWriter(spoolFolder, w.Spool.Container, w.Spool.Limit)
	_ = w.output.begin(w.expectedAttempt(), nil)
}

// expectedAttempt returns the one that the wrapper's first lines belong to.
func (w *wrapper) expectedAttempt() int {
	signal := container.Signal()
	if w.Together == nil || signal.Joining == nil {
		return 0
	}
	tally := signal.Joining.Tally
	if memory := w.loadMemory(signal.Joining.Epoch); memory != nil {
		tally = tally.Later(memory.Tally)
	}
	return tally.Started
}

func (l *life) note(change func(present *record.Life, now time.Time)) {
	if l == nil {
		return
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	present := &l.all[len(l.all)-1]
	change(present, time.Now().UTC())
	_ = spoolFolder.StoreLives(present.Container, l.all) // the next change stores it all again
}

func (l *life) restoring() {
	l.note(func(present *record.Life, now time.Time) { present.Restoring = now })
}

func (l *life) launched(resumedFrom time.Time) {
	l.note(func(present *record.Life, now time.Time) {
		present.Launched = now
		present.ResumedFrom = resumedFrom
	})
}

func (l *life) toldToStop() {
	l.note(func(present *record.Life, now time.Time) {
		if present.Stopped.IsZero() {
			present.Stopped = now
		}
	})
}

// rolledBack ends the program's run, and begins another within the same life of the container.
func (l *life) rolledBack() {
	l.note(func(present *record.Life, now time.Time) {
		present.Stopped = now
		present.Ended = now
		l.all = append(l.all, record.Life{Container: present.Container, Started: now})
	})
}

func (l *life) ended(exit container.Exit) {
	l.note(func(present *record.Life, now time.Time) {
		present.Ended = now
		present.ExitCode = &exit.Code
		present.Message = exit.Sentence
	})
}
