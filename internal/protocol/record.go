package protocol

import "jobwire.io/jobwire/internal/location"

const (
	// RecordPath is the manager's route for a RecordQuestion.
	RecordPath = "/v1/record"
	// MaxSpool is how many bytes of a container's output may wait on the pod's disk.
	MaxSpool = 32 << 20
)

// Record tells a sidecar to upload the pod's part of the job's record.
type Record struct {
	To         location.Location `json:"to"`
	Containers []string          `json:"containers"`
	// Host is the pod's, as <hostname>.<subdomain>.
	Host string `json:"host"`
	// Output is the pod's, for the record to say where that went.
	Output *Output `json:"output,omitempty"`
	// Checkpoint is the URL, with its placeholders.
	Checkpoint location.Location `json:"checkpoint,omitzero"`
	// Folder is the checkpoint's, and names one that has no URL.
	Folder string `json:"folder,omitempty"`
	// Origin is the value of jobwire.io/origin, or nil.
	Origin *Origin `json:"origin,omitempty"`
}

// Spooling tells a wrapper to copy its container's output to SpoolDir.
type Spooling struct {
	Container string `json:"container"`
	// Limit is how many bytes may wait there.
	Limit int64 `json:"limit"`
}

// RecordQuestion asks for the job's own part of its record.
type RecordQuestion struct {
	// Stacks has the keys of those that the asker has stored already.
	Stacks []string `json:"stacks,omitempty"`
}
