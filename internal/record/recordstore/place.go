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
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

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
	data = withoutControls(data)
	var format struct {
		Version int `json:"v"`
	}
	if json.Unmarshal(data, &format) == nil && format.Version != record.Version {
		return value, "", unreadableError{fmt.Errorf("%s has format %d and this release reads %d", name, format.Version, record.Version)}
	}
	err = json.Unmarshal(data, &value)
	if checked, has := any(value).(interface{ Check() error }); has && err == nil {
		err = checked.Check()
	}
	if err != nil {
		return value, "", unreadableError{fmt.Errorf("%s is damaged: %w", name, err)}
	}
	return value, version, nil
}

type unreadableError struct{ error }

// IsUnreadable reports whether an error is about a document, and not about the store.
func IsUnreadable(err error) bool {
	_, is := errors.AsType[unreadableError](err)
	return is
}

// escapeOrControl matches each escape of JSON, so that it never starts at the second of two backslashes.
var escapeOrControl = regexp.MustCompile(`\\u[[:xdigit:]]{4}|\\.|[\x{7f}-\x{9f}]`)

// withoutControls keeps a document, which a program could have written, from steering a terminal. Tabs and line ends stay.
func withoutControls(document []byte) []byte {
	return escapeOrControl.ReplaceAllFunc(document, func(found []byte) []byte {
		var text string
		if json.Unmarshal(slices.Concat([]byte(`"`), found, []byte(`"`)), &text) == nil && text != "\n" && text != "\t" && strings.ContainsFunc(text, unicode.IsControl) {
			return []byte(" ")
		}
		return found
	})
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
