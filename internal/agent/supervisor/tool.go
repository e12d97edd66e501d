package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/protocol"
)

func copyTool(_ context.Context, task protocol.Task) container.Exit {
	if err := copyFolder(task.Tool, protocol.ToolDir); err != nil {
		return container.Fail(protocol.ExitNotSaved, fmt.Errorf("copying %s out of the tool's image: %w", task.Tool, err))
	}
	return container.Exit{}
}

// copyFolder copies what is in a folder, with modes, times and links. It may be run again after an interruption.
func copyFolder(from, to string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := copyEntry(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

func copyEntry(from, to string) error {
	info, err := os.Lstat(from)
	if err != nil {
		return err
	}
	mode := info.Mode() & (fs.ModePerm | fs.ModeSticky)
	if !info.IsDir() {
		if err := os.Remove(to); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	switch info.Mode().Type() {
	case fs.ModeSymlink:
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return os.Symlink(target, to)
	case fs.ModeDir:
		// A read-only folder gets its mode only once it is full.
		err = errors.Join(os.MkdirAll(to, 0o700), os.Chmod(to, 0o700))
		if err == nil {
			err = errors.Join(copyFolder(from, to), os.Chmod(to, mode))
		}
	case 0:
		err = CopyFile(from, to, mode)
	default:
		return nil // a device or a socket means nothing in another container
	}
	if err != nil {
		return err
	}
	return os.Chtimes(to, info.ModTime(), info.ModTime())
}

// CopyFile replaces a file with a copy of another.
func CopyFile(from, to string, mode fs.FileMode) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Chmod(mode), target.Close())
}
