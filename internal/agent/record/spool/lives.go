package spool

import (
	"encoding/json"
	"errors"
	"os"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/record"
)

// maxLives is how many of a container's last lives are kept.
const maxLives = 64

func livesFile(container string) string { return container + ".lives" }

// Lives returns those of a container, oldest first. A file that cannot be read has none.
func (f Folder) Lives(container string) (lives []record.Life) {
	if data, err := f.read(livesFile(container)); err != nil || json.Unmarshal(data, &lives) != nil {
		return nil
	}
	return lives
}

// StoreLives replaces them all at once.
func (f Folder) StoreLives(container string, lives []record.Life) error {
	partial := "." + livesFile(container)
	file, err := f.create(partial)
	if err != nil {
		return err
	}
	_, err = file.WriteString(protocol.Encode(lives[max(len(lives)-maxLives, 0):]))
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(f.path(partial), f.path(livesFile(container)))
}
