package dir

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
)

// Size implements operations.Disk.
func (d *Directory) Size(s commit.Source) int64 { return d.holder.sizeOf(s.Handle, s.Entry.Size) }

// Read implements operations.Disk.
func (d *Directory) Read(s commit.Source, buffer []byte, offset int64) error {
	if s.Handle != 0 {
		return d.holder.read(s.Handle, s.Entry.Path, buffer, offset)
	}
	if s.Path == "" {
		return overwritten(s.Entry.Path)
	}
	file, err := d.open(s.Path)
	if errors.Is(err, fs.ErrPermission) {
		return err
	}
	if err != nil {
		return overwritten(s.Entry.Path)
	}
	defer file.Close()
	return readUnchanged(file, s.Entry.Path, buffer, offset, &s.Stamp)
}

const (
	// captureTries is how often a group of open files is copied in the hope that it holds still.
	captureTries = 4
	// captureTimeout bounds one copy. No program waits for it.
	captureTimeout = 10 * time.Second
	// clockTick is longer than the steps of the clock with which the kernel stamps files.
	clockTick = 12 * time.Millisecond
)

// Capture implements operations.Disk.
func (d *Directory) Capture(groups [][]string, done func(commit.Result)) {
	captured := make([][]journal.Observation, len(groups))
	for i, group := range groups {
		for try := 0; try < captureTries && captured[i] == nil; try++ {
			captured[i] = d.captureGroup(group[0])
		}
	}
	done(commit.Result{Captured: captured})
}

// captureGroup copies a file that stays open, with its journals. It returns nil if any of them changed meanwhile.
func (d *Directory) captureGroup(name string) (group []journal.Observation) {
	names := []string{detect.DatabaseOf(name)}
	for _, suffix := range detect.DatabaseSuffixes {
		// SQLite rebuilds its shared memory, which it changes with every read.
		if suffix != "-shm" {
			names = append(names, names[0]+suffix)
		}
	}
	before := make([]journal.Stamp, len(names))
	for i, name := range names {
		before[i], _ = d.stat(name) // one that is absent must stay so
		// A write in the same tick as the last one would leave the stamp as it is.
		time.Sleep(min(time.Until(time.Unix(0, before[i].Changed).Add(clockTick)), clockTick))
	}
	heldStill := true
	for i, name := range names {
		if before[i] == (journal.Stamp{}) {
			continue
		}
		o, err := d.captureFile(name)
		if err == nil {
			group = append(group, o)
		}
		if o.Role == snapshotmsg.Log && len(group) == 1 {
			return group
		}
		heldStill = heldStill && err == nil
	}
	for i, name := range names {
		now, _ := d.stat(name)
		heldStill = heldStill && now == before[i]
	}
	if heldStill {
		return group
	}
	for _, o := range group {
		d.holder.free([]journal.Handle{o.Handle})
	}
	return nil
}

// captureFile holds text as a log, which needs no copy, and copies anything else.
func (d *Directory) captureFile(name string) (o journal.Observation, err error) {
	var file, copied *os.File
	file, o.Stamp, err = d.openWithStamp(name)
	if err != nil {
		return o, err
	}
	head := headOf(file, o.Stamp.Size)
	o.Event = snapshotmsg.Event{At: time.Now(), Kind: snapshotmsg.Closed, Path: name, Size: o.Stamp.Size, Role: snapshotmsg.Database}
	if new(detect.History).Role(name, head) != snapshotmsg.Database && detect.IsText(head) {
		o.Role = snapshotmsg.Log
		o.Handle = d.holder.holdLog(name, file, o.Stamp, fingerprintOf(file, o.Size))
		return o, nil
	}
	defer file.Close()
	copied, err = d.holder.copyFile(file, o.Size, time.Now().Add(captureTimeout))
	if err == nil {
		o.Handle = d.holder.holdCopy(name, copied, o.Size)
	}
	return o, err
}
