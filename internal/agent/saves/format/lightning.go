package format

import (
	"regexp"
	"slices"
)

var lightningFile = regexp.MustCompile(`(?:^|/)epoch=\d+[^/]*\.ckpt$`)

// lightning writes a whole save as one archive, which it names after the epoch.
func lightning(f Files) (saves []save) {
	for _, name := range slices.Sorted(slices.Values(f.Whole)) {
		if lightningFile.MatchString(name) {
			saves = append(saves, save{folder: name, proves: []string{name}, conclusive: true})
		}
	}
	return saves
}
