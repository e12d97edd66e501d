package tasks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/result"
)

const otherStores = "save to " + location.FileStores

var secretKey = regexp.MustCompile(`^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]{0,251}$`)

// publish has the manager store a tree in a Secret.
func publish(ctx context.Context, output *protocol.Output, name string, tree *result.Tree) (receipt protocol.Receipt, err error) {
	files, err := secretData(tree)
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
		if !secretKey.MatchString(f.Path) {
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
