package journal

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/test/expect"
)

func second(n int) time.Time { return time.Unix(1e9+int64(n), 0) }

// written is a file that was closed in some second, which is also its handle.
func written(name string, at int) track.Change {
	stamp := track.Stamp{Mode: track.TypeFile, Size: 1, Modified: second(at).UnixNano()}
	return track.Change{Path: name, At: second(at), Stamp: stamp, Handle: track.Handle(at), Write: &track.Write{IsNew: true, Ended: second(at).UnixNano()}}
}

func listing(changes ...track.Change) track.Listing { return track.Listing{Changes: changes} }

func pathsOf(s *Snapshot) string { return strings.Join(slices.Sorted(maps.Keys(s.Files)), " ") }

func TestAnotherMembersMoveTakesAlongWhatWasClosedBeforeIt(t *testing.T) {
	for want, move := range map[string]track.Move{
		"last last/a tmp tmp/b": {Path: "tmp", To: "last", At: second(2)},
		"last last/a last/b":    {Path: "tmp", To: "last", At: second(4)},
		"tmp tmp/b":             {Path: "tmp", At: second(2)},
		"":                      {Path: "tmp", At: second(4)},
	} {
		j := New(1, Files{}, true)
		j.Take(listing(written("tmp/a", 1), written("tmp/b", 3)), []track.Move{move}, 0)
		expect.Equal(t, pathsOf(j.Snapshot()), want)
		// A new committer may send it again.
		j.Take(listing(), []track.Move{move}, 0)
		expect.Equal(t, pathsOf(j.Snapshot()), want)
	}
}

func TestSettingAsideReturnsToTheAcceptedFilesWhoseBytesStayHeld(t *testing.T) {
	j := New(0, Files{}, true)
	j.Take(listing(written("model", 1), written("old", 2)), nil, 0)
	j.Accept(j.Snapshot(), 1, false)
	j.Take(listing(written("model", 3), track.Change{Path: "old", At: second(4)}, written("new/part", 5)), nil, 0)
	expect.Equal(t, j.Free(nil), nil)

	s := j.Snapshot()
	j.SetAside(s, detect.SetAside{All: true})
	expect.Equal(t, pathsOf(s), "model old")
	expect.Equal(t, s.Handles(), []track.Handle{1, 2})

	j.Accept(j.Snapshot(), 2, false)
	expect.Equal(t, j.Free(nil), []track.Handle{1, 2})
}
