package detect

import (
	"testing"

	"jobwire.io/jobwire/test/expect"
)

func TestNumbersAndHashesAreNoPartOfAPattern(t *testing.T) {
	for file, want := range map[string]string{
		"model.bin":                                "model.bin",
		"epoch=3-loss=0.25.ckpt":                   "epoch=#-loss=#.ckpt",
		"5/d/9f8259cef4ae4c859214034f89fcf7fd":     "#/d/#",
		"run-ab8259ce-f4ae-4c85-9214-034f89fcf7fd": "run-#",
		"decade10": "decade#",
	} {
		expect.Equal(t, patternOf(file), want)
	}
}

func TestOnlyLeadingNumbersThatAreNamedAsStepsCountAsSuch(t *testing.T) {
	for file, want := range map[string]string{
		"step-5.pt":                 "step-#.pt",
		"model_Epoch5_rank2.pt":     "model_Epoch#_rank2.pt",
		"epoch=1-step=50.ckpt":      "epoch=#-step=#.ckpt",
		"iter_0000005/mp_rank_01/m": "iter_#/mp_rank_01/m",
		"checkpoint_3/model":        "checkpoint_#/model",
		"checkpoint_3.pt":           "checkpoint_3.pt",
		"shard-2.bin":               "shard-2.bin",
		"save-7/epoch_2.json":       "save-7/epoch_2.json",
	} {
		expect.Equal(t, namedSteps(patternOf(file)).identity(file), want)
	}
}
