package format

import (
	"archive/zip"
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"path"
	"strings"
	"testing"
	"time"

	"jobwire.io/jobwire/test/expect"
)

// written has the paths of an earlier save before a bar, and after it those that were written since, a second apart.
func written(text string) (all []File) {
	var at time.Time
	for word := range strings.FieldsSeq(text) {
		name, folder := strings.CutSuffix(word, "/")
		switch {
		case word == "|":
			at = time.Unix(1, 0)
		case at.IsZero():
			all = append(all, File{Path: name, Saved: true})
		default:
			at = at.Add(time.Second)
			all = append(all, File{Path: name, Folder: folder, Changed: at, Whole: path.Ext(name) == ".ckpt" || strings.HasSuffix(name, "_states.pt")})
		}
	}
	return all
}

func TestJudge(t *testing.T) {
	const whole = " checkpoint-2/optimizer.pt checkpoint-2/rng_state_0.pth checkpoint-2/rng_state_1.pth checkpoint-2/trainer_state.json "
	for files, want := range map[string]string{
		"| model.bin":             "unproven",
		"|" + whole:               "a whole save",
		"|" + whole + "notes.txt": "a whole save",
		"| checkpoint-2/rng_state_0.pth checkpoint-2/trainer_state.json":                               "unproven",
		"| checkpoint-1/rng_state_1.pth" + whole:                                                       "a whole save",
		"| checkpoint-2/rng_state_1.pth checkpoint-2/model.safetensors":                                "checkpoint-2 has no new trainer_state.json",
		"| state/random_states_1.pkl":                                                                  "state has no random_states_0.pkl",
		"| state/random_states_1.pkl state/random_states_0.pkl":                                        "unproven",
		"| checkpoint-2/optimizer.bin":                                                                 "unproven",
		whole + "| checkpoint-2/scores.json":                                                           "a whole save",
		whole + "| checkpoint-3/model.safetensors":                                                     "checkpoint-3 has no new trainer_state.json",
		whole + "| checkpoint-2/optimizer.pt":                                                          "checkpoint-2 has no new trainer_state.json",
		"|" + whole + "checkpoint-3/":                                                                  "checkpoint-3 has no new trainer_state.json",
		"| checkpoint-2/checkpoint-is-incomplete.txt" + whole:                                          "checkpoint-2 has checkpoint-is-incomplete.txt",
		"| s/__0_0.distcp s/__1_0.distcp s/.metadata":                                                  "proven",
		"| __0_0.distcp .metadata model.bin":                                                           "unproven",
		"s/.metadata | s/__0_0.distcp":                                                                 "s/.metadata has not been written after the shards",
		"| s/__0_0.distcp s/.metadata s/__1_0.distcp":                                                  "s/.metadata has not been written after the shards",
		"| a/__0_0.distcp a/.metadata b/__1_0.distcp":                                                  "b/.metadata has not been written after the shards",
		"| a/__1_0.distcp b/__0_0.distcp b/.metadata":                                                  "unproven",
		"| global_step5/mp_rank_00_model_states.pt latest":                                             "proven",
		"latest | global_step5/mp_rank_00_model_states.pt":                                             "proven",
		"| global_step5/zero_pp_rank_0_mp_rank_00_optim_states.bin latest":                             "unproven",
		"| iter_0000005/mp_rank_00/model_optim_rng.pt latest_checkpointed_iteration.txt":               "a whole save",
		"| latest_checkpointed_iteration.txt iter_0000005/mp_rank_00/model_optim_rng.pt":               "unproven",
		"| 5/_CHECKPOINT_METADATA":                                                                     "a whole save",
		"| 5/_CHECKPOINT_METADATA 6.orbax-checkpoint-tmp/_CHECKPOINT_METADATA":                         "6.orbax-checkpoint-tmp has not been renamed",
		"| epoch=1-step=5.ckpt":                                                                        "a whole save",
		"| last.ckpt":                                                                                  "proven",
		"| s/__0_0.distcp s/__0.metadata s/__1_0.distcp s/__1.metadata":                                "proven",
		"| s/__0_0.distcp s/__0.metadata s/__1_0.distcp":                                               "s/.metadata has not been written after the shards",
		"| checkpoint-1/config.json checkpoint-1/generation_config.json":                               "checkpoint-1 has no new trainer_state.json",
		"| checkpoint-1/config.json checkpoint-1/model.safetensors":                                    "unproven",
		"| s/pytorch_model_fsdp_0/__0_0.distcp s/pytorch_model_fsdp_0/.metadata":                       "no random_states file has been written in s after the shards",
		"| s/pytorch_model_fsdp_0/__0_0.distcp s/pytorch_model_fsdp_0/.metadata s/random_states_0.pkl": "unproven",
		"| 5.orbax-checkpoint-tmp-1/d/x":                                                               "5.orbax-checkpoint-tmp-1 has not been renamed",
	} {
		verdict := Judge(written(files), 2, 0)
		got := "unproven"
		if verdict.Conclusive {
			got = "a whole save"
		} else if verdict.Complete {
			got = "proven"
		}
		expect.Equal(t, files+": "+cmp.Or(verdict.Unfinished, got), files+": "+want)
	}
}

func TestEveryStartOfAFileThatChecksItselfIsCutShort(t *testing.T) {
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	expect.Must(expect.Must(writer.Create("data.pkl")).Write([]byte("weights")))
	expect.Error(t, writer.Close(), "")
	const header = `{"w":{"dtype":"U8","shape":[4],"data_offsets":[0,4]}}`
	tensors := string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + "1234"

	for name, c := range map[string]struct {
		content string
		// known is the size from which the format can be told.
		known int
	}{
		"last.ckpt":          {archive.String(), 0},
		"model.safetensors":  {tensors, 9},
		"trainer_state.json": {"{\n  \"log\": {\n  }\n}", 0},
	} {
		for size := c.known; size < len(c.content); size++ {
			expect.Equal(t, fmt.Sprint(name, size, Check(name, strings.NewReader(c.content), int64(size))), fmt.Sprint(name, size, CutShort))
		}
		expect.Equal(t, Check(name, strings.NewReader(c.content), int64(len(c.content))), Whole)
	}
	for _, name := range []string{"old.pt", "toy.safetensors", "lines.json", "model"} {
		expect.Equal(t, Check(name, strings.NewReader("a pickle, say"), 13), Unchecked)
	}
}
