package checkpoint

import (
	"context"
	"errors"
	"path"

	"jobwire.io/jobwire/internal/protocol"
)

// Workdir returns the place of the new files in the programs' working folder. It is a checkpoint like any other.
func (p Place) Workdir() Place {
	p.Path = path.Join(p.Path, protocol.WorkdirFolder)
	p.Recent = nil
	return p
}

// WithSaves returns the place itself, unless only its Workdir has anything to resume from.
func (p Place) WithSaves(ctx context.Context) (Place, error) {
	numbers, err := p.Workdir().Numbers(ctx)
	if err != nil || len(numbers) == 0 {
		return p, err
	}
	switch newest, err := p.NewestSummary(ctx); {
	case errors.Is(err, ErrDamaged):
		return p, nil
	case err != nil || (newest.Number > 0 && !newest.NothingToResume):
		return p, err
	}
	return p.Workdir(), nil
}
