package container

import (
	"errors"
	"io"
	"os"
	"path"
)

// ReplaceFile gives a file new content all at once. It does not sync, since no file of a pod outlives its node.
func ReplaceFile(name string, data []byte) error {
	return RewriteFile(name, func(to io.Writer) error {
		_, err := to.Write(data)
		return err
	})
}

// RewriteFile is ReplaceFile for content that is written bit by bit.
func RewriteFile(name string, write func(io.Writer) error) error {
	partial := path.Join(path.Dir(name), "."+path.Base(name))
	file, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return err
	}
	if err := errors.Join(write(file), file.Close()); err != nil {
		return err
	}
	return os.Rename(partial, name)
}
