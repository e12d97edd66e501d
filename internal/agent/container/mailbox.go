package container

import (
	"context"
	"sync"
)

// Mailbox runs functions one after another, in the order in which they were posted. Posting never waits,
// so two state machines can send to each other without holding each other's locks.
type Mailbox struct {
	mutex  sync.Mutex
	queue  []func()
	posted Wakeup
}

// NewMailbox returns one that works until ctx ends.
func NewMailbox(ctx context.Context) *Mailbox {
	m := &Mailbox{posted: NewWakeup()}
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-m.posted:
				for _, do := range m.take() {
					do()
				}
			}
		}
	}()
	return m
}

// Post adds a function to those that wait.
func (m *Mailbox) Post(do func()) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.queue = append(m.queue, do)
	m.posted.Signal()
}

func (m *Mailbox) take() []func() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	queue := m.queue
	m.queue = nil
	return queue
}
