package retry

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"jobwire.io/jobwire/test/expect"
)

func TestHowLongItTries(t *testing.T) {
	away, wrong := errors.New("away"), ForStatus(404, errors.New("wrong"))
	hang := func(a Attempt) error { <-a.Done(); return a.Err() }
	for name, c := range map[string]struct {
		try func(tries int, a Attempt) error
		// want is the error, the time taken to the minute, and what the watcher heard last.
		want string
	}{
		"a success":       {func(int, Attempt) error { return nil }, "<nil> 0s unheard"},
		"a wrong request": {func(int, Attempt) error { return wrong }, "wrong 0s unheard"},
		"a store that returns": {func(tries int, _ Attempt) error {
			return []error{ForStatus(429, away), ForStatus(503, away), nil}[tries]
		}, "<nil> 0s <nil>"},
		"one that stays away": {func(int, Attempt) error { return away }, "gave up after 10m0s: away 10m0s <nil>"},
		"one that hangs":      {func(_ int, a Attempt) error { return hang(a) }, "gave up after 10m0s: the other side stopped answering 12m0s <nil>"},
		"one that gets further each time": {func(tries int, a Attempt) error {
			time.Sleep(time.Minute)
			Progress(a, int64(tries))
			if tries < 29 {
				return away
			}
			return nil
		}, "<nil> 30m0s <nil>"},
		"one that is always cut at one place": {func(_ int, a Attempt) error { Progress(a, 9); return away }, "gave up after 10m0s: away 10m0s <nil>"},
		"a server that says when to come back": {func(tries int, _ Attempt) error {
			return []error{After(4*time.Minute, away), After(time.Hour, away), After(3*time.Minute, away), away, nil}[tries]
		}, "<nil> 12m0s <nil>"},
		"one that says so for ever": {func(int, Attempt) error { return After(time.Minute, away) }, "gave up after 10m0s: away 16m0s <nil>"},
		"a slow transfer": {func(_ int, a Attempt) error {
			for range 30 {
				_, _ = a.Watch(strings.NewReader("x")).ReadAt(nil, 0)
				time.Sleep(time.Minute)
				_, _ = a.Write(nil)
				time.Sleep(time.Minute)
			}
			return a.Err()
		}, "<nil> 1h0m0s unheard"},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now().UTC()
			tries := -1
			heard := errors.New("unheard")
			err := Do(Watched(t.Context(), func(err error) { heard = err }), 10*time.Minute, func(a Attempt) error { tries++; return c.try(tries, a) })
			expect.Equal(t, fmt.Sprint(name, ": ", err, " ", time.Since(start).Truncate(time.Minute), " ", heard), name+": "+c.want)
		})
	}
}
