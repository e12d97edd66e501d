package submit

import (
	"strconv"
	"strings"

	"jobwire.io/jobwire/internal/job"
)

// NodesFlag is the value of --nodes, which is a number or as for jobwire.io/size.
type NodesFlag struct{ *Request }

// Set is for pflag.Value.
func (f NodesFlag) Set(text string) (err error) {
	f.Sizes = nil
	if f.Nodes, err = strconv.Atoi(strings.TrimSpace(text)); err != nil {
		f.Sizes, err = job.ParseSizes(text)
		f.Nodes = f.Sizes.Largest()
	}
	return err
}

func (f NodesFlag) String() string {
	if f.Sizes != nil {
		return f.Sizes.String()
	}
	return strconv.Itoa(f.Nodes)
}

// Type is for pflag.Value.
func (NodesFlag) Type() string { return "N" }

// size returns the value of jobwire.io/size, or "" if all pods always run.
func (r Request) size() string {
	if r.Sizes == nil && r.Spares == 0 {
		return ""
	}
	return NodesFlag{&r}.String()
}
