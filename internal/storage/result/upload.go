package result

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"

	"jobwire.io/jobwire/internal/storage/store"
)

// smallFile is the size up to which a file is read once, into memory, for both its checksum and its upload.
const smallFile = 256 << 10

// upload sends one file under a name, and fills in its size and checksum.
func (s *saving) upload(ctx context.Context, f *File, name string, expected store.Version) error {
	file, err := s.tree.Open(f.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	before, err := file.Stat()
	if err != nil {
		return err
	}
	size, digest := before.Size(), sha256.New()
	if size <= smallFile {
		data := make([]byte, size)
		if _, err = io.ReadFull(io.TeeReader(file, digest), data); err == nil {
			err = s.putBytes(ctx, s.key(name), data, expected)
		}
	} else {
		// A store may read parts in any order, and twice, so the checksum makes a pass of its own.
		hashed := make(chan error, 1)
		go func() {
			_, err := io.CopyBuffer(digest, io.NewSectionReader(file, 0, size), make([]byte, smallFile))
			hashed <- err
		}()
		if err = s.put(ctx, s.key(name), file, size, expected); err == nil {
			err = <-hashed
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f.Path, err)
	}
	if after, err := file.Stat(); err != nil || after.Size() != size || !after.ModTime().Equal(before.ModTime()) {
		return fmt.Errorf("%s changed while it was being saved; list the container that writes it in jobwire.io/containers", f.Path)
	}
	f.Size, f.SHA256 = size, hex.EncodeToString(digest.Sum(nil))
	return nil
}
