package logs

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/record"
	"jobwire.io/jobwire/internal/record/recordstore"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/volume"
	"jobwire.io/jobwire/test/expect"
)

func TestTheRecordFillsInWhatAKubeletHasRotatedAway(t *testing.T) {
	run := &recordstore.Run{Place: recordstore.Place{Retrying: store.WithRetry(expect.Must(volume.OpenFolder(t.TempDir())), 0), Path: "run"}, Job: record.Job{Together: true}}
	printed := []string{"jobwire: attempt 0 starts", "a", "b", "b", "c", "d", "e"}
	seconds := []int{1, 1, 5, 5, 5, 6, 9}
	var text []byte
	// The last line has not been uploaded yet.
	for i, line := range printed[:len(printed)-1] {
		text = record.AppendLines(text, time.Date(2026, 1, 1, 0, 0, seconds[i], 0, time.UTC).Add(-time.Millisecond), []byte(line))
	}
	expect.Error(t, run.Write(t.Context(), record.Part{Pod: record.Pod{Member: "w-0"}, Container: "main"}.File(), text), "")
	for rotated := range printed {
		k := &kubelet{logs: map[string]string{}}
		log := ""
		for i := rotated; i < len(printed); i++ {
			log += fmt.Sprintln(seconds[i], printed[i])
		}
		k.add("pod", "w", 0, log)
		for want, choice := range map[string]Choice{"a b b c d e": {Attempt: new(0)}, "b c d e": {Tail: new(4)}} {
			var out strings.Builder
			v := k.viewer(choice, &out)
			v.Record = run
			expect.Error(t, v.Show(t.Context()), "")
			expect.Equal(t, strings.Fields(strings.NewReplacer("w-0 | ", "", "--- attempt 0 ---", "").Replace(out.String())), strings.Fields(want))
		}
	}
}

func TestOfARecordsEscapesOnlyColoursReachTheTerminal(t *testing.T) {
	const line = "\x1b[32mok\x1b[2J\x1b[A \x1b]0;title\a"
	expect.Equal(t, escaped(line, true), "\x1b[32mok \\x1b]0;title\\a\x1b[0m")
	expect.Equal(t, escaped(line, false), "ok \\x1b]0;title\\a")
}

func TestTheLastWordsAreTheException(t *testing.T) {
	for printed, want := range map[string]string{
		"w | Traceback (most recent call last):\nw | [rank0]: KeyError: 'lr'\nw | E0101 failed (exitcode: 1)\n": "w | [rank0]: KeyError: 'lr'",
		"--- attempt 1 ---\nw | python: can't open file\nw | \nw | jobwire: the job has no store\n":             "w | python: can't open file",
		"--- attempt 1 ---\n": "",
	} {
		expect.Equal(t, LastWords(printed), want)
	}
}
