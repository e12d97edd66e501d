// The agent's own list of CAs then holds even in an image that has some.
//go:debug x509usefallbackroots=1

// Command jobwire-agent runs in the containers that jobwire adds: it fetches and saves, and does all that the wrapper does.
package main

import (
	"os"

	"jobwire.io/jobwire/internal/agent/checkpoint/sidecar"
	"jobwire.io/jobwire/internal/agent/supervisor"
	"jobwire.io/jobwire/internal/agent/tasks"
	"jobwire.io/jobwire/internal/protocol"
)

func main() {
	switch {
	case len(os.Args) == 2 && os.Args[1] == protocol.Ready:
		if !tasks.Ready() {
			os.Exit(1)
		}
	case len(os.Args) == 3 && os.Args[1] == protocol.Rollback:
		sidecar.RequestRollback(protocol.StateDir, os.Args[2], os.Stdout)
	default:
		os.Exit(supervisor.Main(os.Args, tasks.Tasks))
	}
}
