package keeper

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/internal/storage/retry"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/test/expect"
)

// bucket is a store in memory, which counts the bytes of files that pass.
type bucket struct {
	store.Store
	mutex          sync.Mutex
	objects        map[string][]byte
	sent, received int
}

func (b *bucket) Put(_ context.Context, key string, content *io.SectionReader, expected store.Version) error {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if present, there := b.objects[key]; (expected == store.IfNotExists && there) || (expected != store.IfNotExists && expected != store.Unconditional && string(present) != string(expected)) {
		return retry.Permanent(store.ErrChanged)
	}
	if b.objects[key] = expect.Must(io.ReadAll(content)); strings.Contains(key, "/data/") {
		b.sent += len(b.objects[key])
	}
	return nil
}

func (b *bucket) Get(_ context.Context, key string, _ store.Span) (store.Content, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	data, there := b.objects[key]
	if !there {
		return store.Content{}, retry.Permanent(fs.ErrNotExist)
	} else if strings.Contains(key, "/data/") {
		b.received += len(data)
	}
	return store.Content{ReadCloser: io.NopCloser(bytes.NewReader(data)), Version: store.Version(data), Size: int64(len(data))}, nil
}

func (b *bucket) Delete(_ context.Context, key string, _ store.Version) error {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	delete(b.objects, key)
	return nil
}

func (b *bucket) List(_ context.Context, prefix string) (objects []store.Object, _ error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for _, key := range slices.Sorted(maps.Keys(b.objects)) {
		if strings.HasPrefix(key, prefix) {
			objects = append(objects, store.Object{Key: key, Size: int64(len(b.objects[key]))})
		}
	}
	return objects, nil
}

// around runs each request, and may fail it before or after, or let other things happen first.
type around func(request string, do func() error) error

type faulty struct {
	store.Store
	around around
}

func (f faulty) Put(ctx context.Context, key string, content *io.SectionReader, expected store.Version) error {
	return f.around("put "+key, func() error { return f.Store.Put(ctx, key, content, expected) })
}

func (f faulty) Get(ctx context.Context, key string, span store.Span) (content store.Content, err error) {
	err = f.around("get "+key, func() error { content, err = f.Store.Get(ctx, key, span); return err })
	return content, err
}

func (f faulty) Delete(ctx context.Context, key string, expected store.Version) error {
	return f.around("delete "+key, func() error { return f.Store.Delete(ctx, key, expected) })
}

func (f faulty) List(ctx context.Context, prefix string) (objects []store.Object, err error) {
	err = f.around("list "+prefix, func() error { objects, err = f.Store.List(ctx, prefix); return err })
	return objects, err
}

var errFault = retry.Permanent(errors.New("a fault"))

// world has the real members and leader, on real folders. The test plays the programs and their wrappers.
type world struct {
	protocol.Checkpoint
	home  string
	store store.Store
	clock atomic.Int64
	// faults returns what happens around a new pod's requests, or a leader's.
	faults func(*pod) around

	pods    []*pod
	leader  *Leader
	attempt protocol.AttemptID
	report  protocol.CheckpointReport
	trouble string
}

type pod struct {
	*Member
	path       string
	around     around
	remembered []byte
	program    protocol.Program
	notice     protocol.Notice
}

func newWorld(home string, s store.Store) *world {
	return &world{
		Checkpoint: protocol.Checkpoint{Containers: []string{"main"}, Keep: 2, Quiet: 5 * time.Second, Ignore: []string{"*.log"}}, home: home, store: s,
		faults:  func(*pod) around { return func(_ string, do func() error) error { return do() } },
		attempt: protocol.AttemptID{Epoch: "e", Number: -1},
	}
}

func (w *world) now() time.Time { return time.Unix(1e9, w.clock.Load()) }

func (w *world) place(through around) checkpoint.Place {
	return checkpoint.Place{Retrying: store.WithRetry(faulty{w.store, through}, 0), Path: "ns/job"}
}

