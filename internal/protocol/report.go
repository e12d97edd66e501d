package protocol

import (
	"encoding/json"
	"strings"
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
	// Fetched says that a container which fetches and then waits is past the first.
	Fetched bool `json:"fetched,omitempty"`
	// Unresolved names the members whose present address DNS does not give yet.
	Unresolved []string          `json:"unresolved,omitempty"`
	Checkpoint *CheckpointReport `json:"checkpoint,omitempty"`
}

// LogLine returns the report as a line of a container's log. A barrier reports that way, since it may
// run in the user's container, which must not have a token.
func (r Report) LogLine() string {
	r.Version = Version
	return MessagePrefix + Encode(r)
}

// ParseLogLine returns an empty report for any other line.
func ParseLogLine(line string) (r Report) {
	if text, ours := strings.CutPrefix(line, MessagePrefix); !ours || json.Unmarshal([]byte(text), &r) != nil {
		return Report{}
	}
	return r
}

// Warning is something that users should know, and that does not fail the pod.
type Warning struct {
	Kind    WarningKind `json:"kind"`
	Message string      `json:"message"`
}

// WarningKind is also the reason of the warning's Event.
type WarningKind string

// The kinds of warning.
const (
	// DoubtfulInput is an input that was delivered, and is not the whole result of one run that succeeded.
	DoubtfulInput WarningKind = "DoubtfulInput"
	// SharedPlace is an output that replaces another namespace's result.
	SharedPlace WarningKind = "SharedPlace"
	// CheckpointTrouble keeps a generation from being saved or restored.
	CheckpointTrouble WarningKind = "CheckpointTrouble"
)

// WarningKinds lists them, so that a pod cannot make up an Event's reason.
var WarningKinds = []WarningKind{DoubtfulInput, SharedPlace, CheckpointTrouble}
