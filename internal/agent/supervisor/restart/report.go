package restart

import (
	"reflect"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// report is what the manager was last told of why programs do not run.
type report struct {
	at            time.Time
	missing, lost []int
	waits         []protocol.RankWait
	unkillable    []protocol.Unkillable
}

func (c *Coordinator) report(tally protocol.Tally, verdict *protocol.Verdict) {
	c.lastReport.at = c.now
	c.historyUnreported = false
	c.effects.Report = &protocol.AttemptsReport{
		Epoch: c.epoch, Tally: tally, History: slices.Clone(c.history), Verdict: verdict,
		Missing: c.lastReport.missing, Lost: c.lastReport.lost, Waits: c.lastReport.waits, Unkillable: c.lastReport.unkillable,
	}
}

// reportWaits tells the manager what the members wait for, and whose pods may be removed.
func (c *Coordinator) reportWaits() {
	age := c.now.Sub(c.lastReport.at)
	isTooSoon := age < waitReportDelay || c.now.Sub(c.attempt.stoppedAt) < waitReportDelay
	if c.state == recording || c.state == finished || isTooSoon {
		return
	}
	next := report{at: c.lastReport.at, waits: c.waits(), unkillable: c.unkillables()}
	if c.state == gathering {
		next.missing, next.lost = c.missingRanks(c.expected)
	}
	// The job may have gone on without a pod, which must be removed all the same.
	if c.sizing != nil {
		absent, lost := c.missingRanks(c.sizing.seats)
		next.lost = lost
		if len(c.expected) == 0 {
			next.missing = absent
		}
	}
	mustRepeatLoss := len(next.lost) > 0 && age >= lostReportInterval
	if c.historyUnreported || !reflect.DeepEqual(next, c.lastReport) || mustRepeatLoss {
		c.lastReport = next
		c.report(c.tally, nil)
	}
}

// waits returns the connected ranks whose programs do not run, by what they wait for.
func (c *Coordinator) waits() (waits []protocol.RankWait) {
	idle := c.waitOfIdle()
	for _, p := range c.peers {
		kind := c.waitOf(p, idle)
		if kind.String() == "" {
			continue
		}
		i := slices.IndexFunc(waits, func(w protocol.RankWait) bool { return w.Kind == kind })
		if i < 0 {
			i = len(waits)
			waits = append(waits, protocol.RankWait{Kind: kind})
		}
		if spans := waits[i].Ranks; len(spans) == protocol.MaxSpans {
			spans[len(spans)-1][1] = p.Rank
		} else {
			waits[i].Ranks = protocol.ExtendSpans(spans, p.Rank)
		}
	}
	return waits
}

func (c *Coordinator) waitOf(p *peer, idle protocol.WaitKind) protocol.WaitKind {
	switch p.status.Phase {
	case Stopping:
		return protocol.WaitsForOwnStop
	case Done:
		return protocol.WaitsForOthers
	case Idle:
		return idle
	}
	return p.status.Waits
}

// waitOfIdle returns what members with no process wait for. It is empty if that is a rank which is missing.
func (c *Coordinator) waitOfIdle() protocol.WaitKind {
	switch {
	case c.attemptRuns():
		return protocol.WaitsForRole
	case len(c.awaited) > 0:
		return protocol.WaitsForOthersStop
	case !c.complete():
		return ""
	case c.awaitsMove():
		return protocol.WaitsForMove
	case c.now.Before(c.notBefore) && c.tally.Quick > 1:
		return protocol.WaitsForBackoff
	}
	return protocol.WaitsForFencing
}

func (c *Coordinator) unkillables() (found []protocol.Unkillable) {
	for _, p := range c.peers {
		if p.status.Unkillable != "" && len(found) < protocol.MaxUnkillable {
			found = append(found, protocol.Unkillable{PodUID: p.UID, Process: p.status.Unkillable})
		}
	}
	return found
}

// missingRanks returns the ranks that are not connected, and those of them whose programs must have stopped.
func (c *Coordinator) missingRanks(ranks [][2]int) (missing, lost []int) {
	for _, span := range ranks {
		for rank := span[0]; rank <= span[1] && len(missing) < protocol.MaxMissing; rank++ {
			containers := 1
			lastHeardAt := c.createdAt
			p := c.newest[rank]
			if p != nil {
				containers = p.Containers
				lastHeardAt = p.lastHeardAt
			}
			isConnectedSpare := p != nil && c.isSpare(p) && c.byLink[p.link] == p
			if c.containers[rank] >= containers || isConnectedSpare {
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
