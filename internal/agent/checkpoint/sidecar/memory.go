package sidecar

import (
	"log/slog"
	"os"
	"path/filepath"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/container"
)

// memoryFile is in the folder of the sidecar's state.
const memoryFile = "keeper"

func (k *keeper) loadMemory() (*commit.Memory, error) {
	file, err := os.Open(filepath.Join(k.State, memoryFile))
	if err != nil {
		return &commit.Memory{}, nil // there is none in the sidecar's first life
	}
	defer file.Close()
	return commit.DecodeMemory(file)
}

func (k *keeper) storeMemory(work commit.StoreMemory) {
	file := filepath.Join(k.State, memoryFile)
	if err := container.RewriteFile(file, work.Encode); err != nil {
		slog.Warn("cannot store the sidecar's state, so nothing would be saved after its restart", "error", err)
		_ = os.Remove(file) // there is nothing more to try
	}
}
