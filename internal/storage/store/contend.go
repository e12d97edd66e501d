package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"jobwire.io/jobwire/internal/retry"
)

// maxLosses is far more than racing pods cause. More mean a store that gets conditions wrong.
const maxLosses = 12

// Contend repeats a reading and a conditional writing for as long as another writer comes between them, with pauses and within a bound.
func Contend(ctx context.Context, readAndWrite func() error) error {
	pauses := retry.NewBackoff(10*time.Millisecond, time.Second)
	for losses := 1; ; losses++ {
		err := readAndWrite()
		if !errors.Is(err, ErrChanged) {
			return err
		}
		if losses == maxLosses {
			return retry.Permanent(fmt.Errorf("the store has refused %d conditional writes in a row; see whether something else keeps writing there", losses))
		}
		// One loss is usual, and needs no pause.
		if losses > 1 && !pauses.Wait(ctx) {
			return ctx.Err()
		}
	}
}
