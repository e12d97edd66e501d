package cli

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"jobwire.io/jobwire/internal/storage/meter"
)

// showLine replaces the last line of a terminal.
func showLine(terminal io.Writer, text string) {
	if isTerminal(terminal) {
		fmt.Fprint(terminal, "\r\x1b[K", text)
	}
}

// showProgress keeps a line up to date while a transfer lasts, on a terminal.
func showProgress(ctx context.Context, terminal io.Writer) (_ context.Context, stop func()) {
	ctx, transfers := meter.New(ctx)
	showing, cancel := context.WithCancel(ctx)
	var shown sync.WaitGroup
	shown.Go(func() {
		defer showLine(terminal, "")
		wait.UntilWithContext(showing, func(context.Context) {
			if progress := transfers.Read(0); progress != nil {
				showLine(terminal, progress.String())
			}
		}, 200*time.Millisecond)
	})
	return ctx, func() { cancel(); shown.Wait() }
}

// showWaiting counts the seconds of a wait that has lasted one, on a terminal.
func showWaiting(terminal io.Writer, what string) (stop func()) {
	showing, cancel := context.WithCancel(context.Background())
	began := time.Now()
	var shown sync.WaitGroup
	shown.Go(func() {
		defer showLine(terminal, "")
		_ = wait.PollUntilContextCancel(showing, time.Second, false, func(context.Context) (bool, error) { // it ends when it is stopped
			showLine(terminal, fmt.Sprintf("%s, for %s so far", what, time.Since(began).Round(time.Second)))
			return false, nil
		})
	})
	return func() { cancel(); shown.Wait() }
}
