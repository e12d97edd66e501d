package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"jobwire.io/jobwire/internal/location"
)

// MissingError says that a name or a number does not exist, and lists those that do.
type MissingError struct{ error }

func missing(what string, existing []string) error {
	if len(existing) == 0 {
		return MissingError{fmt.Errorf("there is no %s, and no other", what)}
	}
	return MissingError{fmt.Errorf("there is no %s; there are: %s", what, strings.Join(existing, ", "))}
}

// Use calls use with the generation that is chosen, and the place that has its objects. The number of one that has been pruned
// stands for a pin of it. For the newest, use may be called again, as by Newest.
func (p Place) Use(ctx context.Context, choice location.Choice, use func(Place, *Generation) error) (g *Generation, passedOver []string, err error) {
	if choice == (location.Choice{}) {
		return p.Newest(ctx, func(g *Generation) error { return use(p, g) })
	}
	at, number, err := p.find(ctx, choice)
	if err != nil {
		return nil, nil, err
	}
	g, err = at.Generation(ctx, number)
	if err == nil {
		err = use(at.holding(g), g)
	}
	if errors.Is(err, ErrDamaged) {
		err = fmt.Errorf("%s: %w", Describe(choice), err)
	}
	return g, nil, err
}

// Describe names a choice, other than the newest, for people.
func Describe(choice location.Choice) string {
	if choice.Pin != "" {
		return "the pin " + choice.Pin
	}
	return fmt.Sprint("generation ", choice.Generation)
}

func (p Place) find(ctx context.Context, choice location.Choice) (at Place, number int, err error) {
	if choice.Pin != "" {
		return p.findPin(ctx, choice.Pin)
	}
	numbers, err := p.Numbers(ctx)
	if err != nil || slices.Contains(numbers, choice.Generation) {
		return p, choice.Generation, err
	}
	all, _, err := p.Pins(ctx)
	if err != nil {
		return p, 0, err
	}
	for _, pin := range all {
		if pin.Pinned == choice.Generation {
			return p.pin(pin.Name), pin.Number, nil
		}
		numbers = append(numbers, pin.Pinned)
	}
	if len(numbers) == 0 {
		return p, 0, ErrNone
	}
	slices.Sort(numbers)
	var existing []string
	for _, number := range slices.Compact(numbers) {
		existing = append(existing, strconv.Itoa(number))
	}
	return p, 0, missing(Describe(choice), existing)
}

func (p Place) findPin(ctx context.Context, name string) (at Place, number int, err error) {
	if err := location.CheckPin(name); err != nil {
		return p, 0, err
	}
	versions, err := p.pin(name).Numbers(ctx)
	if err != nil {
		return p, 0, err
	}
	if len(versions) > 0 {
		return p.pin(name), versions[0], nil
	}
	inherited, err := p.InheritedPins(ctx)
	if err != nil {
		return p, 0, err
	}
	var names []string
	for _, pin := range inherited {
		if pin.Name == name {
			return pin.Of.pin(name), pin.Number, nil
		}
		names = append(names, pin.Name)
	}
	return p, 0, p.noSuchPin(ctx, name, names...)
}

func (p Place) noSuchPin(ctx context.Context, name string, inherited ...string) error {
	names, err := p.namesIn(ctx, pins)
	if err != nil {
		return err
	}
	return missing("pin "+name, slices.Compact(slices.Sorted(slices.Values(append(names, inherited...)))))
}

// FindUnverified returns the place of some unverified files.
func (p Place) FindUnverified(ctx context.Context, name string) (Place, error) {
	names, err := p.UnverifiedNames(ctx)
	if err == nil && !slices.Contains(names, name) {
		err = missing("set of unverified files "+name, names)
	}
	return p.Unverified(name), err
}
