package duration

import (
	"testing"
	"time"
)

func TestDurationsAsPeopleWriteThem(t *testing.T) {
	for want, texts := range map[time.Duration][]string{
		10 * time.Minute:        {"10m", "10min", "10 minutes", " 10 Mins ", "600s", "600 SEC", "+10m"},
		90 * time.Minute:        {"1h30m", "1h 30min", "1.5h", "1 hour 30 minutes", "1.5H"},
		24 * time.Hour:          {"1d", "1 day", "1D"},
		14 * 24 * time.Hour:     {"2w", "1w7d"},
		1500 * time.Millisecond: {"1500ms", "1.5s", "1s500000µs"},
		0:                       {"", "600", "10M", "1 month", "1y", "-5s", "10ms", "1h30", "1:30", "m", "99999999999d", "1,5h"},
	} {
		for _, text := range texts {
			if got, err := Parse(text); got != want || (err != nil) != (want == 0) {
				t.Errorf("%q: got %v and %v, want %v", text, got, err, want)
			}
		}
	}
}
