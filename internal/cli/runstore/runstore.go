// Package runstore reads the store of "jobwire run" as a whole: its runs, its names and its folders of code.
//
// Every key that it deletes comes from a listing below the store's own path, and none from a document.
package runstore

import (
	"context"
	"path"
	"regexp"
	"strings"

	"jobwire.io/jobwire/internal/storage/store"
)

// The folders below a store's URL.
const (
	Checkpoints = "checkpoints"
	Outputs     = "outputs"
	Records     = "records"
	code        = "code"
	names       = "names"
)

// atOnce hides the round trips of a thousand small documents.
const atOnce = 64

var (
	runID    = regexp.MustCompile(`^\d{8}-\d{6}-[0-9a-f]{6}$`)
	codeName = regexp.MustCompile(`^([0-9a-f]{64})\.tar\.gz$`)
)

// IsRunID reports whether a text is one.
func IsRunID(text string) bool { return runID.MatchString(text) }

// CodeKey returns where the archive with a checksum is, below a store's URL.
func CodeKey(checksum string) string { return path.Join(code, checksum+".tar.gz") }

// Store is where the value of --store points.
type Store struct {
	store.Retrying
	Path string
}

func (s Store) key(parts ...string) string { return path.Join(s.Path, path.Join(parts...)) }

// list returns the objects below a folder.
func (s Store) list(ctx context.Context, parts ...string) ([]store.Object, error) {
	return s.List(ctx, s.key(parts...)+"/")
}

// below returns the rest of a key after one of the store's folders.
func (s Store) below(folder, key string) string { return strings.TrimPrefix(key, s.key(folder)+"/") }

// Scope chooses runs. Its zero value chooses all, and a Name needs a Namespace.
type Scope struct{ Namespace, Name string }

// Has reports whether it chooses the runs of a job.
func (s Scope) Has(job Scope) bool {
	return s.Namespace == "" || (s.Namespace == job.Namespace && (s.Name == "" || s.Name == job.Name))
}
