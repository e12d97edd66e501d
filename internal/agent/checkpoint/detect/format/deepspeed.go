package format

import (
	"path"
	"regexp"
)

var stepFolder = regexp.MustCompile(`^((?:.*/)?global_step\d+)/[^/]*_states\.pt$`)

const (
	deepSpeedPointer = "latest"
	// deepSpeedScript is copied beside the saves under ZeRO.
	deepSpeedScript = "zero_to_fp32.py"
)

// deepSpeed writes archives into global_stepN, and rank 0 the file "latest" beside it. That rank does not wait for the others,
// so "latest" proves nothing of their shards.
func deepSpeed(f files) (saves []save) {
	for _, folder := range f.changedFolders(firstGroup(stepFolder)) {
		saves = append(saves, save{folder: folder, proves: []string{path.Join(path.Dir(folder), deepSpeedPointer), path.Join(path.Dir(folder), deepSpeedScript)}})
	}
	return saves
}
