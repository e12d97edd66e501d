package dir

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/agent/workdir"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// disk is the real kernel's view of the directory.
type disk struct {
	root      *os.Root
	isIgnored func(name string, folder bool) bool
	// workdir is nil for a checkpoint's own folder.
	workdir *workdir.Folder
	events  *events
	holder  *holder
	// hasLeases says that the kernel knows of every writer.
	hasLeases  bool
	progressed func()
}

var _ track.Kernel = (*disk)(nil)

func stampOf(info fs.FileInfo) track.Stamp {
	s := info.Sys().(*syscall.Stat_t)
	return track.Stamp{Mode: s.Mode, User: s.Uid, Group: s.Gid, Inode: s.Ino, Size: s.Size, Modified: s.Mtim.Nano(), Changed: s.Ctim.Nano()}
}

func stampOfOpen(file *os.File) (track.Stamp, error) {
	info, err := file.Stat()
	if err != nil {
		return track.Stamp{}, err
	}
	return stampOf(info), nil
}

// absentAs gives a path that leads through a file the error of one that does not exist.
func absentAs(err error) error {
	if errors.Is(err, unix.ENOTDIR) {
		return fs.ErrNotExist
	}
	return err
}

func isAbsent(err error) bool { return errors.Is(absentAs(err), fs.ErrNotExist) }

func (*disk) Now() time.Time { return time.Now() }

func (d *disk) Events() ([]track.Event, bool) { return d.events.read() }

func (d *disk) Stat(name string) (track.Stamp, error) {
	if d.workdir.IsCrowded(name) {
		return track.Stamp{}, fs.ErrNotExist
	}
	info, err := d.root.Lstat(name)
	if err != nil {
		return track.Stamp{}, absentAs(err)
	}
	return stampOf(info), nil
}

func (d *disk) Readlink(name string) (string, error) {
	target, err := d.root.Readlink(name)
	if errors.Is(err, unix.EINVAL) {
		err = track.ErrChanged
	}
	return target, absentAs(err)
}

func (d *disk) List(folder string, visit func(string, track.Stamp)) error {
	d.events.watchFolder(folder)
	dir, err := d.root.OpenFile(folder, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return absentAs(err)
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	for _, name := range names {
		var s unix.Stat_t
		if failure := unix.Fstatat(int(dir.Fd()), name, &s, unix.AT_SYMLINK_NOFOLLOW); failure != nil && !isAbsent(failure) {
			err = &fs.PathError{Op: "stat", Path: path.Join(folder, name), Err: failure}
		}
		stamp := track.Stamp{Mode: s.Mode, User: s.Uid, Group: s.Gid, Inode: s.Ino, Size: s.Size, Modified: s.Mtim.Nano(), Changed: s.Ctim.Nano()}
		if child := path.Join(folder, name); stamp.Kind() != "" && !d.isIgnored(child, stamp.IsFolder()) {
			visit(child, stamp)
		}
	}
	return err
}

// open opens a regular file, and does not wait for a pipe that has taken its place.
func (d *disk) open(name string) (*os.File, track.Stamp, error) {
	file, err := d.root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, track.Stamp{}, absentAs(err)
	}
	stamp, err := stampOfOpen(file)
	if err == nil && stamp.Kind() != checkpoint.File {
		err = fs.ErrNotExist
	}
	if err != nil {
		file.Close()
		return nil, stamp, err
	}
	return file, stamp, nil
}

// Probe keeps its lease until the look has ended, so that a file which seems closed stays as it is meanwhile.
func (d *disk) Probe(name string, look func(track.Probe)) error {
	file, stamp, err := d.open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	d.events.ignoreReadsOf(stamp.Inode)
	d.progressed()
	writers := d.takeLease(file, stamp.User)
	if stamp, err = stampOfOpen(file); err == nil {
		look(track.Probe{Stamp: stamp, Content: file, Writers: writers})
	}
	return err
}

func (d *disk) Hold(name string, stamp track.Stamp, how track.Holding) (track.Handle, error) {
	file, now, err := d.open(name)
	if err != nil {
		return 0, err
	}
	d.events.ignoreReadsOf(now.Inode)
	switch {
	case how == track.AsGrown && now.Inode == stamp.Inode && now.Size >= stamp.Size:
		return d.holder.holdGrowing(name, file, stamp), nil
	case how == track.ByCopy && now.SameBytes(stamp):
		defer file.Close()
		// After this, a write through a mapping moves the file's time again. One in the same tick as the last would not.
		_ = unix.Fdatasync(int(file.Fd())) // not every file system can
		time.Sleep(min(time.Until(time.Unix(0, now.Changed).Add(detect.ClockTick)), detect.ClockTick))
		return d.holder.holdCopy(name, file, stamp)
	case how == track.Closely:
		writers := d.takeLease(file, now.User)
		if now, err = stampOfOpen(file); err == nil && writers != track.SomeWriters && now.SameBytes(stamp) {
			return d.holder.hold(name, file, stamp, writers == track.NoWriters), nil
		}
	}
	file.Close()
	return 0, track.ErrChanged
}

func (d *disk) Free(handles []track.Handle) { d.holder.free(handles) }
