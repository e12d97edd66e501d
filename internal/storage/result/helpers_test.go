package result

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/test/expect"
)

// files has contents by name. One that starts with "->" is a link, and a name that ends in a slash is an empty folder.
type files map[string]string

func folder(t *testing.T, content files) *os.Root {
	t.Helper()
	dir, tree := t.TempDir(), fstest.MapFS{}
	for name, data := range content {
		if target, isLink := strings.CutPrefix(data, "->"); isLink {
			tree[name] = &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink}
		} else if name, isFolder := strings.CutSuffix(name, "/"); isFolder {
			tree[name] = &fstest.MapFile{Mode: fs.ModeDir}
		} else {
			tree[name] = &fstest.MapFile{Data: []byte(data)}
		}
	}
	root := expect.Must(os.OpenRoot(expect.Must(dir, os.CopyFS(dir, tree))))
	t.Cleanup(func() { root.Close() })
	return root
}

func contentOf(root *os.Root) files {
	content := files{}
	_ = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, _ error) error {
		if target, err := root.Readlink(name); err == nil {
			content[name] = "->" + target
		} else if !entry.IsDir() {
			content[name] = string(expect.Must(root.ReadFile(name)))
		} else if name != "." && len(expect.Must(fs.ReadDir(root.FS(), name))) == 0 {
			content[name+"/"] = ""
		}
		return nil
	})
	return content
}

// pod is who saves. Pods with a higher number started later.
type pod struct {
	number          int
	run, member     string
	outcome         string
	members, places int
}

func (p pod) writer() protocol.Writer {
	run := cmp.Or(p.run, "first")
	return protocol.Writer{
		Author: protocol.Author{Workload: run, Member: cmp.Or(p.member, "worker-0")}, Run: []string{run}, RunID: run,
		Ungated: time.Unix(1e9+int64(p.number), 0), Roles: []protocol.RunRole{{Name: "worker", Workload: run, Members: p.members}},
	}
}

func (p pod) about() Manifest {
	o := OriginOf(p.writer())
	o.Job = "job"
	o.Pod = fmt.Sprint("pod", p.number)
	o.Outcome = cmp.Or(p.outcome, Succeeded)
	o.Depth = 2
	o.Places = p.places
	return Manifest{Origin: o}
}

func (p pod) saveFrom(ctx context.Context, to Place, root *os.Root) error {
	tree := &Tree{}
	if err := tree.Add(root); err != nil {
		return err
	}
	err := to.Save(ctx, tree, p.about(), p.writer())
	return err
}

func (p pod) save(t *testing.T, to Place, content files) error {
	t.Helper()
	return p.saveFrom(t.Context(), to, folder(t, content))
}

// read is what a reader gets.
type read struct {
	Files           files
	LeftOut, Doubts []string
	Error           string
}

func load(t *testing.T, p Place) read {
	t.Helper()
	listing, err := p.List(t.Context())
	if err != nil {
		return read{Error: err.Error()}
	}
	to := folder(t, nil)
	if err := p.Download(t.Context(), listing, to); err != nil {
		return read{Error: err.Error()}
	}
	return read{Files: contentOf(to), LeftOut: listing.LeftOut, Doubts: listing.Doubts}
}

// memory is a store that keeps each step atomic, and can be stopped before any.
type memory struct {
	*objects
	// before is called ahead of each request. If it fails, so does the request.
	before func(request string) error
	// after is called once a write has taken effect. If it fails, the answer is lost.
	after func() error
}

type objects struct {
	sync.Mutex
	data     map[string]string
	versions map[string]store.Version
	writes   int
}

func newMemory(content files) memory {
	m := memory{objects: &objects{data: map[string]string{}, versions: map[string]store.Version{}}}
	for key, data := range content {
		m.set(key, data)
	}
	return m
}

func (o *objects) set(key, data string) {
	o.writes++
	o.data[key], o.versions[key] = data, store.Version(strconv.Itoa(o.writes))
}

func (o *objects) unset(key string) {
	delete(o.data, key)
	delete(o.versions, key)
}

func (o *objects) compare(key string, expected store.Version) error {
	if expected != store.Unconditional && expected != cmp.Or(o.versions[key], store.IfNotExists) {
		return store.ErrChanged
	}
	return nil
}

func (m memory) step(request string, do func() error) error {
	if m.before != nil {
		if err := m.before(request); err != nil {
			return retry.Permanent(err)
		}
	}
	m.Lock()
	err := do()
	m.Unlock()
	if err == nil && m.after != nil {
		return m.after()
	}
	return retry.Permanent(err)
}

func (m memory) Put(_ context.Context, key string, content *io.SectionReader, expected store.Version) error {
	return m.step("put "+key, func() error {
		err := m.compare(key, expected)
		if err == nil {
			m.set(key, string(expect.Must(io.ReadAll(content))))
		}
		return err
	})
}

func (m memory) Get(_ context.Context, key string, _ store.Span) (content store.Content, err error) {
	err = m.step("get "+key, func() error {
		content = (store.Content{ReadCloser: io.NopCloser(strings.NewReader(m.data[key])), Version: m.versions[key], Size: int64(len(m.data[key]))})
		if content.Version == "" {
			return fs.ErrNotExist
		}
		return nil
	})
	return content, err
}

func (m memory) Copy(_ context.Context, from store.Object, key string) error {
	return m.step("copy "+key, func() error {
		if m.versions[from.Key] == "" {
			return fs.ErrNotExist
		}
		m.set(key, m.data[from.Key])
		return nil
	})
}

// Move takes two steps, as in a bucket.
func (m memory) Move(ctx context.Context, from store.Object, key string) error {
	if err := m.Copy(ctx, from, key); err != nil {
		return err
	}
	return m.Delete(ctx, from.Key, store.Unconditional)
}

func (m memory) Delete(_ context.Context, key string, expected store.Version) error {
	return m.step("delete "+key, func() error {
		if err := m.compare(key, expected); err != nil && m.versions[key] != "" {
			return err
		}
		m.unset(key)
		return nil
	})
}

func (m memory) DeleteAll(ctx context.Context, keys []string) error {
	return store.DeleteEach(ctx, m, keys)
}

func (m memory) Scan(_ context.Context, prefix string, visit func(store.Object)) error {
	return m.step("list "+prefix, func() error {
		for _, key := range slices.Sorted(maps.Keys(m.data)) {
			if strings.HasPrefix(key, prefix) {
				visit(store.Object{Key: key, Size: int64(len(m.data[key])), Version: m.versions[key]})
			}
		}
		return nil
	})
}

func (memory) Holds(string) bool { return true }
func (memory) Close() error      { return nil }

func (m memory) at(folder string) Place { return Place{Store: m, Path: folder, Timeout: time.Minute} }

// plain returns what a tool that knows nothing of manifests finds in the first member's folder.
func (m memory) plain() files {
	found := files{}
	for key, data := range m.data {
		if name, inside := strings.CutPrefix(key, main0+"/"); inside && name != ManifestName {
			found[name] = data
		}
	}
	return found
}

// failingOn returns the same store, which refuses the requests that have a word in them.
func (m memory) failingOn(word string) memory {
	m.before = func(request string) error {
		if strings.Contains(request, word) {
			return fmt.Errorf("%w: %s", store.ErrRefused, word)
		}
		return nil
	}
	return m
}
