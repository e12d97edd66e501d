package logs

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/record"
)

const (
	// maxLag is how much later than the wrapper the runtime may stamp a line. maxOverlap is how many lines may be on their way meanwhile.
	maxLag     = 2 * time.Second
	maxOverlap = 100_000
)

// readPod reads a pod's log from its kubelet, and in front of that the lines which only the record still has.
func (v *Viewer) readPod(ctx context.Context, s *source, use func(line)) error {
	if s.rotated == nil {
		return v.readKubelet(ctx, s, use)
	}
	var first []line
	var recordErr error
	isJoined := false
	join := func() {
		isJoined = true
		recordErr = v.join(ctx, s, first, use)
	}
	err := v.readKubelet(ctx, s, func(l line) {
		if isJoined {
			use(l)
			return
		}
		first = append(first, l)
		if len(first) >= maxOverlap || l.At.Sub(first[0].At) > maxLag {
			join()
		}
	})
	if !isJoined {
		join()
	}
	return errors.Join(err, recordErr)
}

// join passes on the record's lines that come before the kubelet's first ones, and then those.
func (v *Viewer) join(ctx context.Context, s *source, first []line, use func(line)) error {
	attempt := noAttempt
	var doubtful []record.Line
	err := s.rotated.Read(ctx, func(recorded record.Line) bool {
		if len(first) > 0 && recorded.At.After(first[0].At) {
			return false
		}
		attempt = recorded.Attempt
		if len(first) > 0 && first[0].At.Sub(recorded.At) <= maxLag {
			doubtful = append(doubtful, recorded)
			return true
		}
		v.passRecorded(recorded, use)
		// A kubelet that answers later must not repeat it.
		if recorded.At.After(s.latest) {
			s.latest = recorded.At
		}
		return true
	})
	for _, recorded := range withoutOverlap(doubtful, first) {
		v.passRecorded(recorded, use)
	}
	if !v.Record.Job.Together {
		attempt = noAttempt
	}
	for _, l := range first {
		if l.Attempt == noAttempt {
			l.Attempt = attempt
		}
		use(l)
	}
	if s.attempt == noAttempt {
		s.attempt = attempt
	}
	return err
}

// withoutOverlap drops the last of some recorded lines that the kubelet has too. Its two streams may be in another order there.
func withoutOverlap(recorded []record.Line, kubelets []line) []record.Line {
	lastFrame := func(text string) string { return strings.TrimRight(text[record.LastFrameAt(text):], "\r") }
	left := map[string]int{}
	for _, l := range kubelets {
		if l.Starts {
			l.Text = protocol.AttemptLine(l.Attempt)
		}
		left[lastFrame(l.Text)]++
	}
	for _, l := range slices.Backward(recorded) {
		if left[lastFrame(l.Text)] == 0 {
			break
		}
		left[lastFrame(l.Text)]--
		recorded = recorded[:len(recorded)-1]
	}
	return recorded
}
