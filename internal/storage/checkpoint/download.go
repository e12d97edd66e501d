package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
)

// Download puts the files of a view into a folder, and leaves alone whatever else is there.
func (p Place) Download(ctx context.Context, to *os.Root, view []Entry) error {
	wants, err := BeginStaging(to, view, func(Entry) bool { return true })
	if err == nil {
		err = p.Fetch(ctx, to, wants)
	}
	if err != nil {
		return err
	}
	return Apply(to, view, func(Entry) bool { return false })
}

// ErrNone says that a place has no generation.
var ErrNone = errors.New("there is no checkpoint there")

// AllDamaged returns the error for a place that has no whole generation. newest says what is wrong with that one.
func AllDamaged(newest string) error {
	return fmt.Errorf("%w; to begin again, delete them or use another URL; %s", errAllDamaged, newest)
}

var errAllDamaged = errors.New("every generation is damaged")

// Newest returns the newest generation for which use succeeds, and why each later one was passed over.
// A reader holds nothing back from pruning, so it looks again if a live job has gone on meanwhile.
func (p Place) Newest(ctx context.Context, use func(*Generation) error) (g *Generation, passedOver []string, err error) {
	const maxOvertaken = 8
	overtaken := 0
	for tried := map[int]bool{}; ; {
		numbers, err := p.Numbers(ctx)
		i := slices.IndexFunc(numbers, func(number int) bool { return !tried[number] })
		if i == 0 {
			overtaken++
		}
		switch {
		case err != nil:
			return nil, nil, err
		case overtaken > maxOvertaken:
			return nil, nil, errors.New("its job prunes each generation before it has been read; raise keep in its URL")
		case len(numbers) == 0:
			return nil, nil, ErrNone
		case i < 0:
			return nil, nil, AllDamaged(passedOver[0])
		}
		g, err = p.Generation(ctx, numbers[i])
		if err == nil {
			err = use(g)
		}
		if err == nil {
			return g, slices.DeleteFunc(passedOver, func(string) bool { return i == 0 }), nil
		}
		err = fmt.Errorf("generation %d: %w", numbers[i], err)
		if !errors.Is(err, ErrDamaged) {
			return nil, nil, err
		}
		tried[numbers[i]] = true
		passedOver = append(passedOver, err.Error())
	}
}
