package protocol

import "fmt"

// MaxEntries is how many files, folders and links a checkpoint may have.
const MaxEntries = 100_000

// MemoryLimit is a container's limit in bytes, or zero if it has none.
type MemoryLimit int64

// What a checkpoint's sidecar needs, by BenchmarkCheckpointFiles.
const (
	fixedMemory    = 32 << 20
	memoryPerEntry = 1600
	// replacedPercent is what an entry costs that a save has replaced, until that save is committed.
	replacedPercent = 50
	// piecesPerEntry is how many pieces cost as much as one entry.
	piecesPerEntry = 6
	// leastEntries are allowed under any limit.
	leastEntries = 2000
)

// CheckpointMemory is enough for MaxEntries, however they are replaced.
const CheckpointMemory MemoryLimit = 384 << 20

// Entries returns how many files, folders and links a sidecar can keep track of.
// That is at most twice MaxEntries, which leaves room to replace a full save with another.
func (m MemoryLimit) Entries() int {
	const most = 2*MaxEntries + 1000
	if m == 0 {
		return most
	}
	return int(min(max((m-fixedMemory)/memoryPerEntry, leastEntries), most))
}

// ErrTooMany is for a checkpoint with more than MaxEntries.
var ErrTooMany = fmt.Errorf("it has more than %d files and folders; put them in an archive, or name some in jobwire.io/checkpoint-ignore", MaxEntries)

// Check fails if a checkpoint has too many entries, or too many entries and bytes for the memory.
func (m MemoryLimit) Check(entries int, bytes int64) error {
	if entries > MaxEntries {
		return ErrTooMany
	}
	extra := int(bytes / PieceSizeFor(bytes) / piecesPerEntry)
	if m.holds(entries + extra) {
		return nil
	}
	// The files may not all have been counted.
	enough := CheckpointMemory
	for !enough.holds(MaxEntries + extra) {
		enough *= 2
	}
	return m.refuse(fmt.Sprintf("%d or more files and folders, with %s,", entries, Bytes(bytes)), enough)
}

// CheckReplacing fails if a save's entries and those that it replaces are too many for the memory.
func (m MemoryLimit) CheckReplacing(entries, replaced int) error {
	if m.holds(entries + replaced*replacedPercent/100) {
		return nil
	}
	return m.refuse(fmt.Sprintf("%d files and folders, in place of %d others,", entries, replaced), CheckpointMemory)
}

func (m MemoryLimit) holds(entries int) bool {
	return m == 0 || entries <= leastEntries || fixedMemory+MemoryLimit(entries)*memoryPerEntry <= m
}

func (m MemoryLimit) refuse(what string, enough MemoryLimit) error {
	return fmt.Errorf("%s are too many for the sidecar's %s of memory; set jobwire.io/agent-resources to memory=%dMi", what, Bytes(int64(m)), enough>>20)
}
