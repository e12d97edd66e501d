package format

import "regexp"

var (
	temporaryFolder = regexp.MustCompile(`^(.*?\.orbax-checkpoint-tmp[^/]*)`)
	orbaxFolder     = regexp.MustCompile(`^(.*)/_CHECKPOINT_METADATA$`)
)

// orbax writes into a temporary folder, and renames that. It writes another number of files each time.
func orbax(f files) (saves []save) {
	for _, folder := range f.changedFolders(firstGroup(temporaryFolder)) {
		saves = append(saves, save{folder: folder, unfinished: folder + " has not been renamed"})
	}
	for _, folder := range f.changedFolders(firstGroup(orbaxFolder)) {
		if !temporaryFolder.MatchString(folder) {
			saves = append(saves, save{folder: folder, proves: []string{folder}, conclusive: true})
		}
	}
	return saves
}
