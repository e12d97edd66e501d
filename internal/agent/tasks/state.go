package tasks

import (
	"os"
	"path"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/protocol"
)

// writeState replaces a file in the added containers' shared folder, all at once.
func writeState(name string, data []byte) error {
	return container.ReplaceFile(path.Join(protocol.StateDir, name), data)
}

// readState returns nil for a file that has not been written.
func readState(name string) []byte {
	data, _ := os.ReadFile(path.Join(protocol.StateDir, name))
	return data
}
