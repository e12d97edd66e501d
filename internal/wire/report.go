package wire

// ReportPath is the manager's route for reports.
const ReportPath = "/v1/reports"

// MaxReport bounds a report's JSON, which the manager keeps on the pod.
const MaxReport = 4 << 10

// Report is what a running sidecar has to say. Each replaces that container's last.
type Report struct {
	Version   int       `json:"v"`
	Container string    `json:"container"`
	Warnings  []Warning `json:"warnings,omitempty"`
	// Retrying is why a transfer is failing just now.
	Retrying string `json:"retrying,omitempty"`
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
)

// WarningKinds lists them, so that a pod cannot make up an Event's reason.
var WarningKinds = []WarningKind{DoubtfulInput, SharedPlace}
