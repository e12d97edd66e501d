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
