// Package snapshotmsg has the messages of port 2024, between the checkpoint sidecars of a job and their committer.
//
// They travel as gob, in which a field's name is its format: a renamed field is dropped with no error. An upgrade mixes
// releases within a job, so no name in this package ever changes, and fields are only added.
// The names in this file are those of release 4af02a2. Package snapshot translates them, and says what each means.
package snapshotmsg

import "time"

// Hello opens a member's connection.
type Hello struct {
	Rank     int
	Released time.Time
	// Features lists what the member can do beyond release 4af02a2. A committer uses one only if all members have it.
	Features []string
}

// Request is each message from the committer.
type Request struct {
	Step        string
	Short       bool
	Take, Spare string
	Last        bool
	Generation  int
	Lost        map[string]bool
	Attempt     AttemptID
	Unsaved     string

	ID      uint64
	Journal JournalRequest
}

// Answer is each message from a member after its Hello.
type Answer struct {
	State           State
	Changes         Changes
	Changed         map[string]time.Time
	Cut             []string
	Mended          []Piece
	Refusal, Damage string
	Failure         string

	ID      uint64
	Journal JournalAnswer
}

// State is where a member stands.
type State struct {
	Rank             int
	Now              time.Time
	Base             int
	BaseTake         string
	Takes            []Take
	Released, Wanted AttemptID
	Programs         []Program
	Until, Settled   bool
	Version          int
	Busy             string
	Still, Unsaved   time.Duration
	Unreadable       string

	Journal JournalState
}

// Take is a snapshot that a member holds.
type Take struct {
	Name           string
	At             time.Time
	Accepted, Last bool

	Save Save
}

// AttemptID names an attempt.
type AttemptID struct {
	Epoch  string
	Number int
}

// Program is the state of one container's program.
type Program struct {
	Container   string
	Attempt     AttemptID
	State       string
	Interrupted bool

	Killed bool
}

// Changes are what a member has done to its directory since the last generation.
type Changes struct {
	Rank    int
	Written []Entry
	Deleted []string
}

// Entry is a file, folder or link.
type Entry struct {
	Path   string
	Rank   int
	Kind   string
	Mode   uint32
	Time   time.Time
	Size   int64
	Target string
	Pieces []Piece
}

// Piece is a range of an object in the store.
type Piece struct {
	Object       string
	Offset, Size int64
	SHA256       string
}
