// Command jobwire-wrapper runs in users' images: it waits, wraps and launches.
package main

import (
	"os"

	"jobwire.io/jobwire/internal/agent/wrapper"
)

func main() { os.Exit(wrapper.Main(os.Args, nil)) }
