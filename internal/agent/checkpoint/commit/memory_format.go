package commit

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"

	"jobwire.io/jobwire/internal/storage/store"
)

// A memory is stored as lines of JSON: a memoryHeader, and then each HeldFile. Volumes keep it from one release to the next.
const memoryFormat = 1

type memoryHeader struct {
	Version int `json:"v"`
	// Files tells a memory that is cut short from a whole one.
	Files int `json:"files"`
	Memory
}

// Encode writes the memory a file at a time, since all at once may not fit.
func (s StoreMemory) Encode(to io.Writer) error {
	buffered := bufio.NewWriter(to)
	lines := json.NewEncoder(buffered)
	err := lines.Encode(memoryHeader{memoryFormat, len(s.files), s.state})
	for i := 0; i < len(s.files) && err == nil; i++ {
		held := s.files[i].held()
		held.Entry.Path = store.EscapeName(held.Entry.Path)
		held.Entry.Target = store.EscapeName(held.Entry.Target)
		err = lines.Encode(&held)
	}
	if err != nil {
		return err
	}
	return buffered.Flush()
}

// DecodeMemory reads what Encode has written.
func DecodeMemory(from io.Reader) (*Memory, error) {
	lines := json.NewDecoder(from)
	var header memoryHeader
	if err := lines.Decode(&header); err != nil {
		return nil, err
	}
	if header.Version != memoryFormat {
		return nil, fmt.Errorf("it has format %d and this release reads %d", header.Version, memoryFormat)
	}
	for range header.Files {
		var held HeldFile
		if err := lines.Decode(&held); err != nil {
			return nil, err
		}
		held.Entry.Path = store.UnescapeName(held.Entry.Path)
		held.Entry.Target = store.UnescapeName(held.Entry.Target)
		if !held.Entry.HasCleanPath() {
			return nil, fmt.Errorf("it has the impossible path %q", held.Entry.Path)
		}
		header.Held = append(header.Held, held)
	}
	return &header.Memory, nil
}
