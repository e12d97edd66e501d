package format

import (
	"path"
	"regexp"
)

var stepFolder = regexp.MustCompile(`^((?:.*/)?global_step\d+)/[^/]*_states\.pt$`)

// deepSpeed writes global_stepN, and then the file "latest" beside it.
// With save_latest=False there is no such file, and the format says nothing.
func deepSpeed(f Files) (saves []save) {
	for _, folder := range f.changedFolders(firstGroup(stepFolder)) {
		latest := path.Join(path.Dir(folder), "latest")
		if f.follows(latest, func(name string) bool { return path.Dir(name) == folder }) {
			saves = append(saves, save{folder: folder, proves: []string{folder, latest, path.Join(path.Dir(folder), "zero_to_fp32.py")}, conclusive: true})
		} else if f.has(path.Dir(folder), "latest") {
			saves = append(saves, save{folder: folder, unfinished: latest + " has not been written after " + folder})
		}
	}
	return saves
}
