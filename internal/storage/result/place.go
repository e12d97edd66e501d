package result

import (
	"context"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/storage/store"
)

// Place is a folder in a store.
type Place struct {
	Store store.Store
	Path  string
	// Timeout is how long a failing request is retried.
	Timeout time.Duration
}

// inFolder is path.Join without the cleaning, since a key is literal text.
func inFolder(folder, name string) string {
	if folder == "" || name == "" {
		return folder + name
	}
	return folder + "/" + name
}

// split is the reverse of inFolder.
func split(key string) (folder, name string) {
	i := strings.LastIndexByte(key, '/')
	return key[:max(i, 0)], key[i+1:]
}

func (p Place) key(name string) string { return inFolder(p.Path, name) }

// relative is the reverse of key.
func (p Place) relative(key string) string {
	if p.Path == "" {
		return key
	}
	return key[min(len(p.Path)+1, len(key)):]
}

func (p Place) at(folder string) Place {
	p.Path = folder
	return p
}

func (p Place) retrying() store.Retrying { return store.WithRetry(p.Store, p.Timeout) }

// list returns the objects in the folder whose names have a prefix.
func (p Place) list(ctx context.Context, start string) ([]store.Object, error) {
	if p.Path != "" {
		start = p.Path + "/" + start
	}
	return p.retrying().List(ctx, start)
}
