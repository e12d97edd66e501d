// Package recordstore reads and writes records in a store.
package recordstore

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/record"
	"jobwire.io/jobwire/internal/storage/store"
)

// Place is the folder of one run's record.
type Place struct {
	store.Retrying
	Path string
}

func (p Place) key(name string) string { return strings.TrimPrefix(p.Path+"/"+name, "/") }

// Write replaces a file of the record.
func (p Place) Write(ctx context.Context, name string, data []byte) error {
	return p.PutBytes(ctx, p.key(name), data, store.Unconditional)
}

// Remove deletes files of the record.
func (p Place) Remove(ctx context.Context, names []string) error {
	keys := make([]string, len(names))
	for i, name := range names {
		keys[i] = p.key(name)
	}
	return p.DeleteAll(ctx, keys)
}

// Document returns a value as the text of a file.
func Document[T any](value T) []byte {
	data, _ := json.MarshalIndent(value, "", "  ") // a record's types have only strings, numbers, lists and maps
	return append(data, '\n')
}

// read fails with fs.ErrNotExist for a document that is absent.
func read[T any](ctx context.Context, p Place, name string) (value T, _ store.Version, _ error) {
	data, version, err := p.GetBytes(ctx, p.key(name))
	if err != nil {
		return value, "", err
	}
	var format struct {
		Version int `json:"v"`
	}
	if json.Unmarshal(data, &format) == nil && format.Version != record.Version {
		return value, "", fmt.Errorf("%s has format %d and this release reads %d", name, format.Version, record.Version)
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return value, "", fmt.Errorf("%s is damaged: %w", name, err)
	}
	return value, version, nil
}

// UpdateJob adds the manager's news to the job's document. Several pods may do that at once.
func (p Place) UpdateJob(ctx context.Context, news record.Job, now time.Time) error {
	return store.Contend(ctx, func() error {
		stored, version, err := read[record.Job](ctx, p, record.JobFile)
		if errors.Is(err, fs.ErrNotExist) {
			version = store.IfNotExists
			err = p.announce(ctx, news.Run)
		}
		if err != nil {
			return err
		}
		next := news.After(stored)
		if bytes.Equal(Document(next), Document(stored)) {
			return nil
		}
		next.Updated = now.UTC()
		return p.PutBytes(ctx, p.key(record.JobFile), Document(next), version)
	})
}

// announce lists a run beside the others, if each has a folder of its own name.
func (p Place) announce(ctx context.Context, run string) error {
	above, name := path.Split(p.Path)
	if name != run {
		return nil
	}
	return p.PutBytes(ctx, above+record.RunsFolder+run, nil, store.Unconditional)
}
