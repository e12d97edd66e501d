// Package recorder uploads a pod's part of its job's record. It makes a request only for what has changed.
package recorder

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/record/spool"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/record"
	"jobwire.io/jobwire/internal/record/recordstore"
	"jobwire.io/jobwire/internal/storage/store"
)

// partsAtOnce bounds the memory, since a part of empty lines grows thirtyfold with their times.
const partsAtOnce = 2

// Logs uploads what the wrappers have spooled.
type Logs struct {
	Spool      spool.Folder
	Pod        record.Pod
	Containers []string
	// Stored must outlive the process. Remember is called whenever that has changed.
	Stored   []*StoredLog
	Remember func([]*StoredLog)
}

// StoredLog is what the store has of a log that is still in the spool.
type StoredLog struct {
	spool.Log
	Parts map[int]StoredPart
	// Gaps has the bytes that are left out, by the number of the file that says so.
	Gaps map[int]int64
}

// StoredPart is a segment as it was uploaded. Size counts its output, whose Last line has this time.
type StoredPart struct {
	Offset, Size, FileSize int64
	Last                   time.Time
}

// Upload sends all that is new, and reports whether there was any.
func (l *Logs) Upload(ctx context.Context, place Opener) (uploaded bool, err error) {
	for _, container := range l.Containers {
		segments := l.Spool.Segments(container)
		for len(segments) > 0 {
			log := l.storedLog(segments[0].Log)
			count := slices.IndexFunc(segments, func(s spool.Segment) bool { return s.Log != log.Log })
			if count < 0 {
				count = len(segments)
			}
			changed, err := l.uploadLog(ctx, place, log, segments[:count])
			if err != nil {
				return uploaded, err
			}
			uploaded = uploaded || changed
			l.free(log, segments[:count], count < len(segments))
			segments = segments[count:]
		}
	}
	return uploaded, nil
}

func (l *Logs) storedLog(id spool.Log) *StoredLog {
	if i := slices.IndexFunc(l.Stored, func(s *StoredLog) bool { return s.Log == id }); i >= 0 {
		return l.Stored[i]
	}
	log := &StoredLog{Log: id, Parts: map[int]StoredPart{}, Gaps: map[int]int64{}}
	l.Stored = append(l.Stored, log)
	return log
}

// free removes the segments that were no longer being written when they were listed.
func (l *Logs) free(log *StoredLog, segments []spool.Segment, isOver bool) {
	if !isOver {
		segments = segments[:len(segments)-1]
	}
	for _, s := range segments {
		l.Spool.Remove(s)
	}
	if isOver {
		l.Stored = slices.DeleteFunc(l.Stored, func(s *StoredLog) bool { return s == log })
	}
}

func (l *Logs) fileOf(log *StoredLog, number int) string {
	return record.Part{Pod: l.Pod, Attempt: log.Attempt, Container: log.Container, Opened: log.Opened, Number: number}.File()
}

func (l *Logs) uploadLog(ctx context.Context, open Opener, log *StoredLog, segments []spool.Segment) (changed bool, err error) {
	due := slices.DeleteFunc(slices.Clone(segments), func(s spool.Segment) bool {
		stored, known := log.Parts[s.Number]
		return known && stored.FileSize == s.FileSize
	})
	if len(due) == 0 && maps.Equal(log.Gaps, log.gaps()) {
		return false, nil
	}
	place, err := open(ctx)
	if err != nil {
		return false, err
	}
	defer func() { l.Remember(l.Stored) }()
	parts := make([]*StoredPart, len(due))
	err = store.InParallel(ctx, partsAtOnce, len(due), func(ctx context.Context, i int) (err error) {
		parts[i], err = l.uploadSegment(ctx, place, l.fileOf(log, due[i].Number), due[i])
		return err
	})
	for i, part := range parts {
		if part != nil {
			log.Parts[due[i].Number] = *part
			delete(log.Gaps, due[i].Number)
		}
	}
	if err != nil {
		return true, err
	}
	return true, l.trim(ctx, place, log)
}

// uploadSegment returns nil for one that the wrapper has removed meanwhile, or that is not the wrapper's.
func (l *Logs) uploadSegment(ctx context.Context, place recordstore.Place, file string, s spool.Segment) (*StoredPart, error) {
	frames, unreadable := l.Spool.Frames(s)
	if unreadable != nil {
		return nil, nil //nolint:nilerr // it shows as a gap
	}
	part := &StoredPart{Offset: s.Offset, FileSize: s.FileSize}
	var text []byte
	for at, output := range frames {
		text = record.AppendLines(text, at, output)
		part.Size += int64(len(output))
		part.Last = at
	}
	if len(text) == 0 {
		return part, nil
	}
	if err := place.Write(ctx, file, text); err != nil {
		return nil, err
	}
	return part, nil
}

// trim removes the middle of a log that has passed its limit, and marks each gap.
func (l *Logs) trim(ctx context.Context, place recordstore.Place, log *StoredLog) error {
	next := &StoredLog{Parts: log.kept()}
	next.Gaps = next.gaps()
	for number, size := range next.Gaps {
		if log.Gaps[number] == size {
			continue
		}
		at := next.Parts[number-1].Last
		if at.IsZero() {
			at = time.UnixMilli(log.Opened)
		}
		if err := place.Write(ctx, l.fileOf(log, number), record.AppendLines(nil, at, gapLine(size))); err != nil {
			return err
		}
	}
	var unwanted []string
	for _, number := range slices.Concat(slices.Collect(maps.Keys(log.Parts)), slices.Collect(maps.Keys(log.Gaps))) {
		if _, isKept := next.Parts[number]; !isKept && next.Gaps[number] == 0 {
			unwanted = append(unwanted, l.fileOf(log, number))
		}
	}
	if err := place.Remove(ctx, unwanted); err != nil {
		return err
	}
	log.Parts = next.Parts
	log.Gaps = next.Gaps
	return nil
}

func gapLine(size int64) []byte {
	return fmt.Appendf(nil, "%s%s of output are left out here; a record keeps the first %s and the last %s of an attempt, and what the pod can hold while the store is away\n",
		protocol.MessagePrefix, protocol.Bytes(size), protocol.Bytes(record.HeadBytes), protocol.Bytes(record.TailBytes))
}

// kept returns the parts at the log's start and at its end.
func (s *StoredLog) kept() map[int]StoredPart {
	end := int64(0)
	for _, part := range s.Parts {
		end = max(end, part.Offset+part.Size)
	}
	kept := maps.Clone(s.Parts)
	maps.DeleteFunc(kept, func(_ int, part StoredPart) bool {
		return part.Offset >= record.HeadBytes && part.Offset < end-record.TailBytes
	})
	return kept
}

// gaps returns the bytes that are missing before a part, under the number after that of the part before.
func (s *StoredLog) gaps() map[int]int64 {
	gaps := map[int]int64{}
	free := 0
	end := int64(0)
	for _, number := range slices.Sorted(maps.Keys(s.Parts)) {
		part := s.Parts[number]
		if part.Offset > end && free < number {
			gaps[free] = part.Offset - end
		}
		free = number + 1
		end = part.Offset + part.Size
	}
	return gaps
}
