package format

import (
	"archive/zip"
	"bytes"
	"cmp"
	"path"
	"strings"
	"testing"
	"time"

	"jobwire.io/jobwire/test/expect"
)

// written has the paths of the last generation before a bar, and after it those that were written since, a second apart.
func written(text string) Files {
	f, at := Files{Paths: map[string]bool{}, Changed: map[string]time.Time{}, Members: 2}, time.Time{}
	for word := range strings.FieldsSeq(text) {
		if word == "|" {
			at = time.Unix(1, 0)
			continue
		}
		name, folder := strings.CutSuffix(word, "/")
		if f.Paths[name], f.Paths[path.Dir(name)] = folder, true; !at.IsZero() {
			at = at.Add(time.Second)
			f.Changed[name] = at
		}
	}
	return f
}

func TestJudge(t *testing.T) {
	const whole = " checkpoint-2/optimizer.pt checkpoint-2/rng_state_0.pth checkpoint-2/rng_state_1.pth checkpoint-2/trainer_state.json "
	for files, want := range map[string]string{
		"| model.bin":             "unproven",
		"|" + whole:               "proven",
		"|" + whole + "notes.txt": "unproven",
		"| checkpoint-2/rng_state_0.pth checkpoint-2/trainer_state.json": "unproven",
		"| checkpoint-1/rng_state_1.pth" + whole:                         "unproven",
		"| checkpoint-2/optimizer.bin":                                   "unproven",
		whole + "| checkpoint-2/scores.json":                             "proven",
		whole + "| checkpoint-3/model.safetensors":                       "checkpoint-3 has no new trainer_state.json",
		whole + "| checkpoint-2/optimizer.pt":                            "checkpoint-2 has no new trainer_state.json",
		"|" + whole + "checkpoint-3/":                                    "checkpoint-3 has no new trainer_state.json",
		"| checkpoint-2/checkpoint-is-incomplete.txt" + whole:            "checkpoint-2 has checkpoint-is-incomplete.txt",
		"| s/__0_0.distcp s/__1_0.distcp s/.metadata":                    "proven",
		"| __0_0.distcp .metadata model.bin":                             "unproven",
		"s/.metadata | s/__0_0.distcp":                                   "s/.metadata has not been written after the shards",
		"| s/__0_0.distcp s/.metadata s/__1_0.distcp":                    "s/.metadata has not been written after the shards",
		"| a/__0_0.distcp a/.metadata b/__1_0.distcp":                    "b/.metadata has not been written after the shards",
		"| a/__1_0.distcp b/__0_0.distcp b/.metadata":                    "unproven",
		"| global_step5/mp_rank_00_model_states.pt latest":               "proven",
		"latest | global_step5/mp_rank_00_model_states.pt":               "latest has not been written after global_step5",
		"| 5.orbax-checkpoint-tmp-1/d/x":                                 "5.orbax-checkpoint-tmp-1 has not been renamed",
	} {
		unfinished, proven := Judge(written(files))
		expect.Equal(t, files+": "+cmp.Or(unfinished, map[bool]string{true: "proven", false: "unproven"}[proven]), files+": "+want)
	}
}

func TestUnmarked(t *testing.T) {
	for files, want := range map[string]string{
		"| a DONE":             "",
		"| 1/a 1/DONE 1/ 2/":   "",
		"DONE | a":             "no DONE has been written",
		"| 1/a 1/DONE 2/model": "2/model has changed since 1/DONE was written",
	} {
		expect.Equal(t, Unmarked(written(files), "DONE"), want)
	}
}

func TestEveryStartOfAnArchiveIsCut(t *testing.T) {
	var whole bytes.Buffer
	archive := zip.NewWriter(&whole)
	expect.Must(expect.Must(archive.Create("data.pkl")).Write([]byte("weights")))
	expect.Error(t, archive.Close(), "")
	for size := range int64(whole.Len() - 22) {
		expect.Equal(t, IsCut("last.ckpt", bytes.NewReader(whole.Bytes()), size), true)
	}
	expect.Equal(t, IsCut("last.ckpt", bytes.NewReader(whole.Bytes()), int64(whole.Len())), false)
	expect.Equal(t, IsCut("old.pt", strings.NewReader("a pickle"), 8), false)
	unfinished, _ := Judge(Files{Cut: []string{"a.pt"}})
	expect.Equal(t, unfinished, "a.pt is cut short")
}
