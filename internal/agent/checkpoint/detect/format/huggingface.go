package format

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

var trainerFolder = regexp.MustCompile(`^((?:.*/)?checkpoint-\d+)(?:/|$)`)

var randomStateFile = regexp.MustCompile(`/rng_state(_\d+)?\.pth$`)

const trainerState = "trainer_state.json"

// configs are the files that the Trainer writes before the weights.
var configs = []string{"config.json", "generation_config.json", "adapter_config.json", "README.md"}

// huggingFace is for the Trainer. It writes straight into checkpoint-N, and resumes from the highest N unchecked.
// Rank 0 writes trainer_state.json last, and does not wait for the other ranks' random states.
func huggingFace(f files) (saves []save) {
	const state, incomplete = trainerState, "checkpoint-is-incomplete.txt"
	// Other programs name their folders in the same way.
	trainers := map[string]bool{}
	filled := map[string]bool{}
	for name := range f.all {
		folder := firstGroup(trainerFolder)(name)
		if folder == "" || folder == name {
			continue
		}
		filled[folder] = filled[folder] || !slices.Contains(configs, path.Base(name))
		if slices.Contains([]string{state, incomplete, "training_args.bin"}, path.Base(name)) || randomStateFile.MatchString(name) {
			trainers[path.Dir(folder)] = true
		}
	}
	for _, folder := range f.changedFolders(firstGroup(trainerFolder)) {
		weights := func(name string) bool {
			return path.Dir(name) == folder && (strings.HasSuffix(name, ".safetensors") || path.Base(name) == "optimizer.pt")
		}
		rewritten, _ := f.lastChange(weights)
		switch s := (save{folder: folder}); {
		case filled[folder] && !trainers[path.Dir(folder)]:
		case f.has(folder, incomplete):
			saves = append(saves, save{folder: folder, unfinished: folder + " has " + incomplete})
		case !f.has(folder, state) || (rewritten != "" && !f.follows(path.Join(folder, state), weights)):
			saves = append(saves, save{folder: folder, unfinished: folder + " has no new " + state})
		case hasRandomStates(f, folder):
			saves = append(saves, save{folder: folder, proves: []string{folder}, conclusive: true})
		default:
			saves = append(saves, s)
		}
	}
	return saves
}

// hasRandomStates reports whether each member has written its random states. All write the same number of them.
func hasRandomStates(f files, folder string) bool {
	count := 0
	for f.has(folder, fmt.Sprintf("rng_state_%d.pth", count)) {
		count++
	}
	return (count > 0 && count%f.members == 0) || (f.members == 1 && f.has(folder, "rng_state.pth"))
}
