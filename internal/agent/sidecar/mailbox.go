package sidecar

import (
	"context"
	"sync"

	"jobwire.io/jobwire/internal/agent/container"
)

// mailbox runs functions one after another, in the order in which they were posted. Posting never waits,
// so two state machines can send to each other without holding each other's locks.
type mailbox struct {
	mutex  sync.Mutex
	queue  []func()
	posted container.Wakeup
}

func newMailbox(ctx context.Context) *mailbox {
	m := &mailbox{posted: container.NewWakeup()}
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

func (m *mailbox) post(do func()) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.queue = append(m.queue, do)
	m.posted.Signal()
}

func (m *mailbox) take() []func() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	queue := m.queue
	m.queue = nil
	return queue
}
