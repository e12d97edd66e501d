// Package version names this build and its images.
package version

// Number is stamped in by the Makefile.
var Number = "0.0.0-dev"

// The images' default repositories, as in the chart's values. No such domain can exist, so a node that lacks them pulls nothing.
const (
	ManagerRepository = "jobwire.invalid/manager"
	AgentRepository   = "jobwire.invalid/agent"
)

// AgentImage returns the default image of the added containers.
func AgentImage() string { return AgentRepository + ":" + Number }
