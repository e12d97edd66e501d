package outputs

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/volume"
	"jobwire.io/jobwire/test/expect"
)

// meddler calls a function when content is uploaded.
type meddler struct {
	store.Store
	meddle func()
}

func (m *meddler) Put(ctx context.Context, key string, content *io.SectionReader, expected store.Version) error {
	if m.meddle != nil && strings.Contains(key, "/data/") {
		m.meddle()
	}
	return m.Store.Put(ctx, key, content, expected)
}

func TestAFileThatChangesDuringItsUploadCountsOnlyIfItHasJustGrown(t *testing.T) {
	for name, c := range map[string]struct{ meanwhile, want string }{
		"appended to":       {"second, and more", "second"},
		"rewritten, larger": {"another, larger one", "first"},
		"cut":               {"s", "first"},
	} {
		t.Run(name, func(t *testing.T) {
			bucket := &meddler{Store: expect.Must(volume.OpenFolder(t.TempDir()))}
			newCopy := func() (*Copy, string) {
				folder := t.TempDir()
				expect.Error(t, os.Mkdir(filepath.Join(folder, "main"), 0o755), "")
				return &Copy{Folder: folder, Open: func(context.Context) (checkpoint.Place, error) {
					return checkpoint.Place{Retrying: store.WithRetry(bucket, 0), Path: "p"}, nil
				}}, filepath.Join(folder, "main", "model")
			}
			first, file := newCopy()
			write := func(content string) { expect.Error(t, os.WriteFile(file, []byte(content), 0o644), "") }
			write("first")
			expect.Error(t, first.Update(t.Context()), "")
			write("second")
			bucket.meddle = func() { write(c.meanwhile) }
			expect.Error(t, first.Update(t.Context()), "")

			second, restored := newCopy()
			expect.Error(t, second.Restore(t.Context()), "")
			expect.Equal(t, string(expect.Must(os.ReadFile(restored))), c.want)
		})
	}
}
