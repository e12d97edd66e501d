package format

import (
	"bytes"
	"path"
	"strings"
	"unicode/utf8"
)

// HeadSize is how much of a file's start is needed to tell its kind.
const HeadSize = 512

// JournalSuffixes end the names of the files that SQLite keeps beside a database. The last is shared memory, which it rebuilds.
var JournalSuffixes = []string{"-journal", "-wal", "-shm"}

// IsEventFile reports whether a file is one of TensorBoard's, which a restore never cuts back or erases.
func IsEventFile(name string) bool { return strings.Contains(path.Base(name), ".tfevents.") }

// IsDatabase reports whether a file that starts with head is one of SQLite's.
func IsDatabase(name string, head []byte) bool {
	return bytes.HasPrefix(head, []byte("SQLite format 3\x00")) || DatabaseOf(name) != name
}

// DatabaseOf returns the database that a file belongs to, which may be the file itself.
func DatabaseOf(name string) string {
	for _, suffix := range JournalSuffixes {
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
