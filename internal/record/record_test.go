package record

import (
	"testing"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
)

var then = time.Unix(1e9, 0).UTC()

func TestNamesAreReadBackEvenOfAMemberWithDots(t *testing.T) {
	part := Part{Pod: Pod{Rank: 3, Member: "b.with.dots", Ungated: 17}, Attempt: 2, Container: "main", Opened: 19, Number: 5}
	expect.Equal(t, part.File(), "logs/000002/3.b.with.dots.main.17.19.000000005.log")
	read, isPart := ParsePart(part.File())
	pod, isPod := ParsePod(part.Pod.File())
	expect.Equal(t, read, part)
	expect.Equal(t, pod, part.Pod)
	_, strayIsPart := ParsePart("logs/000002/notes.log")
	expect.Equal(t, []bool{isPart, isPod, strayIsPart}, []bool{true, true, false})
}

func TestALineWithNoTimeHasThatOfTheOneBefore(t *testing.T) {
	text := string(AppendLines(nil, then, []byte("a\nb"))) + "added by hand\n"
	expect.Equal(t, Part{Attempt: 1}.Lines(text), []Line{{then, 1, "a"}, {then, 1, "b"}, {then, 1, "added by hand"}})
}

func TestAJobsDocumentKeepsWhatTheManagerHasForgotten(t *testing.T) {
	attempt := func(number int, ended time.Time) Attempt {
		return Attempt{"e", protocol.Attempt{Number: number, Ended: ended}}
	}
	earlier := Job{Run: "b", Created: then, Workloads: []string{"Job a"}, Size: 2, Attempts: []Attempt{attempt(0, then), attempt(1, then)}}
	for name, c := range map[string]struct{ news, want Job }{
		"a cache that is behind, and a new attempt": {
			Job{Run: "b", Created: then.Add(time.Hour), Deleted: true, Attempts: []Attempt{attempt(1, time.Time{}), attempt(2, time.Time{})}},
			Job{Run: "b", Created: then, Workloads: []string{"Job a"}, Size: 2, Deleted: true, Attempts: []Attempt{attempt(0, then), attempt(1, then), attempt(2, time.Time{})}},
		},
		"an earlier run": {Job{Run: "a"}, earlier},
		"a later run":    {Job{Run: "c"}, Job{Run: "c"}},
	} {
		t.Run(name, func(t *testing.T) { expect.Equal(t, c.news.After(earlier), c.want) })
	}
}

func TestWhyALifeHasEnded(t *testing.T) {
	for _, c := range []struct {
		life Life
		want string
	}{
		{Life{}, ""},
		{Life{Ended: then, ExitCode: new(0)}, ""},
		{Life{Ended: then, ExitCode: new(3)}, "a-0 exited with 3"},
		{Life{Ended: then, ExitCode: new(0), Stopped: then}, "a-0 was told to stop"},
		{Life{Ended: then, Container: "main"}, "the container main of a-0 died"},
	} {
		got := ""
		if cause := c.life.Cause(&Member{Name: "a-0"}); cause != nil {
			got = cause.String()
		}
		expect.Equal(t, got, c.want)
	}
}
