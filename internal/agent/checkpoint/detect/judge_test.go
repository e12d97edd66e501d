package detect

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
	"jobwire.io/jobwire/test/expect"
)

func TestNamesSetNumbersAndHashesAside(t *testing.T) {
	for file, want := range map[string]string{
		"step-120/shard_03.bin":                       "step-#/shard_#.bin",
		"epoch=1-loss=0.25.ckpt":                      "epoch=#-loss=#.#.ckpt",
		"d/8f48df5ed0b3635e475b9e313272c549":          "d/*",
		"run_123e4567-e89b-12d3-a456-426614174000.pt": "run_*.pt",
		"20261231-141822-0001/faded":                  "#-#-#/faded",
	} {
		expect.Equal(t, Name(file), want)
	}
}

// afterCrash judges the writes after a bar, a second apart, which follow the saves before it. Those are parted by commas.
// A ! marks a file that is cut short, and a + one that shows its end.
func afterCrash(text string, rested bool) string {
	earlier, written, _ := strings.Cut(text, "|")
	saves := Saves{}
	for i, save := range strings.Split(earlier, ",") {
		for file := range strings.FieldsSeq(save) {
			saves.Add(file, i+1)
		}
	}
	at := time.Unix(1e9, 0)
	stretch := Stretch{Has: func(string) bool { return true }}
	for word := range strings.FieldsSeq(written) {
		at = at.Add(time.Second)
		integrity := map[byte]format.Integrity{'!': format.CutShort, '+': format.Whole}[word[len(word)-1]]
		stretch.Writes = append(stretch.Writes, Write{Path: strings.TrimRight(word, "!+"), Began: at, Changed: at, Ended: at, Integrity: integrity, Recent: true})
	}
	stretch.LastChange = at
	stretch.Stop.At = at.Add(time.Second)
	if rested {
		stretch.Stop.At = at.Add(time.Minute)
	}
	j := Judge{Settings: Settings{Rest: 5 * time.Second, Cycles: true}}
	if d := j.Decide(stretch.Stop.At, Snapshot{ID: "s", Occasion: AtEnd, Accounts: []Account{saves.Account(stretch, "")}}); d.ID != "" {
		return string(d.Evidence)
	}
	return "back"
}

func TestWhatACrashLeaves(t *testing.T) {
	// Each has the result before the rest, and after it.
	for files, want := range map[string]string{
		"| model":                          "crash quiet",
		"model | model":                    "back quiet",
		"model | model+":                   "format quiet",
		"model optim | model":              "back back",
		"model optim | model+":             "back back",
		"model optim | model extra":        "back quiet",
		"model | optim":                    "crash quiet",
		"model | optim model":              "crash quiet",
		"model | model!":                   "back back",
		"| args model!":                    "crash crash",
		"s1/p1 s1/p2 | s2/p1":              "back back",
		"s1/p1 s1/p2 | s2/p1 s2/p2":        "back quiet",
		"m1 m2 m3 | m4":                    "back quiet",
		"m1 m2 m3 | m4 m5":                 "crash quiet",
		"a1 b1 a2 | b2":                    "crash crash",
		"model, optim | model":             "back back",
		"model, model, sample | model":     "back quiet",
		"args, model optim | model optim":  "back quiet",
		"model optim, log, log | optim":    "back back",
		"model | 7.orbax-checkpoint-tmp/x": "back back",
	} {
		expect.Equal(t, fmt.Sprint(files, ": ", afterCrash(files, false), " ", afterCrash(files, true)), files+": "+want)
	}
}
