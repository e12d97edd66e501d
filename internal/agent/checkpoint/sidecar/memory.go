package sidecar

import (
	"bufio"
	"encoding/gob"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/container"
)

// memoryFile is in the folder of the sidecar's state. It has one or more values of commit.Memory, which differ only in their files.
const memoryFile = "keeper"

func (s *sidecar) loadMemory() (*commit.Memory, error) {
	memory := &commit.Memory{}
	file, err := os.Open(filepath.Join(s.State, memoryFile))
	if err != nil {
		return memory, nil // there is none in the sidecar's first life
	}
	defer file.Close()
	// Gob adds to a map that it decodes into.
	for decoder := gob.NewDecoder(file); ; {
		if err := decoder.Decode(memory); errors.Is(err, io.EOF) {
			return memory, nil
		} else if err != nil {
			return nil, err
		}
	}
}

func (s *sidecar) storeMemory(work commit.StoreMemory) {
	// Gob holds a whole value in memory twice.
	const filesAtOnce = 1000
	file := filepath.Join(s.State, memoryFile)
	if err := container.RewriteFile(file, func(to io.Writer) error {
		buffered := bufio.NewWriter(to)
		encoder := gob.NewEncoder(buffered)
		for part := range work.InParts(filesAtOnce) {
			if err := encoder.Encode(part); err != nil {
				return err
			}
		}
		return buffered.Flush()
	}); err != nil {
		slog.Warn("cannot store the sidecar's state, so nothing would be saved after its restart", "error", err)
		_ = os.Remove(file) // there is nothing more to try
	}
}
