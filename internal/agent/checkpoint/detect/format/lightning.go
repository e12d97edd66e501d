package format

import (
	"path"
	"regexp"
	"slices"
)

var (
	epochFile = regexp.MustCompile(`(?:^|/)epoch=\d+[^/]*\.ckpt$`)
	lastFile  = regexp.MustCompile(`(?:^|/)last(-v\d+)?\.ckpt$`)
)

// lightning writes a whole save as one archive, which it names after the epoch. With save_last it writes a copy beside that.
func lightning(f Files) (saves []save) {
	for _, name := range slices.Sorted(slices.Values(f.Whole)) {
		if epochFile.MatchString(name) || (lastFile.MatchString(name) && hasEpochFile(f, path.Dir(name))) {
			saves = append(saves, save{folder: name, proves: []string{name}, conclusive: true})
		}
	}
	return saves
}

func hasEpochFile(f Files, folder string) bool {
	for name := range f.Paths {
		if path.Dir(name) == folder && epochFile.MatchString(name) {
			return true
		}
	}
	return false
}
