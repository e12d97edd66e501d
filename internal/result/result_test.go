package result

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/store"
	"jobwire.io/jobwire/internal/wire"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// folder makes files from names and contents. A content that starts with "->" is a link.
func folder(t *testing.T, files map[string]string) *os.Root {
	t.Helper()
	dir, tree := t.TempDir(), fstest.MapFS{}
	for name, content := range files {
		tree[name] = &fstest.MapFile{Data: []byte(content)}
		if target, isLink := strings.CutPrefix(content, "->"); isLink {
			tree[name] = &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink}
		}
	}
	return must(os.OpenRoot(must(dir, os.CopyFS(dir, tree))))
}

func save(t *testing.T, p Place, workload, member string, files map[string]string) error {
	t.Helper()
	tree := &Tree{}
	writer := wire.Writer{Author: wire.Author{Workload: workload, Member: member}, Run: []string{workload}}
	return errors.Join(tree.Add(folder(t, files)), p.Save(t.Context(), tree, Manifest{Outcome: Succeeded}, writer, func(int64) {}))
}

func load(t *testing.T, p Place) (map[string]string, error) {
	t.Helper()
	listing, err := p.List(t.Context())
	if err != nil {
		return nil, err
	}
	to, files := folder(t, nil), map[string]string{}
	err = p.Download(t.Context(), listing, to, io.Discard)
	for _, f := range listing.Files {
		data, _ := to.ReadFile(f.Path)
		files[f.Path] = string(data)
	}
	for _, link := range listing.Links {
		target, _ := to.Readlink(link.Path)
		files[link.Path] = "->" + target
	}
	return files, err
}

func expect(t *testing.T, p Place, want map[string]string) {
	t.Helper()
	if got, err := load(t, p); err != nil || cmp.Diff(want, got) != "" {
		t.Error(err, cmp.Diff(want, got))
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func place(t *testing.T) (Place, string) {
	t.Helper()
	dir := t.TempDir()
	return Place{Store: must(store.OpenFolder(dir)), Path: "job/member"}, filepath.Join(dir, "job/member")
}

func TestLinksAreFollowedOnlyWithinTheOutputs(t *testing.T) {
	p, _ := place(t)
	large := strings.Repeat("x", smallFile+1)
	expectError(t, save(t, p, "w", "a", map[string]string{
		"step-9/model": large, "latest": "->/outputs/step-9", "best": "->step-9/model", "empty": "",
		"token": "->/etc/passwd", "up": "->../../../../etc/passwd", "loop": "->loop", "dangling": "->nothing",
	}), "<nil>")
	expect(t, p, map[string]string{"step-9/model": large, "latest": "->step-9", "best": large, "empty": ""})
}

func TestARetryOrANewRunReplacesAndASecondMemberFails(t *testing.T) {
	p, dir := place(t)
	expectError(t, save(t, p, "first", "a", map[string]string{"old": "1"}), "<nil>")
	expectError(t, os.WriteFile(filepath.Join(dir, "theirs"), nil, 0o644), "<nil>")
	expectError(t, save(t, p, "first", "a", map[string]string{"retry": "2"}), "<nil>")
	expectError(t, save(t, p, "first", "b", map[string]string{"retry": "3"}), "the member a writes to the same place")
	expect(t, p, map[string]string{"retry": "2"})
	expectError(t, save(t, p, "second", "b", map[string]string{"new": "4"}), "<nil>")
	expectError(t, fmt.Errorf("%v", must(fs.Glob(os.DirFS(dir), "*"))), "[.jobwire-manifest.json new theirs]")
}

// failing is a store that cannot take one key.
type failing struct {
	store.Store
	key string
}

func (f failing) Put(ctx context.Context, key string, content *io.SectionReader) error {
	if strings.HasSuffix(key, f.key) {
		return retry.Permanent(errors.New("cut off"))
	}
	return f.Store.Put(ctx, key, content)
}

func TestAnUnfinishedSaveIsNoResultAndKeepsItsPlace(t *testing.T) {
	p, _ := place(t)
	expectError(t, save(t, p, "first", "a", map[string]string{"x": "1", "y": "1"}), "<nil>")
	broken := Place{Store: failing{p.Store, "/y"}, Path: p.Path}
	expectError(t, save(t, broken, "second", "a", map[string]string{"x": "2", "y": "2"}), "cut off")
	_, err := load(t, Place{Store: p.Store, Path: "job"})
	expectError(t, err, "holds no result")
	expectError(t, save(t, p, "second", "b", map[string]string{"x": "3"}), "the member a writes to the same place")
}

// stored is a result in format 1, which every later release must read.
const stored = `{"version": 1, "job": "j", "pod": "p", "author": {"workload": "w", "member": "worker-0"}, "outcome": "succeeded",
"savedAt": "2026-01-01T00:00:00Z", "files": [{"path": "a", "size": 0, "sha256": "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"}]}`

func TestReadingChecksWhatIsStored(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"<nil>":            {ManifestName: stored, "a": ""},
		"has the checksum": {ManifestName: stored, "a": "changed"},
		"a: file does not": {ManifestName: stored, "a/b": ""},
		"leads out":        {ManifestName: strings.Replace(stored, `"a"`, `"../a"`, 1)},
		"upgrade jobwire":  {ManifestName: strings.Replace(stored, `"version": 1`, `"version": 2`, 1)},
		"is damaged":       {ManifestName: "{"},
	} {
		_, err := load(t, Place{Store: must(store.OpenFolder(folder(t, files).Name()))})
		expectError(t, err, want)
	}
}
