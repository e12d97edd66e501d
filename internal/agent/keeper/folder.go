package keeper

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"jobwire.io/jobwire/internal/glob"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// folder is /checkpoints. The program may put links there, so all goes through os.Root.
type folder struct {
	*os.Root
	ignore glob.Patterns
}

// stamp changes whenever a file does. A program can set the time Modified, and not the time Changed.
type stamp struct {
	Mode              uint32
	Inode             uint64
	Size              int64
	Modified, Changed int64
}

// clockTick is longer than the steps of the clock that stamps files.
const clockTick = 20 * time.Millisecond

var kinds = map[uint32]checkpoint.Kind{unix.S_IFREG: checkpoint.File, unix.S_IFDIR: checkpoint.Folder, unix.S_IFLNK: checkpoint.Link}

func stampOf(s *unix.Stat_t) stamp {
	return stamp{Mode: s.Mode, Inode: s.Ino, Size: s.Size, Modified: s.Mtim.Nano(), Changed: s.Ctim.Nano()}
}

// kind is empty for a pipe, a socket or a device, which are treated as ignored.
func (s stamp) kind() checkpoint.Kind { return kinds[s.Mode&unix.S_IFMT] }

func (s stamp) isFolder() bool { return s.Mode&unix.S_IFMT == unix.S_IFDIR }

// alike leaves out a folder's times, which ignored files move too.
func alike(a, b stamp) bool { return a == b || (a.isFolder() && a.Mode == b.Mode) }

var errTooMany = fmt.Errorf("it has more than %d files and folders; put them in an archive, or name some in jobwire.io/checkpoint-ignore", checkpoint.MaxEntries)

// scan returns all that is not ignored. With unlock, it first opens any folder that its owner has closed, and has no limit.
func (f folder) scan(unlock bool, expected int) (map[string]stamp, error) {
	found := make(map[string]stamp, expected)
	for ahead := []string{"."}; len(ahead) > 0; ahead = ahead[1:] {
		dir, err := f.OpenFile(ahead[0], os.O_RDONLY|unix.O_DIRECTORY, 0)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		names, err := dir.Readdirnames(0)
		for _, base := range names {
			var raw unix.Stat_t
			name := path.Join(ahead[0], base)
			if failure := unix.Fstatat(int(dir.Fd()), base, &raw, unix.AT_SYMLINK_NOFOLLOW); failure != nil && !errors.Is(failure, fs.ErrNotExist) {
				err = &fs.PathError{Op: "stat", Path: name, Err: failure}
			}
			s := stampOf(&raw)
			if s.kind() == "" || name == checkpoint.Staging || f.ignore.Match(name, s.isFolder()) {
				continue
			}
			if found[name] = s; s.isFolder() {
				ahead = append(ahead, name)
			}
			if unlock && s.isFolder() && s.Mode&0o700 != 0o700 {
				err = errors.Join(err, f.Chmod(name, 0o700))
			}
		}
		if dir.Close(); !unlock && len(found) > checkpoint.MaxEntries {
			err = errTooMany
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return found, nil
}

func (f folder) stamp(name string) (stamp, error) {
	dir, err := f.OpenFile(path.Dir(name), os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return stamp{}, err
	}
	defer dir.Close()
	var raw unix.Stat_t
	err = unix.Fstatat(int(dir.Fd()), path.Base(name), &raw, unix.AT_SYMLINK_NOFOLLOW)
	return stampOf(&raw), err
}

// open does not wait for a pipe that has taken a file's place.
func (f folder) open(name string) (*os.File, error) {
	return f.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
}

// isBeingWritten asks the kernel, which refuses a lease on a file that any process has open or mapped for writing.
// That works only for the file's owner, and on file systems that have leases. Elsewhere the answer is no.
func isBeingWritten(file *os.File) bool {
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // closing the file does the same
	}
	return errors.Is(err, unix.EAGAIN)
}

// erase removes paths, the deepest first. It leaves a folder that still holds something, such as an ignored file.
func (f folder) erase(names map[string]bool) (err error) {
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(names))) {
		if failure := f.Remove(name); !errors.Is(failure, fs.ErrNotExist) && !errors.Is(failure, unix.ENOTEMPTY) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

func shown(name string) string {
	return path.Join(protocol.CheckpointsDir, strings.ToValidUTF8(name, "?"))
}
