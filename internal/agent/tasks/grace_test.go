package tasks

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"jobwire.io/jobwire/internal/storage/meter"
	"jobwire.io/jobwire/test/expect"
)

func TestASaveIsAbortedOnlyIfItCannotEndInTime(t *testing.T) {
	for seconds, want := range map[int][]string{
		29:  {"saved at 29s"},
		100: {"aborted at 28s", "saved at 2m12s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			stopping, sigterm := context.WithCancel(t.Context())
			s := &saver{lastMoment: lastMomentOf(stopping, 30*time.Second)}
			ctx, _ := meter.New(t.Context())
			sigterm()
			began := time.Now()
			var got []string
			expect.Error(t, s.sparingTheLastMoment(ctx, func(ctx context.Context) error {
				defer meter.Begin(ctx, int64(seconds)<<20)()
				for range seconds {
					time.Sleep(time.Second)
					synctest.Wait()
					if ctx.Err() != nil {
						got = append(got, fmt.Sprint("aborted at ", time.Since(began)))
						return ctx.Err()
					}
					meter.Add(ctx, 1<<20)
				}
				got = append(got, fmt.Sprint("saved at ", time.Since(began)))
				return nil
			}), "")
			expect.Equal(t, got, want)
		})
	}
}
