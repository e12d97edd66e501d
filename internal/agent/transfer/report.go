package transfer

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/retry"
)

const (
	// reportEvery paces reports, each of which costs the API server a write.
	reportEvery = 3 * time.Second
	// maxWarnings and maxWarning keep a report, and a termination message, within their limits.
	maxWarnings, maxWarning = 4, 400
)

// reporter tells the manager what a container that is still running has to say. Nothing waits for it.
type reporter struct {
	mutex   sync.Mutex
	report  protocol.Report
	changed chan struct{}
}

// startReporter returns a context under which retries are reported.
func startReporter(ctx context.Context, task protocol.Task) (context.Context, *reporter) {
	r := &reporter{report: protocol.Report{Version: protocol.Version, Container: task.Container}, changed: make(chan struct{}, 1)}
	if task.Manager != "" {
		go r.run(ctx, task.Manager, protocol.Encode(r.report))
	}
	return retry.Watched(ctx, r.retrying), r
}

func (r *reporter) run(ctx context.Context, url, sent string) {
	for pause := reportEvery; ; {
		select {
		case <-ctx.Done():
			return
		case <-r.changed:
		}
		for text := protocol.Encode(r.now()); text != sent && ctx.Err() == nil; text = protocol.Encode(r.now()) {
			if _, err := post(ctx, url, text); err == nil {
				sent, pause = text, reportEvery
			} else {
				pause = min(2*pause, time.Minute)
			}
			time.Sleep(pause)
		}
	}
}

func (r *reporter) now() protocol.Report {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.report
}

func (r *reporter) change(change func(*protocol.Report)) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	change(&r.report)
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// retrying takes nil for a transfer that is no longer failing.
func (r *reporter) retrying(err error) {
	r.change(func(report *protocol.Report) {
		if err == nil {
			report.Retrying = ""
		} else if report.Retrying == "" {
			report.Retrying = protocol.Shorten(container.Sentence(err.Error()), maxWarning)
		}
	})
}

// warn replaces the warnings, and returns as many of them as can be passed on. The log has them all.
func (r *reporter) warn(kind protocol.WarningKind, messages ...string) (warnings []protocol.Warning) {
	for _, message := range messages {
		if slog.Warn(container.Sentence(message)); len(warnings) < maxWarnings {
			warnings = append(warnings, protocol.Warning{Kind: kind, Message: protocol.Shorten(container.Sentence(message), maxWarning)})
		}
	}
	r.change(func(report *protocol.Report) { report.Warnings = warnings })
	return warnings
}

// maxAnswer is far above any answer of the manager's.
const maxAnswer = 4 << 10

// post calls the manager. It reads the token and the CA anew each time, since either may have been rotated.
func post(ctx context.Context, url, body string) ([]byte, error) {
	token, err := os.ReadFile(path.Join(protocol.TokenDir, protocol.TokenFile))
	if err != nil {
		return nil, err
	}
	roots, signal := x509.NewCertPool(), container.Signal()
	if !roots.AppendCertsFromPEM([]byte(signal.CA + "\n" + cmp.Or(signal.Save, &protocol.Save{}).CA)) {
		return nil, errors.New("the controller has not sent the manager's CA")
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return nil, retry.Permanent(err)
	}
	req.Header.Set("Authorization", "Bearer "+string(token))
	req.Header.Set("Content-Type", "application/json")
	client := http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{
		DialContext:     (&net.Dialer{Timeout: 3 * time.Second}).DialContext,
		TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS13}, DisableKeepAlives: true,
	}}
	response, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if response.StatusCode == http.StatusOK {
		return answer, err
	}
	err = errors.New(strings.TrimSpace(string(answer)))
	if response.StatusCode == http.StatusUnauthorized {
		return nil, err // the kubelet may be about to renew the token
	}
	return nil, retry.ForStatus(response.StatusCode, err)
}
