package detect

import (
	"maps"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
)

// rhythm is what has been learned of how the programs save.
type rhythm struct {
	// series are in the order in which they were found.
	series   []*series
	seriesOf map[name]*series
	steps    map[name]steps
	// sightings has the last paths that were written under each name that has a number, oldest first.
	sightings map[name][]*sighting
	lastGroup int

	// removals has, by name, the paths that the present run of deletions has removed.
	removals      map[name][]string
	lastRemovalAt time.Time
	// lookedAt has how many sightings a name had when removals were last learned from, if they were many.
	lookedAt map[name]int
}

// series is files that are saved together, time after time. A program may have several, such as its model and its metrics.
type series struct {
	shape map[name]extent
	// repeated says that a second save of it has begun, which proves that the first had ended.
	repeated bool
	// timesSaved counts its saves that have ended.
	timesSaved int
	// underWay says that a save of it has begun and is not known to have ended.
	underWay bool
	// begunNames has the names that this save has used so far.
	begunNames map[name]bool
	// beganAt and endedAt are those of its last save in this attempt, and beganBefore that of the one before.
	beganAt, endedAt, beganBefore time.Time
	// removedAt is when one of its files was last removed.
	removedAt time.Time
	// aloof is how many more times it must be saved in step with another series before it is taken for a part of that.
	aloof int
}

// extent is the files of a save that have one name.
type extent struct {
	count int
	bytes int64
}

const (
	// maxSeries bounds what is learned from a program whose names never repeat.
	maxSeries = 64
	// maxLatePart is the longest pause after which a small file still counts as part of the save before.
	maxLatePart = time.Minute
	// detachedAloofness is for files that have been missing from a save, such as the best model so far.
	detachedAloofness = 3
)

func newRhythm(shapes []snapshotmsg.Shape) rhythm {
	r := rhythm{seriesOf: map[name]*series{}, steps: map[name]steps{}, sightings: map[name][]*sighting{}, removals: map[name][]string{}, lookedAt: map[name]int{}}
	for _, shape := range shapes {
		s := r.newSeries()
		s.repeated = shape.Repeated
		if shape.Repeated {
			s.timesSaved = 2
		}
		for _, part := range shape.Parts {
			n := name{part.Rank, part.Name}
			r.join(s, n, extent{part.Count, part.Bytes})
			r.steps[n] = steps(part.Steps)
		}
	}
	return r
}

// shapes returns what a later attempt should know.
func (r *rhythm) shapes() (shapes []snapshotmsg.Shape) {
	for _, s := range r.series {
		shape := snapshotmsg.Shape{Repeated: s.repeated}
		for _, n := range s.names() {
			shape.Parts = append(shape.Parts, snapshotmsg.ShapePart{Rank: n.rank, Name: n.pattern, Count: s.shape[n].count, Bytes: s.shape[n].bytes, Steps: uint32(r.steps[n])})
		}
		shapes = append(shapes, shape)
	}
	return shapes
}

func (s *series) names() []name { return slices.SortedFunc(maps.Keys(s.shape), byName) }

func (s *series) bytes() (total int64) {
	for _, e := range s.shape {
		total += e.bytes
	}
	return total
}

func shapeOf(writes []*write) map[name]extent {
	shape := map[name]extent{}
	for _, w := range writes {
		shape[w.name] = extent{shape[w.name].count + 1, shape[w.name].bytes + w.size}
	}
	return shape
}

func (r *rhythm) newSeries() *series {
	if len(r.series) == maxSeries {
		r.forget(slices.MinFunc(r.series, func(a, b *series) int { return a.endedAt.Compare(b.endedAt) }))
	}
	s := &series{shape: map[name]extent{}, begunNames: map[name]bool{}}
	r.series = append(r.series, s)
	return s
}

func (r *rhythm) forget(s *series) {
	for n := range s.shape {
		delete(r.seriesOf, n)
	}
	r.series = slices.DeleteFunc(r.series, func(other *series) bool { return other == s })
}

func (r *rhythm) join(s *series, n name, e extent) {
	s.shape[n] = e
	r.seriesOf[n] = s
}

// record notes that some writes were one save of a series. With no series, they found a new one.
// Names that the save lacks become a series of their own.
func (r *rhythm) record(s *series, save []*write) *series {
	if s == nil {
		s = r.newSeries()
	}
	before := *s
	s.shape = map[name]extent{}
	for n, e := range shapeOf(save) {
		r.join(s, n, e)
	}
	s.timesSaved++
	s.underWay = false
	clear(s.begunNames)
	s.beganBefore = s.beganAt
	s.beganAt = save[0].beganAt
	s.endedAt = lastActiveAt(save)
	var detached *series
	for _, n := range before.names() {
		if _, kept := s.shape[n]; kept {
			continue
		}
		if detached == nil {
			detached = r.newSeries()
			detached.repeated = before.repeated
			detached.timesSaved = before.timesSaved
			detached.aloof = detachedAloofness
		}
		r.join(detached, n, before.shape[n])
	}
	r.markSave(save)
	return s
}

// begin notes that another save of a series has begun. Whatever was saved exactly once since the last one is a part of it.
func (r *rhythm) begin(s *series) {
	if s.underWay {
		return
	}
	for _, other := range slices.Clone(r.series) {
		if other == s || other.underWay || s.beganAt.IsZero() {
			continue
		}
		since := s.beganAt.Add(-burstGap)
		if once := other.beganAt.After(since) && other.beganBefore.Before(since); !once || !s.mayInclude(other) {
			if other.aloof > 0 && s.mayInclude(other) {
				other.aloof = detachedAloofness
			}
			continue
		}
		if other.aloof > 0 {
			other.aloof--
			continue
		}
		r.forget(other)
		for n, e := range other.shape {
			r.join(s, n, e)
		}
	}
	s.underWay = true
	s.repeated = true
}

// mayInclude reports whether another series could be a part of this one.
func (s *series) mayInclude(other *series) bool {
	isOccasional := func(n name) bool { return occasionalName.MatchString(n.pattern) }
	if s.firstName(isOccasional) != nil || other.firstName(isOccasional) != nil {
		return false
	}
	// A small file that is written often, such as metrics, says nothing about a large one.
	if s.repeated && !vouchesFor(s.bytes(), other.bytes()) {
		return false
	}
	return other.beganAt.Sub(s.endedAt) <= maxLatePart || 4*other.bytes() >= s.bytes()
}

// vouchesFor reports whether a save of some size is a sign that other files, which were written meanwhile, are complete.
func vouchesFor(saveBytes, otherBytes int64) bool { return 2*saveBytes >= otherBytes }
