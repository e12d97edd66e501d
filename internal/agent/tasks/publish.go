package tasks

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/result"
)

const otherStores = "save to " + location.FileStores

// publish has the manager store a tree in a Secret.
func publish(ctx context.Context, output *protocol.Output, name string, tree *result.Tree) (receipt protocol.Receipt, err error) {
	files, err := secretData(tree)
	if from := output.To.Parameters().Get("from"); err == nil && from != "" {
		err = spreadFields(files, from)
	}
	if err != nil {
		return receipt, err
	}
	body := protocol.Encode(protocol.Publication{Container: name, Files: files})
	err = retry.Do(ctx, output.Timeout, func(attempt retry.Attempt) error {
		answer, err := container.Post(attempt, protocol.TokenDir, output.Manager, body)
		return cmp.Or(err, json.Unmarshal(answer, &receipt))
	})
	return receipt, err
}

// spreadFields replaces a file by the fields of its JSON object. A string is stored as its text, and any other value as JSON.
func spreadFields(files map[string][]byte, name string) error {
	content, isThere := files[name]
	if !isThere {
		return fmt.Errorf("%s has no %s, which the URL names with ?from=", protocol.OutputsDir, name)
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(bytes.TrimPrefix(content, []byte("\uFEFF")), &fields); err != nil || fields == nil {
		return fmt.Errorf("%s is not a JSON object: %w", name, cmp.Or(err, errors.New("it is null")))
	}
	delete(files, name)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if !location.IsSecretKey(key) {
			return fmt.Errorf("a Secret cannot hold the field %q of %s, only names of letters, digits, dots, dashes and underscores", key, name)
		}
		if _, isTaken := files[key]; isTaken {
			return fmt.Errorf("%q is both a file and a field of %s; rename one", key, name)
		}
		files[key] = fields[key]
		var text *string
		if json.Unmarshal(fields[key], &text) == nil && text != nil {
			files[key] = []byte(*text)
		}
	}
	return nil
}

// beyondSecrets lists the parts of a tree that are lost when it is stored in a Secret.
func beyondSecrets(tree *result.Tree) (names []string) {
	for _, f := range tree.Files {
		if f.Executable {
			names = append(names, f.Path+" (only its mode)")
		}
	}
	return append(names, emptyFolders(tree)...)
}

func secretData(tree *result.Tree) (map[string][]byte, error) {
	if size := tree.Size(); size > protocol.MaxSecretBytes {
		return nil, fmt.Errorf("a Secret cannot hold %d bytes, which is over 1 MiB; %s", size, otherStores)
	}
	if len(tree.Links) > 0 {
		return nil, fmt.Errorf("a Secret cannot hold the folder %s; %s", tree.Links[0].Path, otherStores)
	}
	files := map[string][]byte{}
	for _, f := range tree.Files {
		if strings.Contains(f.Path, "/") {
			return nil, fmt.Errorf("a Secret cannot hold the subfolder of %s; %s", f.Path, otherStores)
		}
		if !location.IsSecretKey(f.Path) {
			return nil, fmt.Errorf("a Secret cannot hold a file named %q, only names of letters, digits, dots, dashes and underscores; %s", f.Path, otherStores)
		}
		file, err := tree.Open(f.Path)
		if err != nil {
			return nil, err
		}
		files[f.Path], err = io.ReadAll(io.LimitReader(file, protocol.MaxSecretBytes+1))
		if err := errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
	}
	return files, nil
}
