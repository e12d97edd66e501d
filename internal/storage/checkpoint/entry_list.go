package checkpoint

import (
	"slices"

	"jobwire.io/jobwire/internal/protocol"
)

// entryList gathers a manifest's entries in little memory. Once they are too many, it only counts them.
type entryList struct {
	memory protocol.MemoryLimit
	count  int
	bytes  int64
	// batches never grow, since a slice that does needs twice its room.
	batches    [][]Entry
	lastObject string
}

func (l *entryList) add(e Entry) {
	l.count++
	l.bytes += e.Size
	if l.memory.Check(l.count, l.bytes) != nil {
		l.batches = nil
		return
	}
	// Neighbours share their strings.
	e.Kind = kinds[slices.Index(kinds, e.Kind)]
	e.Pieces = slices.Clone(e.Pieces)
	for i, piece := range e.Pieces {
		if piece.Object != l.lastObject {
			l.lastObject = piece.Object
		}
		e.Pieces[i].Object = l.lastObject
	}
	if l.count%entriesAtOnce == 1 {
		l.batches = append(l.batches, make([]Entry, 0, entriesAtOnce))
	}
	last := len(l.batches) - 1
	l.batches[last] = append(l.batches[last], e)
}

func (l *entryList) sorted() []Entry {
	entries := slices.Concat(l.batches...)
	if !slices.IsSortedFunc(entries, inOrder) {
		slices.SortStableFunc(entries, inOrder)
	}
	return entries
}
