package protocol

import (
	"fmt"
	"math/bits"
)

// ReportPath is the manager's route for reports.
const ReportPath = "/v1/reports"

// MaxReport bounds a report's JSON, which the manager keeps on the pod.
const MaxReport = 4 << 10

// Report is what a running sidecar has to say. Each replaces that container's last.
type Report struct {
	Version   int       `json:"v"`
	Container string    `json:"container,omitempty"`
	Warnings  []Warning `json:"warnings,omitempty"`
	// Retrying is why a transfer is failing just now.
	Retrying string `json:"retrying,omitempty"`
	// Progress is that of the transfers that are under way.
	Progress *Progress `json:"progress,omitempty"`
	// Fetched says that a container which fetches and then waits is past the first.
	Fetched bool `json:"fetched,omitempty"`
	// Unresolved is only ever in the reports of 80220c9's barrier.
	Unresolved []string          `json:"unresolved,omitempty"`
	Checkpoint *CheckpointReport `json:"checkpoint,omitempty"`
}

// Progress is how far some transfers have got. Total is less than Bytes if it is unknown, and Rate is the mean, in bytes a second.
type Progress struct {
	Bytes int64 `json:"bytes"`
	Total int64 `json:"total,omitempty"`
	Rate  int64 `json:"rate"`
}

func (p Progress) String() string {
	if p.Total < max(p.Bytes, 1) {
		return fmt.Sprintf("%s, at %s/s", Bytes(p.Bytes), Bytes(p.Rate))
	}
	return fmt.Sprintf("%s of %s, at %s/s", Bytes(p.Bytes), Bytes(p.Total), Bytes(p.Rate))
}

// Bytes writes a size for people.
func Bytes(n int64) string {
	if n < 1<<10 {
		return fmt.Sprint(n, " B")
	}
	power := (bits.Len64(uint64(n)) - 1) / 10
	return fmt.Sprintf("%.1f %ciB", float64(n)/float64(int64(1)<<(10*power)), " KMGTPE"[power])
}

// Warning is something that users should know, and that does not fail the pod.
type Warning struct {
	Kind    WarningKind `json:"kind"`
	Message string      `json:"message"`
	// Input and Commit are for InputPinned.
	Input  string `json:"input,omitempty"`
	Commit string `json:"commit,omitempty"`
}

// WarningKind is also the reason of the warning's Event.
type WarningKind string

// The kinds of warning.
const (
	// DoubtfulInput is an input that was delivered, and is not the whole result of one run that succeeded.
	DoubtfulInput WarningKind = "DoubtfulInput"
	// InputPinned is only news: it names the commit at which an input was read from the Hub.
	InputPinned WarningKind = "InputPinned"
	// SharedPlace is an output that is refused, since it would replace another namespace's result.
	SharedPlace WarningKind = "SharedPlace"
	// WeakStore is an output's store that cannot keep one of jobwire's promises.
	WeakStore WarningKind = "WeakStore"
	// CheckpointTrouble keeps a generation from being saved or restored.
	CheckpointTrouble WarningKind = "CheckpointTrouble"
	// RecordTrouble keeps the record from being uploaded.
	RecordTrouble WarningKind = "RecordTrouble"
)

// WarningKinds lists them, so that a pod cannot make up an Event's reason.
var WarningKinds = []WarningKind{DoubtfulInput, InputPinned, SharedPlace, CheckpointTrouble, WeakStore, RecordTrouble}
