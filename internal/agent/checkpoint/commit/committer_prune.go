package commit

import (
	"slices"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// The phases of the task prune. It first checks the claim, since a successor may be restoring an earlier generation.
const (
	claimingToPrune phase = "checking the claim"
	pinning         phase = "pinning"
	removing        phase = "removing old generations"
)

// pruning is the task prune.
type pruning struct {
	task
	// newest is a generation whose ancestors are yet to be pruned.
	newest *checkpoint.Generation
	// pins must be made before that. pinned has those that have been.
	pins, pinned []Pin
}

func (p *pruning) hasWork() bool { return p.newest != nil || len(p.pins) > 0 }

// keep has a generation pinned, unless its number is zero.
func (p *pruning) keep(pin Pin) {
	if pin.Number > 0 && !slices.Contains(p.pins, pin) && !slices.Contains(p.pinned, pin) {
		p.pins = append(p.pins, pin)
	}
}

func (c *Committer) startPrune() { c.checkClaim(&c.prune.task, claimingToPrune, c.claimed) }

func (c *Committer) advancePrune(o outcome) {
	p := &c.prune
	switch {
	case o.Err != nil, p.phase == removing:
		c.end(&p.task, o.Err)
	case p.phase == pinning:
		p.pinned = append(p.pinned, p.pins[0])
		p.pins = p.pins[1:]
		c.end(&p.task, nil)
	case len(p.pins) > 0:
		c.perform(&p.task, pinning, p.pins[0])
	default:
		newest := p.newest
		p.newest = nil
		c.perform(&p.task, removing, Prune{newest, location.Retention{Keep: c.Keep, Every: c.Every}})
	}
}
