package restart

import (
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// moveTimeout is how long the next attempt waits for a controller that may be down.
const moveTimeout = 10 * time.Second

// movePause holds an attempt back that would otherwise start on a bad node, before the controller has heard of the failure.
type movePause struct {
	MovesConsidered
	until time.Time
}

// pauseForMove runs when a failure has been settled.
func (c *Coordinator) pauseForMove() {
	row := protocol.FailuresOnOneNode(c.history)
	// An earlier coordinator may have seen the start of the row.
	knowsAll := c.history[0].Number == 0
	mayBeLongEnough := len(row) >= c.move.After || !knowsAll
	if c.move.After > 0 && len(row) > 0 && mayBeLongEnough {
		c.move.until = c.now.Add(moveTimeout)
	}
}

func (c *Coordinator) awaitsMove() bool {
	return c.now.Before(c.move.until) && c.move.Attempts < c.tally.Settled
}
