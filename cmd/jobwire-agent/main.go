// Command jobwire-agent runs inside pods: it waits, fetches, wraps and saves.
package main

import (
	"os"

	_ "golang.org/x/crypto/x509roots/fallback" // the agent's image has no CA files

	"jobwire.io/jobwire/internal/agent"
)

func main() { os.Exit(agent.Main(os.Args)) }
