package dir

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/test/expect"
)

func TestListedBytesOutlastWhateverAProgramDoes(t *testing.T) {
	const size = 4 * smallFile
	for name, spoil := range map[string]func(file string) error{
		"overwritten": func(file string) error { return os.WriteFile(file, []byte("b"), 0o644) },
		"removed":     os.Remove,
		"replaced": func(file string) error {
			return errors.Join(os.WriteFile(file+".tmp", []byte("b"), 0o644), os.Rename(file+".tmp", file))
		},
	} {
		t.Run(name, func(t *testing.T) {
			folder := t.TempDir()
			d := expect.Must(Open(t.Context(), Options{Path: folder, Copies: t.TempDir()}))
			expect.Error(t, os.WriteFile(folder+"/model", []byte(strings.Repeat("a", size)), 0o644), "")
			var handle track.Handle
			d.List(commit.Look{}, func(r commit.Result) { handle = r.Listing.Changes[0].Handle })
			d.Secure([]track.Handle{handle})

			expect.Error(t, spoil(folder+"/model"), "")
			content := make([]byte, size)
			expect.Error(t, d.Read(commit.Source{Entry: checkpoint.Entry{Path: "model"}, Handle: handle}, content, 0), "")
			expect.Equal(t, strings.Count(string(content), "a"), size)
		})
	}
}

func TestAFolderIsScannedIfInotifyReportsNothing(t *testing.T) {
	folder := t.TempDir()
	d := expect.Must(Open(t.Context(), Options{Path: folder, Copies: t.TempDir()}))
	// An instance with no watch is as silent as gVisor's. The first scan would add one.
	d.Sync(commit.Look{Rescan: true}, func(commit.Result) {})
	d.mutex.Lock()
	d.disk.events.fd = expect.Must(unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK))
	defer unix.Close(d.disk.events.fd)
	d.mutex.Unlock()
	expect.Error(t, os.WriteFile(folder+"/first", []byte("1"), 0o644), "")
	d.Sync(commit.Look{Rescan: true}, func(r commit.Result) { expect.Equal(t, r.Folder.Polling, true) })

	expect.Error(t, os.WriteFile(folder+"/second", []byte("2"), 0o644), "")
	d.List(commit.Look{}, func(r commit.Result) { expect.Equal(t, len(r.Listing.Changes), 2) })
}

func TestALookAfterTheEndReadsNoOtherFile(t *testing.T) {
	e := watch(t.TempDir(), nil)
	number := e.fd
	other := expect.Must(os.Open("dir_test.go"))
	defer other.Close()
	e.close()
	reused := expect.Must(unix.FcntlInt(other.Fd(), unix.F_DUPFD_CLOEXEC, number))
	defer unix.Close(reused)
	expect.Equal(t, reused, number)

	expect.Equal(t, len(e.readRaw()), 0)
	expect.Equal(t, expect.Must(other.Seek(0, io.SeekCurrent)), 0)
}

func TestTheRoomOnADisk(t *testing.T) {
	for free, want := range map[int64]int64{1000: 850, 160: 10, 130: 130, 0: 1} {
		expect.Equal(t, leftBeforeEviction(free, 1000), want)
	}
}
