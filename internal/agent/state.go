package agent

import (
	"os"
	"path"

	"jobwire.io/jobwire/internal/wire"
)

// writeState replaces a file in the added containers' shared folder, all at once.
func writeState(name string, data []byte) error {
	partial := path.Join(wire.StateDir, "."+name)
	if err := os.WriteFile(partial, data, 0o644); err != nil {
		return err
	}
	return os.Rename(partial, path.Join(wire.StateDir, name))
}

// readState returns nil for a file that has not been written.
func readState(name string) []byte {
	data, _ := os.ReadFile(path.Join(wire.StateDir, name))
	return data
}
