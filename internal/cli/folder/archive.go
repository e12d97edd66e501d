package folder

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/klauspost/compress/gzip"
)

// epoch is the oldest file's time. Each later time is a second more, so the files keep their order, and the checksum does not follow the clock.
var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// Checksum returns that of the folder's archive before it is compressed.
func (f *Folder) Checksum() (string, error) { return f.writeTar(io.Discard) }

// Compress writes the folder as a tar.gz archive, and returns its Checksum.
func (f *Folder) Compress(to io.Writer) (checksum string, err error) {
	compressor := gzip.NewWriter(to)
	checksum, err = f.writeTar(compressor)
	if err != nil {
		return "", err
	}
	return checksum, compressor.Close()
}

// ErrBeyondLimit is for an archive that is larger than CompressWithin allows.
var ErrBeyondLimit = errors.New("the archive is too large")

// CompressWithin is Compress into memory. It stops as soon as the archive passes a limit.
func (f *Folder) CompressWithin(limit int) (archive []byte, checksum string, err error) {
	buffer := &boundedBuffer{limit: limit}
	checksum, err = f.Compress(buffer)
	return buffer.data.Bytes(), checksum, err
}

type boundedBuffer struct {
	data  bytes.Buffer
	limit int
}

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if b.data.Len()+len(data) > b.limit {
		return 0, ErrBeyondLimit
	}
	return b.data.Write(data)
}

func (f *Folder) writeTar(to io.Writer) (checksum string, _ error) {
	hash := sha256.New()
	archive := tar.NewWriter(io.MultiWriter(hash, to))
	var times []time.Time
	for _, e := range f.Entries {
		times = append(times, e.Modified)
	}
	slices.SortFunc(times, time.Time.Compare)
	times = slices.CompactFunc(times, time.Time.Equal)
	for _, e := range f.Entries {
		place, _ := slices.BinarySearchFunc(times, e.Modified, time.Time.Compare)
		if err := f.writeEntry(archive, e, epoch.Add(time.Duration(place)*time.Second)); err != nil {
			return "", err
		}
	}
	err := archive.Close()
	return hex.EncodeToString(hash.Sum(nil)), err
}

var typeFlags = map[fs.FileMode]byte{0: tar.TypeReg, fs.ModeDir: tar.TypeDir, fs.ModeSymlink: tar.TypeSymlink}

func (f *Folder) writeEntry(archive *tar.Writer, e Entry, modified time.Time) error {
	err := archive.WriteHeader(&tar.Header{Typeflag: typeFlags[e.Mode.Type()], Name: e.Name, Linkname: e.Target, Size: e.Size, Mode: int64(e.Mode.Perm()), ModTime: modified})
	if err != nil || !e.Mode.IsRegular() {
		return err
	}
	file, err := os.Open(filepath.Join(f.Path, e.Name))
	if err != nil {
		return fmt.Errorf("%w; make it readable, or name it in .gitignore", err)
	}
	defer file.Close()
	copied, err := io.Copy(archive, file)
	if errors.Is(err, tar.ErrWriteTooLong) || (err == nil && copied != e.Size) {
		return fmt.Errorf("%q changed while it was read; try again, or name it in .gitignore", e.Name)
	}
	return err
}
