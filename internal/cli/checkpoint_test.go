package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/servers"
)

// run returns what a command prints, and its error.
func run(line string) string {
	var out strings.Builder
	root := New("jobwire")
	root.SetArgs(strings.Fields(line))
	root.SetOut(&out)
	root.SetErr(new(strings.Builder))
	if err := root.Execute(); err != nil {
		out.WriteString(err.Error())
	}
	return out.String()
}

// saveTo commits generations whose file "model" holds their number.
func saveTo(t *testing.T, opened store.Store, job string, count int) checkpoint.Place {
	place := checkpoint.Place{Retrying: store.WithRetry(opened, 0), Path: "ml/" + job}
	for number := 1; number <= count; number++ {
		g := &checkpoint.Generation{
			Number: number, Parent: number - 1, SnapshotID: fmt.Sprint("s", number), Namespace: "ml", Job: job, Members: 2, Evidence: "format",
			Taken: time.Date(2026, 1, number, 0, 0, 0, 0, time.UTC), Entries: []checkpoint.Entry{{Path: "model", Kind: checkpoint.File, Mode: 0o644, Size: 1}},
		}
		expect.Error(t, place.Upload(t.Context(), checkpoint.Upload{Number: number, Entries: g.Entries, Known: &checkpoint.Known{}, Read: func(_ int, buffer []byte, _ int64) error {
			copy(buffer, fmt.Sprint(number))
			return nil
		}}), "")
		expect.Error(t, place.Commit(t.Context(), g), "")
	}
	return place
}

func TestCheckpointsArePinnedAndRolledBackInEachStore(t *testing.T) {
	for scheme, start := range map[string]func(testing.TB, string) *servers.Store{"s3": servers.S3, "gs": servers.GCS, "azblob": servers.Azure} {
		t.Run(scheme, func(t *testing.T) {
			opened := start(t, "127.0.0.1").Open(t)
			saveTo(t, opened, "train", 3)
			url := scheme + "://results/ml/train"
			folder := t.TempDir()
			for _, step := range [][2]string{
				{"pin URL good --generation 1", "URL: generation 1 is pinned as good\n"},
				{"pin URL#generation=1 good", "URL: generation 1 is pinned as good\n"},
				{"pin URL good", "URL: generation 3: the pin good has generation 1; unpin that first, or choose another name"},
				{"pin URL other --generation 7", "URL: there is no generation 7; there are: 1, 2, 3"},
				{"rollback URL --pin god", "URL: there is no pin god; there are: good"},
				{"rollback URL", "say where to go back to, with --generation or --pin; see: jobwire checkpoint list URL"},
				{"rollback URL --pin good", "URL: the newest generation is now 4, a copy of generation 1, and generation 3 is pinned as before-rollback\n"},
				{"rollback URL --pin good", "URL: the newest generation, 4, already has generation 1\n"},
				{"list URL", `URL
GENERATION   TAKEN                  JOB        ATTEMPT   MEMBERS   FILES   BYTES   KIND     EVIDENCE   PINS              NOTE
4            2026-01-01T00:00:00Z   ml/train   0         2         1       1       proven   format     -                 a copy of generation 1
3            2026-01-03T00:00:00Z   ml/train   0         2         1       1       proven   format     before-rollback   -
2            2026-01-02T00:00:00Z   ml/train   0         2         1       1       proven   format     -                 -
1            2026-01-01T00:00:00Z   ml/train   0         2         1       1       proven   format     good              -
`},
				{"get URL " + folder + " --pin before-rollback", "URL: generation 3, 1 verified, in " + folder + "\n"},
				{"unpin URL good", "URL: the pin good has been deleted\n"},
				{"unpin URL good", "URL: there is no pin good; there are: before-rollback"},
			} {
				expect.Equal(t, strings.ReplaceAll(run("checkpoint "+strings.ReplaceAll(step[0], "URL", url)), url, "URL"), step[1])
			}
			expect.Equal(t, string(expect.Must(os.ReadFile(folder+"/model"))), "3")
		})
	}
}

func TestARollbackByURLIsRefusedWhileAJobIsLiveThere(t *testing.T) {
	place := saveTo(t, servers.GCS(t, "127.0.0.1").Open(t), "train", 2)
	expect.Must(place.Claim(t.Context(), checkpoint.Claim{Namespace: "ml", Job: "train", Holder: "pod", Run: "r", Renewed: time.Now()}, nil))
	expect.Equal(t, run("checkpoint rollback gs://results/ml/train --generation 1"),
		"gs://results/ml/train: the job ml/train is live there; name that job in place of the URL, or if its pods have just gone, wait 1m30s")
	expect.Equal(t, expect.Must(place.Numbers(t.Context())), []int{2, 1})
}

func TestAFolderAboveSeveralJobsListsEach(t *testing.T) {
	opened := servers.GCS(t, "127.0.0.1").Open(t)
	saveTo(t, opened, "a", 1)
	saveTo(t, opened, "b", 2)
	var document struct{ Checkpoints []listedCheckpoint }
	expect.Error(t, json.Unmarshal([]byte(run("checkpoint list gs://results -o json")), &document), "")
	var got []string
	for _, c := range document.Checkpoints {
		got = append(got, fmt.Sprint(c.URL, " ", c.Generations[0].Number, " ", c.Generations[0].Evidence))
	}
	expect.Equal(t, got, []string{"gs://results/ml/a 1 format", "gs://results/ml/b 2 format"})
}
