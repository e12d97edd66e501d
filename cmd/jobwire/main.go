// Command jobwire renders workloads, shows jobs and downloads their outputs.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"

	"jobwire.io/jobwire/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := cli.New(os.Args[0]).ExecuteContext(ctx)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}
