package protocol

import "time"

// RunTime is the layout of the time at the start of a run's ID. IDs then sort by time, and are valid in any name.
const RunTime = "20060102-150405"

// RunStart returns when a run began, to the second, or the zero time for a text that is no run's ID.
func RunStart(id string) time.Time {
	start, _ := time.Parse(RunTime, id[:min(len(id), len(RunTime))]) // the zero time says so
	return start
}

// Origin says how "jobwire run" has made a run. It has no variable's value.
type Origin struct {
	// ID is random, and tells one call from another.
	ID      string   `json:"id"`
	Command []string `json:"command"`
	Image   string   `json:"image"`
	// Folder is the checksum of the folder that was sent.
	Folder string `json:"folder"`
	// Commit is git's, if the folder is in a repository. Changed says that the folder differs from it.
	Commit  string `json:"commit,omitempty"`
	Changed bool   `json:"changed,omitempty"`
	// User is an account and its machine, as in user@host. Project is a checksum of those and the folder's path.
	User    string `json:"user"`
	Project string `json:"project"`
	// ResumedFrom is the ID of an earlier run of the same name.
	ResumedFrom string `json:"resumedFrom,omitempty"`
	Trials      int    `json:"trials,omitempty"`
}
