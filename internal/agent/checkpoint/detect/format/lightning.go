package format

import (
	"maps"
	"regexp"
	"slices"
)

var epochFile = regexp.MustCompile(`(?:^|/)epoch=\d+[^/]*\.ckpt$`)

// lightning writes a whole save as one archive, which it names after the epoch.
func lightning(f files) (saves []save) {
	for _, name := range slices.Sorted(maps.Keys(f.changed)) {
		if f.changed[name].Whole && epochFile.MatchString(name) {
			saves = append(saves, save{folder: name, proves: []string{name}, conclusive: true})
		}
	}
	return saves
}
