package recordstore

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/record"
	"jobwire.io/jobwire/internal/storage/store"
)

// Query chooses among a record's logs.
type Query struct {
	// Wants is asked of every part.
	Wants func(record.Part) bool
	// Apart reports whether a pod's lines make a log of their own. It may be nil.
	Apart   func(record.Pod) bool
	Attempt *int
	// Tail is how many lines of each log, from its end.
	Tail *int
}

// Log is one container's output, through all of a member's pods and attempts.
type Log struct {
	Rank              int
	Member, Container string
	// Pod is set for the log of a pod that is apart.
	Pod record.Pod

	run   Run
	parts []record.Part
	// tail has the lines that have been read from the end, whose parts are no longer in parts.
	tail []record.Line
}

// Read passes on the log's lines, in order, for as long as use wants more.
func (l *Log) Read(ctx context.Context, use func(record.Line) (more bool)) error {
	for batch := range slices.Chunk(l.parts, store.ObjectsAtOnce) {
		lines := make([][]record.Line, len(batch))
		err := store.Each(ctx, batch, func(ctx context.Context, i int) (err error) {
			lines[i], err = l.run.linesOf(ctx, batch[i])
			return err
		})
		if err != nil {
			return err
		}
		for _, line := range slices.Concat(lines...) {
			if !use(line) {
				return nil
			}
		}
	}
	for _, line := range l.tail {
		if !use(line) {
			break
		}
	}
	return nil
}

// linesOf passes over a part that has just made room for a newer one.
func (r Run) linesOf(ctx context.Context, part record.Part) ([]record.Line, error) {
	text, _, err := r.GetBytes(ctx, r.key(part.File()))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return part.Lines(string(text)), err
}

// search gathers the logs that a query asks for.
type search struct {
	Run
	Query
	logs map[logKey]*Log
	// ranks are all that have been seen, wanted or not.
	ranks map[int]bool
}

type logKey struct {
	member, container string
	pod               record.Pod
}

// Logs returns the logs that a query chooses, in order of rank.
func (r Run) Logs(ctx context.Context, q Query) (_ []*Log, err error) {
	s := &search{Run: r, Query: q, logs: map[logKey]*Log{}, ranks: map[int]bool{}}
	switch {
	case q.Attempt != nil:
		_, err = s.add(ctx, record.AttemptFolder(*q.Attempt))
	case q.Tail != nil && r.knowsMostAttempts():
		err = s.addFromTheEnd(ctx)
	default:
		_, err = s.add(ctx, record.LogsFolder)
	}
	return slices.SortedFunc(maps.Values(s.logs), func(a, b *Log) int { return cmp.Or(a.Rank-b.Rank, strings.Compare(a.Container, b.Container)) }), err
}

// knowsMostAttempts reports whether the attempts' numbers are few enough to be tried one by one.
func (r Run) knowsMostAttempts() bool {
	isFarOff := func(a record.Attempt) bool { return a.Number > len(r.Job.Attempts)+protocol.MaxHistory }
	return len(r.Job.Attempts) > 0 && !slices.ContainsFunc(r.Job.Attempts, isFarOff)
}

// addFromTheEnd lists only as many attempts as the tails reach back, since a record may hold thousands of logs.
func (s *search) addFromTheEnd(ctx context.Context) error {
	newest := slices.MaxFunc(s.Job.Attempts, func(a, b record.Attempt) int { return a.Number - b.Number }).Number
	// The job's document may be behind the logs.
	for more := true; more; {
		objects, err := s.List(ctx, s.key(record.AttemptFolder(newest+1)))
		if err != nil {
			return err
		}
		more = len(objects) > 0
		if more {
			newest++
		}
	}
	for attempt := newest; attempt >= 0; attempt-- {
		if enough, err := s.add(ctx, record.AttemptFolder(attempt)); err != nil || enough {
			return err
		}
	}
	return nil
}

// add takes in the parts in a folder, which are older than any before. It reports whether every tail is whole.
func (s *search) add(ctx context.Context, folder string) (enough bool, err error) {
	objects, err := s.List(ctx, s.key(folder))
	if err != nil {
		return false, err
	}
	for _, o := range objects {
		part, isPart := record.ParsePart(strings.TrimPrefix(o.Key, s.key("")))
		if !isPart || !s.has(part.Pod) {
			continue
		}
		s.ranks[part.Rank] = true
		if s.Wants(part) {
			key := logKey{member: part.Member, container: part.Container}
			if s.Apart != nil && s.Apart(part.Pod) {
				key.pod = part.Pod
			}
			s.logs[key] = cmp.Or(s.logs[key], &Log{Rank: part.Rank, Member: part.Member, Container: part.Container, Pod: key.pod, run: s.Run})
			s.logs[key].parts = append(s.logs[key].parts, part)
		}
	}
	logs := slices.Collect(maps.Values(s.logs))
	for _, l := range logs {
		slices.SortFunc(l.parts, record.Part.Compare)
	}
	if s.Tail == nil {
		return false, nil
	}
	err = store.InParallel(ctx, readAtOnce, len(logs), func(ctx context.Context, i int) error { return logs[i].readTail(ctx, *s.Tail) })
	lines := map[logKey]int{}
	for _, l := range logs {
		lines[logKey{member: l.Member, container: l.Container}] += len(l.tail)
	}
	return len(logs) > 0 && len(s.ranks) >= s.Job.Size && slices.Min(slices.Collect(maps.Values(lines))) >= *s.Tail, err
}

func (l *Log) readTail(ctx context.Context, count int) error {
	for _, part := range slices.Backward(l.parts) {
		if len(l.tail) >= count {
			break
		}
		lines, err := l.run.linesOf(ctx, part)
		if err != nil {
			return err
		}
		l.tail = slices.Concat(lines[max(len(lines)+len(l.tail)-count, 0):], l.tail)
	}
	l.parts = nil
	return nil
}
