// Package download gets one object: in parallel spans if it is large, going on after each cut, and all of one version.
package download

import (
	"context"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/meter"
	"jobwire.io/jobwire/internal/storage/store"
)

const (
	// Streams is how many spans of one object are under way.
	Streams = 12
	// A span is long enough to hide its request, and short enough for the checksum to follow while the page cache has it.
	minSpan, maxSpan = 2 << 20, 64 << 20
	// The checksum of the last round of spans overlaps with nothing, so there are several rounds if each span is still fair.
	fairSpan, fairRounds = 8 << 20, 4
	// maxChanges is how often spans may turn out to be of different versions.
	maxChanges = 2
)

// Target is where an object goes. What is written can be read back, for the checksum.
type Target interface {
	io.WriterAt
	io.ReaderAt
}

// Object is something to download.
type Object struct {
	From    store.Source
	Timeout time.Duration
	// Digest, if set, is fed the content in order, for the caller to check. Spans then need no version to show that they belong together.
	Digest func(size int64) hash.Hash
	// Opened, if set, sees the first answer before anything is written, and may refuse it.
	Opened func(store.Content) error
	// InOrder is for a target that takes no spans side by side.
	InOrder bool
}

// Copied describes what has arrived. An earlier try may have left more bytes than Size in the target.
type Copied struct {
	Size int64
	Sum  string
}

var errChanged = errors.New("it changed while it was being read")

// Copy fills a target.
func (o Object) Copy(ctx context.Context, to Target) (copied Copied, err error) {
	// In the end it asks for no spans, since the servers behind one name may each give the same file another version.
	for changes := range maxChanges + 1 {
		t := &transfer{Object: o, to: to, plain: changes == maxChanges}
		copied, err = t.run(ctx)
		if !errors.Is(err, errChanged) {
			break
		}
		meter.Add(ctx, -t.moved.Load())
	}
	return copied, err
}

type transfer struct {
	Object
	to    Target
	plain bool
	// first is the answer that all others must agree with.
	first  store.Content
	digest hash.Hash
	moved  atomic.Int64
}

// part is a span and how far it has got. Its length is negative while that is unknown.
type part struct {
	offset, length, done int64
	whole                chan struct{}
}

func (t *transfer) run(ctx context.Context) (Copied, error) {
	group, ctx := errgroup.WithContext(ctx)
	head := &part{}
	streams := semaphore.NewWeighted(Streams)
	var rest []*part
	streams.TryAcquire(1)
	group.Go(func() error {
		// The first request is for as much as there is, which suits a small object, and tells the size of a large one.
		err := t.fill(ctx, head, func() {
			rest = t.split(head)
			if len(rest) > 0 {
				group.Go(func() error { return t.fillAll(ctx, group, streams, rest) })
			}
		})
		streams.Release(1)
		if err != nil {
			return err
		}
		return t.digestAll(ctx, rest)
	})
	if err := group.Wait(); err != nil {
		return Copied{}, err
	}
	copied := Copied{Size: t.moved.Load()}
	if t.digest != nil {
		copied.Sum = hex.EncodeToString(t.digest.Sum(nil))
	}
	return copied, nil
}

// split shortens the head, and returns the parts that follow it. Their number keeps all streams busy to the end.
func (t *transfer) split(head *part) (rest []*part) {
	size := t.first.Size
	if t.InOrder || !t.resumes() || size < Streams*minSpan {
		return nil
	}
	rounds := max(size/(Streams*maxSpan)+1, min(size/(Streams*fairSpan), fairRounds))
	head.length = size/(rounds*Streams) + 1
	for offset := head.length; offset < size; offset += head.length {
		rest = append(rest, &part{offset: offset, length: min(head.length, size-offset), whole: make(chan struct{})})
	}
	return rest
}

// resumes reports whether a later request is sure to get the same version, so that a download can continue after a cut.
func (t *transfer) resumes() bool { return t.canResume(t.first) }

func (t *transfer) canResume(first store.Content) bool {
	isVerifiable := first.Version != "" || t.Digest != nil
	hasSpans := first.Spans && first.Size > 0
	return !t.plain && hasSpans && isVerifiable
}

func (t *transfer) fillAll(ctx context.Context, group *errgroup.Group, streams *semaphore.Weighted, parts []*part) error {
	for _, p := range parts {
		if err := streams.Acquire(ctx, 1); err != nil {
			return err
		}
		group.Go(func() error {
			defer streams.Release(1)
			err := t.fill(ctx, p, nil)
			if err == nil {
				close(p.whole)
			}
			return err
		})
	}
	return nil
}

// fill gets a part. begin is set for the head, and is called on each answer that begins the object.
func (t *transfer) fill(ctx context.Context, p *part, begin func()) error {
	return retry.Do(ctx, t.Timeout, func(attempt retry.Attempt) error {
		span := store.Span{Opening: !t.plain}
		fresh := begin != nil && !t.resumes()
		if !fresh {
			span = store.Span{Offset: p.offset + p.done, Length: p.length - p.done}
			retry.Progress(attempt, p.done)
		}
		content, err := t.From(attempt, span)
		if err == nil && content.Partial && !t.canResume(content) {
			content.Close()
			content, err = t.From(attempt, store.Span{})
		}
		if err != nil {
			return err
		}
		defer content.Close()
		if fresh {
			if err := t.begin(attempt, p, content); err != nil {
				return retry.Permanent(err)
			}
			begin()
		} else if !content.Spans || content.Size != t.first.Size || content.Version != t.first.Version {
			return retry.Permanent(errChanged)
		}
		return t.receive(attempt, p, content)
	})
}

func (t *transfer) begin(ctx context.Context, head *part, content store.Content) error {
	meter.Add(ctx, -t.moved.Swap(0))
	t.first = content
	head.length = content.Size
	head.done = 0
	if t.Digest != nil {
		t.digest = t.Digest(content.Size)
	}
	if t.Opened == nil {
		return nil
	}
	return t.Opened(content)
}

var buffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

func (t *transfer) receive(attempt retry.Attempt, p *part, from io.Reader) error {
	buffer := buffers.Get().(*[256 << 10]byte)
	defer buffers.Put(buffer)
	if p.length >= 0 {
		from = io.LimitReader(from, p.length-p.done)
	}
	for {
		n, err := from.Read(buffer[:])
		if _, err := t.to.WriteAt(buffer[:n], p.offset+p.done); err != nil {
			return retry.Permanent(err)
		}
		if p.offset == 0 && t.digest != nil {
			t.digest.Write(buffer[:n])
		}
		p.done += int64(n)
		t.moved.Add(int64(n))
		meter.Add(attempt, int64(n))
		retry.Progress(attempt, int64(n))
		switch {
		case p.done == p.length || (p.length < 0 && errors.Is(err, io.EOF)):
			return nil
		case errors.Is(err, io.EOF):
			return io.ErrUnexpectedEOF
		case err != nil:
			return err
		}
	}
}

// digestAll reads each part back as soon as it is whole.
func (t *transfer) digestAll(ctx context.Context, parts []*part) error {
	buffer := buffers.Get().(*[256 << 10]byte)
	defer buffers.Put(buffer)
	for i := 0; i < len(parts) && t.digest != nil; i++ {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-parts[i].whole:
		}
		if _, err := io.CopyBuffer(t.digest, io.NewSectionReader(t.to, parts[i].offset, parts[i].length), buffer[:]); err != nil {
			return err
		}
	}
	return nil
}
