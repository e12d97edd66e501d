package logs

import (
	"bufio"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
)

const (
	readAtOnce = 16
	// readTime is for a node that is lost, and does not answer at all.
	readTime = 10 * time.Second
)

// backlog is what one container has printed so far. It waits in a file, since all together may not fit in memory.
type backlog struct {
	*source
	file  *os.File
	lines *gob.Decoder
	// skip is how many lines come before those to print, and left how many are yet to be printed. next is the first of them.
	skip, left int
	next       line
}

func (v *Viewer) merge(ctx context.Context, sources []*source) error {
	var group errgroup.Group
	group.SetLimit(readAtOnce)
	all := make([]*backlog, len(sources))
	for i, s := range sources {
		all[i] = &backlog{source: s}
		defer all[i].discard()
		group.Go(func() error { return v.store(ctx, all[i]) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	// The earliest is last, where it is cheap to take.
	later := func(a, b *backlog) int { return cmp.Or(b.next.At.Compare(a.next.At), b.rank-a.rank) }
	queue := slices.SortedFunc(slices.Values(slices.DeleteFunc(slices.Clone(all), func(b *backlog) bool { return !b.advance() })), later)
	for len(queue) > 0 && ctx.Err() == nil && v.failure() == nil {
		b := queue[len(queue)-1]
		v.print(b.source, b.next)
		queue = queue[:len(queue)-1]
		if b.advance() {
			i, _ := slices.BinarySearchFunc(queue, b, later)
			queue = slices.Insert(queue, i, b)
		}
	}
	return v.failure()
}

func (v *Viewer) store(ctx context.Context, b *backlog) (err error) {
	b.file, err = os.CreateTemp("", "jobwire-logs-")
	if err != nil {
		return err
	}
	// Where an open file can be removed, not even a kill leaves it behind.
	_ = os.Remove(b.file.Name())
	buffered := bufio.NewWriter(b.file)
	encoder := gob.NewEncoder(buffered)
	count := 0
	var last []string
	keep := func(l line) {
		if !v.wants(l) {
			return
		}
		_ = encoder.Encode(l) // Flush tells of a failure
		if !l.Starts {
			count++
		}
		if !l.Starts && v.Failure {
			last = append(last[max(len(last)+1-searchedLines, 0):], l.Text)
		}
	}
	if b.recorded != nil {
		err = v.readRecorded(ctx, b.source, keep)
	}
	if b.pod.Load() != nil {
		err = errors.Join(err, v.readPod(ctx, b.source, keep))
	}
	v.warnOf(ctx, b.source, err)
	b.left = count
	if v.Tail != nil {
		b.skip = count - *v.Tail
	}
	if v.Failure {
		start, end := failureIn(last)
		b.skip = count - len(last) + start
		b.left = end - start
	}
	b.lines = gob.NewDecoder(io.NewSectionReader(b.file, 0, math.MaxInt64))
	return buffered.Flush()
}

// readKubelet reads the container's last life, and its present one.
func (v *Viewer) readKubelet(ctx context.Context, s *source, use func(line)) error {
	pod := s.pod.Load()
	options := corev1.PodLogOptions{}
	// Only the whole log shows where an attempt begins.
	if v.Tail != nil && v.Attempt == nil {
		options.TailLines = new(int64(*v.tailWithMarks()))
	}
	reading, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(readTime, func() { cancel(errors.New("its node does not answer")) })
	defer silence.Stop()
	heard := func(l line) {
		silence.Stop()
		use(l)
		silence.Reset(readTime)
	}
	if previous := options; pod.Container(s.container).RestartCount > 0 {
		previous.Previous = true
		_ = s.read(reading, v.Cluster, pod, previous, heard) // the kubelet may have removed it
	}
	if err := s.read(reading, v.Cluster, pod, options, heard); err != nil {
		return cmp.Or(context.Cause(reading), err)
	}
	return nil
}

func (b *backlog) discard() {
	if b.file != nil {
		b.file.Close()
		_ = os.Remove(b.file.Name()) // only on Windows is it still there
	}
}

func (b *backlog) advance() bool {
	for {
		b.next = (line{})
		if b.lines.Decode(&b.next) != nil {
			return false
		}
		if b.next.Starts {
			return true
		}
		if b.skip <= 0 {
			b.left--
			return b.left >= 0
		}
		b.skip--
	}
}
