package commit

import (
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
)

// clockSampleLifetime is how long the best measurement of a member's clock is preferred to newer ones.
const clockSampleLifetime = time.Minute

// clock turns a member's times into the committer's.
type clock struct {
	offset time.Duration
	// roundTrip is that of the measurement, which was made at measuredAt. The offset is right to within half of it.
	roundTrip  time.Duration
	measuredAt time.Time
}

// measure takes a member's time, which it read between a request and its answer.
func (c *clock) measure(sentAt, answeredAt, theirs time.Time) {
	roundTrip := answeredAt.Sub(sentAt)
	offset := sentAt.Add(roundTrip / 2).Sub(theirs)
	stillFits := (offset - c.offset).Abs() <= (roundTrip+c.roundTrip)/2
	isFresh := answeredAt.Sub(c.measuredAt) < clockSampleLifetime || roundTrip > 4*c.roundTrip
	if !c.measuredAt.IsZero() && roundTrip > c.roundTrip && stillFits && isFresh {
		return
	}
	// Clocks that agree as far as can be measured are most likely synchronised better than that.
	if offset.Abs() <= roundTrip/2 {
		offset = 0
	}
	*c = clock{offset, roundTrip, answeredAt}
}

// slackOf returns how far the times of some members may be out of order.
func slackOf(members []*remote) (slack time.Duration) {
	for _, m := range members {
		slack = max(slack, m.clock.roundTrip)
	}
	return slack + detect.ClockTick
}
