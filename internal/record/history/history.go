// Package history accounts for each second of a run. It does no I/O, so the CLI and the manager's metric agree.
package history

import (
	"cmp"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/record"
)

// Use is what a second was spent on. It is also the label of a metric.
type Use string

// The uses.
const (
	Useful    Use = "useful"
	Redone    Use = "redone"
	Hung      Use = "hung"
	Stopping  Use = "stopping"
	Waiting   Use = "waiting"
	Restoring Use = "restoring"
)

// Uses lists them, in the order in which they are shown.
var Uses = []Use{Useful, Redone, Hung, Stopping, Waiting, Restoring}

// History is the account of one run. Its JSON is the output of "jobwire history -o json".
type History struct {
	Namespace string    `json:"namespace"`
	Job       string    `json:"job"`
	Run       string    `json:"run"`
	Start     time.Time `json:"start"`
	End       time.Time `json:"end"`
	// Seconds add up to Total. If the members restart apart, they are the means of the members'.
	Seconds map[Use]float64 `json:"seconds"`
	Total   float64         `json:"total"`
	// HeldBack is how many of the useful seconds the programs waited, so that their saves could be secured.
	HeldBack float64 `json:"heldBack,omitempty"`
	// Shrunk is how many of them count as lost, since an attempt counts by its share of the largest size.
	Shrunk float64 `json:"shrunk,omitempty"`
	// SpareSeconds is the time that the spares were asked for, added up.
	SpareSeconds float64 `json:"spareSeconds,omitempty"`
	// Goodput is the useful share less HeldBack and Shrunk, from 0 to 1.
	Goodput     float64 `json:"goodput"`
	LargestLoss *Loss   `json:"largestLoss,omitempty"`
	// Caveats say what the account cannot know.
	Caveats []string `json:"caveats,omitempty"`
	Tracks  []Track  `json:"tracks"`
}

// Track is the attempts of all members that restart together, or else the tries of one member.
type Track struct {
	Member   string    `json:"member,omitempty"`
	Attempts []Attempt `json:"attempts"`
}

// Attempt is one try, with the wait for it.
type Attempt struct {
	Number int `json:"number"`
	// Size is set under jobwire.io/size.
	Size int `json:"size,omitempty"`
	// Cause is why it has ended, unless it has succeeded.
	Cause string `json:"cause,omitempty"`
	Spans []Span `json:"spans"`
}

// Span is a stretch of time with one use. The spans of a track leave no gap, and do not overlap.
type Span struct {
	Use   Use       `json:"use"`
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

// Of accounts for a run until its end, or until now if it goes on.
func Of(run record.Run, now time.Time) History {
	j := run.Job
	h := History{Namespace: j.Namespace, Job: j.Name, Run: j.Run, Seconds: map[Use]float64{}, Tracks: []Track{}}
	for _, use := range Uses {
		h.Seconds[use] = 0
	}
	courses := coursesOf(run, now)
	for _, c := range courses {
		track := c.account()
		h.Tracks = append(h.Tracks, track)
		h.add(track, 1/float64(len(courses)))
		h.Shrunk += c.shrunk(track)
		h.HeldBack += c.heldBack.Seconds() / float64(len(courses))
	}
	h.HeldBack = min(h.HeldBack, h.Seconds[Useful]-h.Shrunk)
	if h.Total > 0 {
		h.Goodput = (h.Seconds[Useful] - h.HeldBack - h.Shrunk) / h.Total
	}
	if j.Largest > 0 {
		h.SpareSeconds = float64(max(j.Size-j.Largest, 0)) * h.Total
	}
	h.LargestLoss = largestLoss(h, j)
	h.Caveats = caveats(j, h.Seconds)
	return h
}

func (h *History) add(track Track, weight float64) {
	for _, a := range track.Attempts {
		for _, span := range a.Spans {
			seconds := weight * span.End.Sub(span.Start).Seconds()
			h.Seconds[span.Use] += seconds
			h.Total += seconds
			h.Start = earliest(cmp.Or(h.Start, span.Start), span.Start)
			h.End = latest(h.End, span.End)
		}
	}
}

// course is the facts of one track.
type course struct {
	member     string
	start, end time.Time
	attempts   []protocol.Attempt
	// saved is when the newest save ended, or zero. beganAfresh and heldBack are as in a protocol.CheckpointReport.
	saved, beganAfresh time.Time
	heldBack           time.Duration
	// largest is as in a record.Job.
	largest int
}

// shrunk returns the part of a track's useful seconds that smaller attempts have lacked.
func (c course) shrunk(track Track) (seconds float64) {
	for _, a := range track.Attempts {
		for _, span := range a.Spans {
			if span.Use == Useful && a.Size > 0 && a.Size < c.largest {
				seconds += span.End.Sub(span.Start).Seconds() * float64(c.largest-a.Size) / float64(c.largest)
			}
		}
	}
	return seconds
}

func (c course) account() Track {
	track := Track{Member: c.member}
	cursor := c.start
	var spans []Span
	// Times come from several clocks. One that is out of order gives an empty span, so the sum stays whole.
	spend := func(use Use, until time.Time) {
		until = earliest(until, c.end)
		if until.After(cursor) {
			spans = append(spans, Span{use, cursor.UTC(), until.UTC()})
			cursor = until
		}
	}
	kept := c.keptUntil()
	for i, a := range c.attempts {
		stopped := c.stopOf(i)
		spend(Waiting, a.Started)
		if a.Preparing {
			spend(Restoring, stopped)
		}
		spend(Restoring, earliest(a.Launched, stopped))
		spend(Useful, earliest(kept[i], cmp.Or(a.Quiet, stopped)))
		spend(Redone, cmp.Or(a.Quiet, stopped))
		spend(Hung, stopped)
		spend(Stopping, a.Idle)
		shown := Attempt{Number: a.Number, Size: a.Size, Spans: spans}
		if cause := a.Reason(); cause != nil {
			shown.Cause = cause.String()
		}
		track.Attempts = append(track.Attempts, shown)
		spans = nil
	}
	spend(Waiting, c.end)
	if next := len(track.Attempts); len(spans) > 0 {
		if next > 0 {
			next = track.Attempts[next-1].Number + 1
		}
		track.Attempts = append(track.Attempts, Attempt{Number: next, Spans: spans})
	}
	return track
}

// stopOf returns when an attempt's work ended. If nobody saw that, it is when the next began.
func (c course) stopOf(i int) time.Time {
	stopped := cmp.Or(c.attempts[i].Stopped, c.attempts[i].Ended)
	for _, next := range c.attempts[i+1:] {
		if !stopped.IsZero() {
			break
		}
		stopped = next.Started
	}
	return cmp.Or(stopped, c.end)
}

// keptUntil returns, for each attempt, the moment after which its work was lost. It follows the chain of saves back from the end.
func (c course) keptUntil() []time.Time {
	kept := make([]time.Time, len(c.attempts))
	limit := c.saved
	for i, a := range slices.Backward(c.attempts) {
		isRunning := a.Reason() == nil && a.Stopped.IsZero() && !a.Preparing
		if isLast := i == len(c.attempts)-1; isLast && isRunning {
			limit = c.end
		}
		if c.stopOf(i).Before(c.beganAfresh) {
			limit = time.Time{}
		}
		kept[i] = limit
		// What an attempt started from matters only if something of that attempt is kept.
		switch {
		case !limit.After(a.Started):
		case !a.Launched.IsZero():
			limit = earliest(limit, a.ResumedFrom)
		case !a.Preparing:
			limit = earliest(limit, c.saved)
		}
	}
	return kept
}

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
