package checkpoint

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/store"
)

const (
	ancestorsFile   = "ancestors.json"
	ancestorsFormat = 1
	// maxAncestors bounds the search for a pin that does not exist.
	maxAncestors = 100
)

// ancestry has the paths of the checkpoints of a job's earlier runs that one descends from, the nearest first.
// Each has them all, so that deleting one run hides no other.
type ancestry struct {
	Version int      `json:"v"`
	Paths   []string `json:"paths"`
}

func (p Place) ancestry(ctx context.Context) (a ancestry, _ error) {
	text, _, err := p.GetBytes(ctx, p.key(ancestorsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return a, nil
	} else if err != nil {
		return a, err
	}
	if err := json.Unmarshal(text, &a); err != nil || a.Version != ancestorsFormat || len(a.Paths) > maxAncestors {
		return ancestry{}, fmt.Errorf("%s is damaged, or of a later release", ancestorsFile)
	}
	return a, nil
}

func (p Place) descendFrom(ctx context.Context, parent Place) error {
	earlier, err := parent.ancestry(ctx)
	if err != nil {
		return err
	}
	paths := append([]string{parent.Path}, earlier.Paths...)
	return p.PutBytes(ctx, p.key(ancestorsFile), []byte(protocol.Encode(ancestry{ancestorsFormat, paths[:min(len(paths), maxAncestors)]})), store.Unconditional)
}

// InheritedPin is one that an earlier run has, from which a checkpoint descends.
type InheritedPin struct {
	Pin
	// Of is that run's place.
	Of Place
}

// InheritedPins returns, of each name, the pin of the nearest run that has one.
func (p Place) InheritedPins(ctx context.Context) (all []InheritedPin, _ error) {
	a, err := p.ancestry(ctx)
	if err != nil {
		return nil, err
	}
	p.Recent = nil
	for _, p.Path = range a.Paths {
		pins, _, err := p.Pins(ctx)
		if err != nil {
			return nil, err
		}
		for _, pin := range pins {
			if !slices.ContainsFunc(all, func(nearer InheritedPin) bool { return nearer.Name == pin.Name }) {
				all = append(all, InheritedPin{pin, p})
			}
		}
	}
	return all, nil
}
