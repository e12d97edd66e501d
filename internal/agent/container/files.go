package container

import (
	"os"
	"path"
)

// ReplaceFile gives a file new content all at once. It does not sync, since no file of a pod outlives its node.
func ReplaceFile(name string, data []byte) error {
	partial := path.Join(path.Dir(name), "."+path.Base(name))
	if err := os.WriteFile(partial, data, 0o644); err != nil {
		return err
	}
	return os.Rename(partial, name)
}
