// Command jobwire runs and renders workloads, shows jobs and their logs, and downloads what they saved.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"

	"jobwire.io/jobwire/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := cli.New(os.Args[0]).ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		exit, _ := errors.AsType[cli.ExitError](err)
		os.Exit(cmp.Or(exit.Code, 1))
	}
}
