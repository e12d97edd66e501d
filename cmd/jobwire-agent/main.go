// The agent's own list of CAs then holds even in an image that has some.
//go:debug x509usefallbackroots=1

// Command jobwire-agent runs inside pods: it waits, fetches, wraps and saves.
package main

import (
	"os"

	"jobwire.io/jobwire/internal/agent"
)

func main() { os.Exit(agent.Main(os.Args)) }
