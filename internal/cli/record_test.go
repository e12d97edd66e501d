package cli

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/servers"
)

// recordOfFormat1 was written by a job of two pods that crashed, hung and then succeeded. It never changes.
const recordOfFormat1 = "testdata/record-1"

func TestARecordOfFormat1OpensWhole(t *testing.T) {
	for command, wanted := range map[string][]string{
		"status":                    {"Job train: Succeeded", "worker-1 on node node1 exited with 3", "train-1.train-peers", "pvc://store/checkpoints/ml/train/20261229-173444-90d127   8 "},
		"logs --rank 1 --attempt 0": {"worker-1 | step 4\nworker-1 | out of luck\n"},
		"logs --tail 1":             {"worker-1 | step 16\nworker-0 | step 16\n"},
		"stacks":                    {"Attempt 1 stalled at 2026-12-29T17:35:56Z", `Rank 1 (worker-1 on node node1) differs: it is stopped in "t.sh"`},
		"history":                   {"all       ·······████████▒▒███████▒▒!!!!!!!███████████████\n", "Goodput: 61.4%", "The largest loss is 16.2s, waiting for pods"},
	} {
		for _, url := range []string{"pvc://store", "pvc://store/ml/train", "pvc://store/ml/train/20261229-173444-90d127"} {
			out := run(command + " --volume " + recordOfFormat1 + " " + url)
			for _, want := range wanted {
				if !strings.Contains(out, want) {
					t.Errorf("%s %s lacks %q:\n%s", command, url, want, out)
				}
			}
		}
	}
	expect.Equal(t, strings.Count(run("logs pvc://store --volume "+recordOfFormat1), "| step "), 2*(4+5+8))
}

func TestAHistoryCountsALastSaveThatOnlyAMemberHasRecorded(t *testing.T) {
	// Having not resumed, the last attempt has lost the work of all before it.
	const saved = `"saved": "2026-12-29T17:36:28.910903731Z"`
	const afresh = saved + `, "beganAfresh": "2026-12-29T17:36:00Z"`
	historyWith := func(documents ...string) string {
		volume := t.TempDir()
		expect.Error(t, os.CopyFS(volume, os.DirFS(recordOfFormat1)), "")
		for _, document := range documents {
			path := volume + "/ml/train/20261229-173444-90d127/" + document
			text := strings.Replace(string(expect.Must(os.ReadFile(path))), saved, afresh, 1)
			expect.Error(t, os.WriteFile(path, []byte(text), 0o600), "")
		}
		return run("history pvc://store --volume " + volume)
	}
	const committer = "members/0.worker-0.1798565684315.json"
	want := historyWith(committer, "job.json")
	if want == historyWith() {
		t.Fatalf("the save makes no difference:\n%s", want)
	}
	expect.Equal(t, historyWith(committer), want)
}

func TestARecordIsReadWithTheManualsPlainTools(t *testing.T) {
	page := expect.Must(os.ReadFile("../../docs/formats.md"))
	reading := exec.Command("sh", "-ec", string(regexp.MustCompile("(?s)## A record\n.*?```sh\n(.*?)```").FindSubmatch(page)[1]))
	reading.Dir = recordOfFormat1 + "/ml/train/20261229-173444-90d127"
	reading.Env = []string{"PATH=" + expect.Must(servers.Tool("jq")) + "/bin:" + os.Getenv("PATH")}
	out := string(expect.Must(reading.Output()))
	if !strings.Contains(out, `{"number":1,"cause":{"kind":"stalled"`) || !strings.Contains(out, "Z rank 0 starts at step 4\n") {
		t.Error(out)
	}
}
