package dir

import (
	"errors"
	"hash/crc64"
	"io/fs"
	"os"
	"path"
	"syscall"

	"golang.org/x/sys/unix"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
)

func stampOf(info fs.FileInfo) journal.Stamp {
	s := info.Sys().(*syscall.Stat_t)
	return journal.Stamp{Mode: s.Mode, Inode: s.Ino, Size: s.Size, Modified: s.Mtim.Nano(), Changed: s.Ctim.Nano()}
}

func stampOfOpen(file *os.File) (journal.Stamp, error) {
	info, err := file.Stat()
	if err != nil {
		return journal.Stamp{}, err
	}
	return stampOf(info), nil
}

func (d *Directory) stat(name string) (journal.Stamp, error) {
	info, err := d.root.Lstat(name)
	if err != nil {
		return journal.Stamp{}, err
	}
	return stampOf(info), nil
}

// open does not wait for a pipe that has taken a file's place.
func (d *Directory) open(name string) (*os.File, error) {
	return d.root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
}

func (d *Directory) openWithStamp(name string) (*os.File, journal.Stamp, error) {
	file, err := d.open(name)
	if err != nil {
		return nil, journal.Stamp{}, err
	}
	stamp, err := stampOfOpen(file)
	if err != nil {
		file.Close()
		return nil, stamp, err
	}
	return file, stamp, nil
}

func closeIfOpen(file *os.File) {
	if file != nil {
		file.Close()
	}
}

func isAbsent(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) }

// list returns a folder's stamp, and those of the files, folders and links in it that are not ignored, by their own names.
func (d *Directory) list(folder string) (own journal.Stamp, children map[string]journal.Stamp, err error) {
	dir, err := d.root.OpenFile(folder, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return own, nil, err
	}
	defer dir.Close()
	own, err = stampOfOpen(dir)
	if err != nil {
		return own, nil, err
	}
	names, err := dir.Readdirnames(0)
	children = make(map[string]journal.Stamp, len(names))
	for _, name := range names {
		var s unix.Stat_t
		if failure := unix.Fstatat(int(dir.Fd()), name, &s, unix.AT_SYMLINK_NOFOLLOW); failure != nil && !isAbsent(failure) {
			err = &fs.PathError{Op: "stat", Path: path.Join(folder, name), Err: failure}
		}
		stamp := journal.Stamp{Mode: s.Mode, Inode: s.Ino, Size: s.Size, Modified: s.Mtim.Nano(), Changed: s.Ctim.Nano()}
		if stamp.Kind() != "" && !d.isIgnored(path.Join(folder, name), stamp.IsFolder()) {
			children[name] = stamp
		}
	}
	return own, children, err
}

// fingerprint is a checksum of both ends of a file's content. It tells a file that has been appended to from one that has been rewritten.
type fingerprint uint64

var fingerprintTable = crc64.MakeTable(crc64.ECMA)

// fingerprintOf returns that of a file's first size bytes.
func fingerprintOf(file *os.File, size int64) fingerprint {
	sum := crc64.Checksum(headOf(file, size), fingerprintTable)
	if size > detect.HeadSize {
		sum = crc64.Update(sum, fingerprintTable, readAt(file, size-detect.HeadSize, detect.HeadSize))
	}
	return fingerprint(sum)
}

func headOf(file *os.File, size int64) []byte { return readAt(file, 0, min(size, detect.HeadSize)) }

// readAt returns less if the file is shorter.
func readAt(file *os.File, offset, length int64) []byte {
	data := make([]byte, length)
	n, _ := file.ReadAt(data, offset)
	return data[:n]
}

// takeLease asks the kernel to hold back any process that opens the file for writing, until the lease is given up or the file closed.
// The kernel refuses if one has it open or mapped for writing already. Only the file's owner gets a lease, and not on every file system.
func takeLease(file *os.File) (leased, hasWriter bool) {
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	return err == nil, errors.Is(err, unix.EAGAIN)
}

// isLeaseWanted reports whether a writer waits for a lease to be given up.
func isLeaseWanted(file *os.File) bool {
	state, err := unix.FcntlInt(file.Fd(), unix.F_GETLEASE, 0)
	return err == nil && state != unix.F_RDLCK
}
