package protocol

import (
	"slices"
	"strings"
)

// WaitKind is why the program of a member that is in touch with its coordinator does not run.
type WaitKind string

// The kinds of wait. A member knows of the first two, and the coordinator of the rest.
const (
	WaitsForDNS     WaitKind = "dns"
	WaitsForRestore WaitKind = "restore"
	// WaitsForRole is for an earlier role to be up.
	WaitsForRole WaitKind = "role"
	// WaitsForOthers follows the program's success.
	WaitsForOthers WaitKind = "others"
	// WaitsForOwnStop and WaitsForOthersStop come between an attempt's end and that of its processes.
	WaitsForOwnStop    WaitKind = "own-stop"
	WaitsForOthersStop WaitKind = "others-stop"
	// WaitsForFencing lasts until programs that nobody can vouch for must have stopped.
	WaitsForFencing WaitKind = "fencing"
	WaitsForBackoff WaitKind = "backoff"
	WaitsForMove    WaitKind = "move"
)

var waitTexts = map[WaitKind]string{
	WaitsForDNS:        "waiting for DNS to give the new pods' addresses; a cache may keep an old answer for 30 s",
	WaitsForRestore:    "waiting for its checkpoint to be restored",
	WaitsForRole:       "waiting for the role that starts before it to be up",
	WaitsForOthers:     "its program has succeeded, and waits for the others",
	WaitsForOwnStop:    "its program has been told to stop",
	WaitsForOthersStop: "waiting for the other members' programs to stop",
	WaitsForFencing:    "waiting until the programs of a pod that went without a word must have stopped, which takes at most 72 s",
	WaitsForMove:       "waiting for up to 10 s to hear whether members leave the node on which the last attempts failed",
	WaitsForBackoff:    "pausing for up to a minute, since the last attempts failed at once",
}

// String returns "" for a kind that is unknown.
func (k WaitKind) String() string { return waitTexts[k] }

// RankWait is some ranks that wait for the same thing.
type RankWait struct {
	Kind WaitKind `json:"kind"`
	// Ranks has the first and last of each span, and at most MaxSpans of those.
	Ranks [][2]int `json:"ranks"`
}

// MaxSpans bounds a report's size. The last span takes in all ranks that are left.
const MaxSpans = 64

// InSpans reports whether a number is in a list of spans, each of which has its first and last.
func InSpans(spans [][2]int, number int) bool {
	return slices.ContainsFunc(spans, func(span [2]int) bool { return span[0] <= number && number <= span[1] })
}

// ExtendSpans adds a number that is no less than any in the list.
func ExtendSpans(spans [][2]int, number int) [][2]int {
	if last := len(spans) - 1; last >= 0 && number <= spans[last][1]+1 {
		spans[last][1] = number
		return spans
	}
	return append(spans, [2]int{number, number})
}

// Unkillable is a process that has outlived SIGKILL for so long that its pod counts as lost.
type Unkillable struct {
	PodUID  string `json:"uid"`
	Process string `json:"process"`
}

// waitPrefix starts a line of a container's log that says why its program does not run.
const waitPrefix = MessagePrefix + "waiting for "

// WaitIsOver follows a WaitLine that no longer holds.
const WaitIsOver = MessagePrefix + "the wait is over"

// WaitLine returns a line that starts so. The wrapper follows it with another before it starts a program.
func WaitLine(what string) string { return waitPrefix + what }

// AddressesWait starts the argument of a WaitLine for DNS, which goes on with the names.
const AddressesWait = "DNS to give the present address of "

// ParseWaitLine returns the sentence of a WaitLine, or "" for any other line.
func ParseWaitLine(line string) string {
	// The last program may have left its own line open.
	at := strings.LastIndex(line, waitPrefix)
	if at < 0 {
		return ""
	}
	return strings.TrimSpace(line[at+len(MessagePrefix):])
}
