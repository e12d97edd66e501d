package format

import "regexp"

var temporaryFolder = regexp.MustCompile(`^(.*?\.orbax-checkpoint-tmp[^/]*)`)

// orbax writes into a temporary folder, and renames that.
func orbax(f Files) (saves []save) {
	for _, folder := range f.changedFolders(firstGroup(temporaryFolder)) {
		saves = append(saves, save{folder: folder, unfinished: folder + " has not been renamed"})
	}
	return saves
}
