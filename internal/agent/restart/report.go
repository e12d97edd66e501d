package restart

import (
	"slices"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// report is what the manager was last told of the ranks that the next attempt waits for.
type report struct {
	at            time.Time
	missing, lost []int
}

func (c *Coordinator) report(tally protocol.Tally, verdict *protocol.Verdict) {
	c.lastReport.at = c.now
	c.effects.Report = &protocol.AttemptsReport{
		Epoch: c.epoch, Tally: tally, History: slices.Clone(c.history), Verdict: verdict,
		Missing: c.lastReport.missing, Lost: c.lastReport.lost,
	}
}

// reportMissing tells the manager which ranks are waited for, and whose pods may be removed.
func (c *Coordinator) reportMissing() {
	if c.state != gathering || c.now.Sub(c.attempt.stoppedAt) < missingReportDelay {
		return
	}
	missing, lost := c.missingRanks()
	changed := !slices.Equal(missing, c.lastReport.missing) || !slices.Equal(lost, c.lastReport.lost)
	age := c.now.Sub(c.lastReport.at)
	if (changed && age >= missingReportDelay) || (len(lost) > 0 && age >= lostReportInterval) {
		c.lastReport = report{missing: missing, lost: lost}
		c.report(c.tally, nil)
	}
}

// missingRanks returns the ranks that are not connected, and those of them whose programs must have stopped.
func (c *Coordinator) missingRanks() (missing, lost []int) {
	for _, span := range c.expected {
		for rank := span[0]; rank <= span[1] && len(missing) < protocol.MaxMissing; rank++ {
			containers := 1
			lastHeardAt := c.createdAt
			if p := c.newest[rank]; p != nil {
				containers = p.Containers
				lastHeardAt = p.lastHeardAt
			}
			if c.containers[rank] >= containers {
				continue
			}
			missing = append(missing, rank)
			if c.now.Sub(lastHeardAt) >= FencingDelay {
				lost = append(lost, rank)
			}
		}
	}
	return missing, lost
}
