package transfer

import (
	"os"
	"path"

	"jobwire.io/jobwire/internal/protocol"
)

// writeState replaces a file in the added containers' shared folder, all at once.
func writeState(name string, data []byte) error {
	partial := path.Join(protocol.StateDir, "."+name)
	if err := os.WriteFile(partial, data, 0o644); err != nil {
		return err
	}
	return os.Rename(partial, path.Join(protocol.StateDir, name))
}

// readState returns nil for a file that has not been written.
func readState(name string) []byte {
	data, _ := os.ReadFile(path.Join(protocol.StateDir, name))
	return data
}
