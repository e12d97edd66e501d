// Command jobwire-wrapper runs in users' images: it waits, wraps and launches.
package main

import (
	"os"

	"jobwire.io/jobwire/internal/agent/supervisor"
)

func main() { os.Exit(supervisor.Main(os.Args, nil)) }
