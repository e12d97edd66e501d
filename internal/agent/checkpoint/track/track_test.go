package track_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/dir"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/test/expect"
)

// The file "known" has been written and listed before each case, and is older than the rest.
func TestHowAFileIsWrittenSaysWhatItIs(t *testing.T) {
	for name, c := range map[string]struct {
		file          string
		flag          int
		content       string
		open          bool
		wantedListing string
	}{
		"written anew":                      {"known", os.O_TRUNC, "new", false, "write"},
		"being written anew":                {"known", os.O_TRUNC, "new", true, "open write"},
		"appended to":                       {"known", os.O_APPEND, "more", false, "stream"},
		"changed in place":                  {"known", 0, "new", true, "stream"},
		"open under a new name":             {"new", os.O_CREATE, "\x00", true, "stream"},
		"open and cut short":                {"new.pt", os.O_CREATE, "PK\x03\x04", true, "open write"},
		"found open in an unwatched folder": {"a/b/new.pt", os.O_CREATE, "PK\x03\x04", true, "open write"},
		"found closed there":                {"a/b/new", os.O_CREATE, "new", false, "write"},
	} {
		t.Run(name, func(t *testing.T) {
			folder := t.TempDir()
			kernel := expect.Must(dir.OpenKernel(t.Context(), dir.Options{Path: folder, Copies: t.TempDir()}))
			tracker := track.New(kernel, track.Settings{Rest: time.Nanosecond}, nil)
			expect.Error(t, os.WriteFile(folder+"/known", []byte("the old content"), 0o644), "")
			tracker.CatchUp(false)
			tracker.List()

			expect.Error(t, os.MkdirAll(filepath.Dir(folder+"/"+c.file), 0o755), "")
			file := expect.Must(os.OpenFile(folder+"/"+c.file, os.O_WRONLY|c.flag, 0o644))
			defer file.Close()
			_, err := file.WriteString(c.content)
			if !c.open {
				err = errors.Join(err, file.Close())
			}
			expect.Error(t, err, "")
			tracker.CatchUp(false)

			kinds := map[string]string{}
			for _, change := range tracker.List().Changes {
				kinds[change.Path] = kindOf(change)
			}
			expect.Equal(t, kinds[c.file], c.wantedListing)
			activity, _, _ := tracker.Activity()
			expect.Equal(t, activity.Open != "", c.wantedListing == "open write")
		})
	}
}

func TestAFileThatAnIdleWriterHasOpenedComesToRest(t *testing.T) {
	folder := t.TempDir()
	kernel := expect.Must(dir.OpenKernel(t.Context(), dir.Options{Path: folder, Copies: t.TempDir()}))
	tracker := track.New(kernel, track.Settings{Rest: time.Nanosecond}, nil)
	expect.Error(t, os.WriteFile(folder+"/data.h5", []byte("\x00data"), 0o644), "")
	tracker.CatchUp(false)
	file := expect.Must(os.OpenFile(folder+"/data.h5", os.O_RDWR, 0))
	defer file.Close()

	for range 3 {
		tracker.List()
		tracker.CatchUp(false)
	}
	activity, _, _ := tracker.Activity()
	expect.Equal(t, tracker.IsListed(), true)
	expect.Equal(t, activity.Open, "")
}

func kindOf(c track.Change) string {
	switch {
	case c.Write == nil:
		return "stream"
	case c.Write.Open:
		return "open write"
	}
	return "write"
}
