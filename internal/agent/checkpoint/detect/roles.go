package detect

import (
	"bytes"
	"path"
	"regexp"
	"strings"
	"unicode/utf8"

	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
)

var (
	// logName matches files that are logs however they are written.
	logName = regexp.MustCompile(`(?i)\.(log|out|err|wandb)(\.[\d-]+)?$|(^|[/_.-])(logs?|stdout|stderr)([_.-]?(rank)?\d+)?(\.txt)?$|(^|/)(wandb|mlruns)/`)
	// tableName matches files that are logs as soon as they are appended to, even if they are sometimes rewritten.
	tableName = regexp.MustCompile(`(?i)\.(jsonl|ndjson|csv|tsv)$`)
)

// DatabaseSuffixes end the names of the files that SQLite keeps beside a database.
var DatabaseSuffixes = []string{"-journal", "-wal", "-shm"}

const (
	// HeadSize is how much of a file's start is needed to tell its role.
	HeadSize    = 512
	sqliteMagic = "SQLite format 3\x00"
	// maxChunks is how often a file that has been rewritten once may be appended to, and still be one save that is written in chunks.
	maxChunks = 3
	maxCount  = maxChunks + 1
)

// History is how one path has been written. The zero value is that of a new file.
type History struct {
	// The counts stop at maxCount, beyond which they mean nothing more.
	rewrites, appends uint8
	isLog             bool
}

// Rewritten notes that a write has replaced the file's content.
func (h *History) Rewritten() { *h = History{rewrites: min(h.rewrites+1, maxCount)} }

// Appended notes that a write has added to a file that had been closed.
func (h *History) Appended(name string) {
	h.appends = min(h.appends+1, maxCount)
	savedInChunks := h.rewrites > 1 || (h.rewrites == 1 && h.appends <= maxChunks)
	h.isLog = !savedInChunks || tableName.MatchString(name)
}

// Role returns what a file is for. head is its start.
func (h *History) Role(name string, head []byte) snapshotmsg.Role {
	switch {
	case IsEventFile(name):
		return snapshotmsg.EventFile
	case bytes.HasPrefix(head, []byte(sqliteMagic)) || DatabaseOf(name) != name:
		return snapshotmsg.Database
	case h.isLog || logName.MatchString(name):
		return snapshotmsg.Log
	}
	return snapshotmsg.Ordinary
}

// IsEventFile reports whether a file is one of TensorBoard's.
func IsEventFile(name string) bool { return strings.Contains(path.Base(name), ".tfevents.") }

// DatabaseOf returns the database that a file belongs to, which may be the file itself.
func DatabaseOf(name string) string {
	for _, suffix := range DatabaseSuffixes {
		if database, found := strings.CutSuffix(name, suffix); found {
			return database
		}
	}
	return name
}

// IsText reports whether a file's start is lines of text.
func IsText(head []byte) bool {
	end := bytes.LastIndexAny(head, "\r\n")
	return end >= 0 && utf8.Valid(head[:end]) && bytes.IndexByte(head, 0) < 0
}
