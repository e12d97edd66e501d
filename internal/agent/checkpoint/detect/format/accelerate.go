package format

import (
	"path"
	"regexp"
)

// fsdpFolder matches the folders in which save_state writes the model and the optimizer under FSDP.
var fsdpFolder = regexp.MustCompile(`^((?:.*/)?)(?:pytorch_model_fsdp_\d+|optimizer_\d+)/[^/]+\.distcp$`)

var randomStates = regexp.MustCompile(`^random_states_\d+\.pkl$`)

// accelerate is for Accelerator.save_state under FSDP. The model and the optimizer are two distributed checkpoints,
// so one that is whole proves nothing. Each process writes its random states after both.
func accelerate(f files) (saves []save) {
	parent := func(name string) string {
		if match := fsdpFolder.FindStringSubmatch(name); match != nil {
			return path.Clean(match[1])
		}
		return ""
	}
	for _, folder := range f.changedFolders(parent) {
		// The Trainer writes the same folders, and ends with its own state.
		last, _ := f.lastChange(func(name string) bool {
			return path.Dir(name) == folder && (randomStates.MatchString(path.Base(name)) || path.Base(name) == trainerState)
		})
		model, _ := f.lastChange(func(name string) bool { return path.Dir(name) == path.Join(folder, "pytorch_model_fsdp_0") })
		isAccelerates := model != ""
		if isAccelerates && !f.follows(last, func(name string) bool { return parent(name) == folder }) {
			saves = append(saves, save{folder: folder, unfinished: "no random_states file has been written in " + folder + " after the shards"})
		}
	}
	return saves
}

// randomStatesFolder finds the folders in which some process has finished its part of save_state.
var randomStatesFolder = firstGroup(regexp.MustCompile(`^(.*)/random_states_\d+\.pkl$`))

// accelerateMainProcess is for save_state without FSDP. The main process writes the model, and the others do not wait for it.
func accelerateMainProcess(f files) (saves []save) {
	for _, folder := range f.changedFolders(randomStatesFolder) {
		s := save{folder: folder}
		if !f.has(folder, "random_states_0.pkl") {
			s.unfinished = folder + " has no random_states_0.pkl"
		}
		saves = append(saves, s)
	}
	return saves
}
