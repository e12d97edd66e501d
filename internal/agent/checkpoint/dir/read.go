package dir

import (
	"errors"
	"io"
	"io/fs"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
)

// Size implements operations.Disk.
func (d *Directory) Size(s commit.Source) int64 { return d.disk.holder.sizeOf(s.Handle, s.Entry.Size) }

// Read implements operations.Disk.
func (d *Directory) Read(s commit.Source, buffer []byte, offset int64) error {
	if s.Handle != 0 {
		return d.disk.holder.read(s.Handle, s.Entry.Path, buffer, offset)
	}
	if s.Path == "" {
		return overwritten(s.Entry.Path)
	}
	file, _, err := d.disk.open(s.Path)
	if errors.Is(err, fs.ErrPermission) {
		return err
	}
	if err != nil {
		return overwritten(s.Entry.Path)
	}
	defer file.Close()
	if _, err = file.ReadAt(buffer, offset); errors.Is(err, io.EOF) || !hasStamp(file, s.Stamp) {
		return overwritten(s.Entry.Path)
	}
	return err
}
