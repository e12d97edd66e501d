package logs

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/record/recordstore"
)

// noAttempt is for lines that no mark of an attempt precedes.
const noAttempt = -1

// source is one container's log, through its restarts.
type source struct {
	member, container string
	rank              int
	// pod is nil if only the record has the log. recorded is nil if that has nothing to add.
	pod      atomic.Pointer[facts.Pod]
	recorded *recordstore.Log
	// rotated is the record's copy of the pod's own log, of which the kubelet may have dropped the start. It may be nil.
	rotated *recordstore.Log

	// The rest belongs to the reader, while it is busy.
	busy atomic.Bool
	// latest is the time of the last line that was read, and ended names the last life of the container that was read to its end.
	latest time.Time
	ended  string
	// attempt is that of the last mark, and earlier the one before it.
	attempt, earlier int
	warned           bool
}

// line is one of a log's. One that starts an attempt has no text.
type line struct {
	At      time.Time
	Attempt int
	Starts  bool
	Text    string
}

// lastLife names the container's last life, if that has ended.
func (s *source) lastLife(pod *facts.Pod) string {
	status := pod.Container(s.container)
	if end := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); end != nil && status.State.Running == nil {
		return fmt.Sprint(end.ContainerID, end.FinishedAt.Unix())
	}
	return ""
}

func (s *source) unread(pod *facts.Pod) bool { return s.ended == "" || s.ended != s.lastLife(pod) }

// read passes on the lines that are later than any read before.
func (s *source) read(ctx context.Context, c Cluster, pod *facts.Pod, options corev1.PodLogOptions, use func(line)) error {
	before := s.latest
	options.Container = s.container
	options.Timestamps = true
	if !before.IsZero() {
		options.SinceTime = &metav1.Time{Time: before}
	}
	stream, err := c.Open(ctx, pod.Pod, &options)
	if err != nil {
		return err
	}
	defer stream.Close()
	for lines := bufio.NewReader(stream); err == nil; {
		var text string
		text, err = lines.ReadString('\n')
		stamp, rest, _ := strings.Cut(text, " ")
		at, unstamped := time.Parse(time.RFC3339Nano, stamp)
		switch {
		case text == "" || (err != nil && !errors.Is(err, io.EOF)):
		// The kubelet says so in the log's place.
		case unstamped != nil:
			return errors.New(strings.TrimSpace(text))
		case at.After(before):
			s.take(line{At: at, Attempt: s.attempt, Text: strings.TrimSuffix(rest, "\n")}, use)
		}
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	if !options.Previous {
		s.ended = s.lastLife(pod)
	}
	return nil
}

func (s *source) take(l line, use func(line)) {
	if l.At.After(s.latest) {
		s.latest = l.At
	}
	before, number, starts := protocol.CutAttemptLine(l.Text)
	if !starts {
		use(l)
		return
	}
	if number != s.attempt {
		s.earlier = l.Attempt
		s.attempt = number
	}
	// A line that was left open comes with its own stream's mark, which may be the second.
	if before != "" {
		use(line{At: l.At, Attempt: s.earlier, Text: before})
	}
	use(line{At: l.At, Attempt: number, Starts: true})
}
