// The agent's own list of CAs then holds even in an image that has some.
//go:debug x509usefallbackroots=1

// Command jobwire-agent runs in the containers that jobwire adds: it fetches and saves, and does all that the wrapper does.
package main

import (
	"os"

	"jobwire.io/jobwire/internal/agent/transfer"
	"jobwire.io/jobwire/internal/agent/wrapper"
	"jobwire.io/jobwire/internal/protocol"
)

func main() {
	if len(os.Args) != 2 || os.Args[1] != protocol.Ready {
		os.Exit(wrapper.Main(os.Args, transfer.Tasks))
	} else if !transfer.Ready() {
		os.Exit(1)
	}
}
