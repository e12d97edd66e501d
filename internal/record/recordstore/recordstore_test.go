package recordstore

import (
	"fmt"
	"path"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/record"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/volume"
	"jobwire.io/jobwire/test/expect"
)

var created = time.UnixMilli(1000).UTC()

func newStore(t *testing.T) store.Retrying {
	return store.WithRetry(expect.Must(volume.OpenFolder(t.TempDir())), 0)
}

func TestRunsAreFoundFromAnyFolderAboveThem(t *testing.T) {
	s := newStore(t)
	pod := record.Pod{Member: "a-0", Ungated: 1000}
	for _, run := range []string{"r1", "r2"} {
		at := Place{s, "ns/job/" + run}
		expect.Error(t, at.Write(t.Context(), pod.File(), Document(record.Member{Version: record.Version, Run: run, Ungated: created})), "")
		expect.Error(t, at.UpdateJob(t.Context(), record.Job{Version: record.Version, Run: run, Created: created}, created), "")
	}
	// The manager's word on this one never came.
	expect.Error(t, Place{s, "ns/other/r0"}.Write(t.Context(), pod.File(), Document(record.Member{Version: record.Version, Run: "r0", Ungated: created})), "")
	for folder, want := range map[string][]string{"ns/job/r1": {"r1"}, "ns/job": {"r2", "r1"}, "ns": {"r2", "r1", "r0"}} {
		var found []string
		for _, run := range expect.Must(Find(t.Context(), Place{s, folder})) {
			expect.Equal(t, path.Base(run.Path), run.Job.Run)
			found = append(found, run.Job.Run)
		}
		expect.Equal(t, found, want)
	}
	_, err := Find(t.Context(), Place{s, "elsewhere"})
	expect.Error(t, err, ErrNone.Error())
}

func TestADocumentThatCannotBeReadIsNamed(t *testing.T) {
	for text, want := range map[string]string{`{"v":2}`: "job.json has format 2", `{"v":1`: "job.json is damaged", `{"v":1,"attempts":[{"number":2000000000}]}`: "it has an attempt 2000000000"} {
		at := Place{newStore(t), "run"}
		expect.Error(t, at.Write(t.Context(), record.JobFile, []byte(text)), "")
		_, err := Find(t.Context(), at)
		expect.ErrorWith(t, err, want)
	}
}

func TestNoDocumentCanSteerATerminal(t *testing.T) {
	at := Place{newStore(t), "run"}
	expect.Error(t, at.Write(t.Context(), record.JobFile, []byte(`{"v":1,"name":"a\u001B[2J\r`+"\u009b"+`b \\u001b \u00e9\ud83d\ude00"}`)), "")
	expect.Equal(t, expect.Must(Find(t.Context(), at))[0].Job.Name, `a [2J  b \u001b é`+"\U0001F600")
}

func TestALogIsReadThroughItsAttemptsWithoutAnEarlierRunsLines(t *testing.T) {
	// The job's document is one attempt behind.
	run := Run{Place{newStore(t), "run"}, record.Job{Created: created, Size: 1, Attempts: []record.Attempt{{}}}}
	for lines, part := range map[string]record.Part{
		"earlier": {Pod: record.Pod{Ungated: 999}}, "a\nb": {Pod: record.Pod{Ungated: 1000}}, "c": {Pod: record.Pod{Ungated: 2000}, Attempt: 1},
	} {
		part.Member, part.Container = "a-0", "main"
		expect.Error(t, run.Write(t.Context(), part.File(), record.AppendLines(nil, created, []byte(lines))), "")
	}
	for want, query := range map[string]Query{"0a 0b 1c ": {}, "0b 1c ": {Tail: new(2)}, "0a 0b ": {Attempt: new(0)}} {
		query.Wants = func(record.Part) bool { return true }
		got := ""
		for _, log := range expect.Must(run.Logs(t.Context(), query)) {
			expect.Error(t, log.Read(t.Context(), func(line record.Line) bool { got += fmt.Sprint(line.Attempt, line.Text, " "); return true }), "")
		}
		expect.Equal(t, got, want)
	}
}
