package download

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"jobwire.io/jobwire/internal/protocol"
)

// File is an object, and what becomes of it in a folder.
type File struct {
	Object
	Path string
	// Mode is subject to the umask, unless it is Exact.
	Mode  fs.FileMode
	Exact bool
	// Sum is the checksum that it should have, if any. It is a SHA-256 unless Digest is set.
	Sum string
}

// ChecksumError says that a file has arrived whole, and is not the one expected.
type ChecksumError struct{ Path, Got, Want string }

func (e ChecksumError) Error() string {
	return fmt.Sprintf("%s has the checksum %s, and should have %s", e.Path, e.Got, e.Want)
}

// Save writes the file, which gets its name only once its checksum has matched.
func (f File) Save(ctx context.Context, to *os.Root) error {
	if !filepath.IsLocal(f.Path) {
		return fmt.Errorf("%q leads out of its folder", f.Path)
	}
	if err := to.MkdirAll(path.Dir(f.Path), 0o755); err != nil {
		return err
	}
	partial := path.Join(path.Dir(f.Path), protocol.ReservedPrefix+"partial-"+rand.Text())
	file, err := to.OpenFile(partial, os.O_RDWR|os.O_CREATE|os.O_EXCL, f.Mode.Perm())
	if err != nil {
		return err
	}
	if f.Sum != "" && f.Digest == nil {
		f.Digest = func(int64) hash.Hash { return sha256.New() }
	}
	copied, err := f.Copy(ctx, file)
	switch {
	case err != nil:
		err = fmt.Errorf("%s: %w", f.Path, err)
	case copied.Sum != f.Sum:
		err = ChecksumError{f.Path, copied.Sum, f.Sum}
	case f.Exact:
		err = file.Chmod(f.Mode)
	}
	if info, _ := file.Stat(); err == nil && (info == nil || info.Size() != copied.Size) {
		err = file.Truncate(copied.Size)
	}
	err = errors.Join(err, file.Close())
	if err != nil {
		return errors.Join(err, to.Remove(partial))
	}
	return to.Rename(partial, f.Path)
}

// CheckRoom fails, with syscall.ENOSPC, if a folder's disk cannot take some bytes. A disk that does not say is taken to have room.
func CheckRoom(folder *os.Root, bytes int64) error {
	if free, known := freeBytes(folder.Name()); known && free < bytes {
		return fmt.Errorf("%w: this needs %s, and the disk has %s free; use a larger one", syscall.ENOSPC, protocol.Bytes(bytes), protocol.Bytes(free))
	}
	return nil
}