func (w *world) surroundings(through around) Surroundings {
	return Surroundings{Checkpoint: w.Checkpoint, Now: w.now, Open: func(context.Context) (checkpoint.Place, error) { return w.place(through), nil }}
}

// resize gives the job new pods.
func (w *world) resize(size int) {
	w.pods = make([]*pod, size)
	for rank := range size {
		w.replace(rank)
	}
}

func (w *world) replace(rank int) {
	p := &pod{path: expect.Must(os.MkdirTemp(w.home, "pod"))}
	w.pods[rank], p.around = p, w.faults(p)
	w.bootSidecar(rank)
}

func (w *world) bootSidecar(rank int) {
	p := w.pods[rank]
	if p.Member != nil {
		p.folder.Close()
	}
	remember := func(data []byte) error { p.remembered = slices.Clone(data); return nil }
	p.Member = expect.Must(NewMember(w.surroundings(p.around), rank, expect.Must(os.OpenRoot(p.path)), p.remembered, remember, func(n protocol.Notice) { p.notice = n }))
	if p.scan(); p.program.State != "" {
		p.Hear(p.program)
	}
	if rank == 0 {
		w.leader = &Leader{Surroundings: w.surroundings(w.faults(nil)), Claim: checkpoint.Claim{Namespace: "ns", Job: "job", Holder: p.path}}
	}
}

func (p *pod) Call(ctx context.Context, request Request) (answer Answer, err error) {
	err = p.around("call "+string(request.Step), func() error { answer, err = p.Member.Call(ctx, request); return err })
	return answer, err
}

func (p *pod) say(state protocol.ProgramState, interrupted bool) {
	p.program.Container, p.program.State, p.program.Interrupted = "main", state, interrupted
	p.Hear(p.program)
}

func (w *world) allSay(state protocol.ProgramState, interrupted bool) {
	for _, p := range w.pods {
		p.say(state, interrupted)
	}
}

// pass lets time go by, and the leader take a step.
func (w *world) pass(d time.Duration) {
	var peers []Peer
	for _, p := range w.pods {
		p.scan()
	}
	w.clock.Add(int64(d))
	for _, p := range w.pods {
		p.scan()
		peers = append(peers, p)
	}
	w.report, w.trouble = w.leader.Step(context.Background(), peers, "")
}

// ask has the wrappers ask for the next attempt.
func (w *world) ask() {
	w.attempt.Number++
	for _, p := range w.pods {
		p.program.Attempt = w.attempt
		p.say(protocol.ProgramWaiting, false)
	}
}

// released starts the programs that may start, and reports whether all have.
func (w *world) released() bool {
	for _, p := range w.pods {
		if p.notice.Attempt == w.attempt && p.program.State == protocol.ProgramWaiting {
			p.say(protocol.ProgramRunning, false)
		}
	}
	return !slices.ContainsFunc(w.pods, func(p *pod) bool { return p.program.State != protocol.ProgramRunning })
}

func (p *pod) file(name string) string { return filepath.Join(p.path, name) }

func (p *pod) write(name, content string) {
	if err := errors.Join(os.MkdirAll(filepath.Dir(p.file(name)), 0o755), os.WriteFile(p.file(name), []byte(content), 0o644)); err != nil {
		panic(err)
	}
}

// files lists the folder as name=content, and an empty folder as name/.
func (p *pod) files() string {
	var all []string
	_ = filepath.WalkDir(p.path, func(name string, entry fs.DirEntry, _ error) error {
		short := strings.TrimPrefix(name, p.path+"/")
		if inside, _ := os.ReadDir(name); entry.IsDir() && len(inside) == 0 && name != p.path {
			all = append(all, short+"/")
		} else if content, _ := os.ReadFile(name); !entry.IsDir() {
			all = append(all, short+"="+string(content))
		}
		return nil
	})
	return strings.Join(all, " ")
}
