// Package duration reads lengths of time as people write them.
package duration

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

var (
	term  = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)\s*(\pL+)\s*`)
	units = map[time.Duration]string{
		time.Nanosecond:  "ns",
		time.Microsecond: "us µs μs",
		time.Millisecond: "ms",
		time.Second:      "s sec secs second seconds",
		time.Minute:      "m min mins minute minutes",
		time.Hour:        "h hr hrs hour hours",
		day:              "d day days",
		7 * day:          "w week weeks",
	}
)

// ErrNoDuration is for any text that Parse does not take.
var ErrNoDuration = errors.New("write a duration of a second or more with its unit, such as 90s, 10m, 2h or 1d")

// Parse takes what time.ParseDuration does, and days, weeks, units in words, spaces and any letter case. The result is a second or more.
func Parse(text string) (time.Duration, error) {
	total := 0.0
	for text = strings.TrimPrefix(strings.TrimSpace(text), "+"); text != ""; {
		found := term.FindStringSubmatch(text)
		// "10M" could be months.
		if found == nil || found[2] == "M" || unitOf(found[2]) == 0 {
			return 0, ErrNoDuration
		}
		count, _ := strconv.ParseFloat(found[1], 64) // the pattern has checked it
		total += count * float64(unitOf(found[2]))
		text = text[len(found[0]):]
	}
	if total < float64(time.Second) || total >= math.MaxInt64 {
		return 0, ErrNoDuration
	}
	return time.Duration(math.Round(total)), nil
}

func unitOf(word string) time.Duration {
	for unit, words := range units {
		if strings.Contains(" "+words+" ", " "+strings.ToLower(word)+" ") {
			return unit
		}
	}
	return 0
}
