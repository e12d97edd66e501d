package format

import (
	"path"
	"regexp"
)

var (
	// namedSave matches the paths below a folder that a format names after the step, and ofNamedSave the files that only such a format has there.
	namedSave   = regexp.MustCompile(`^((?:.*/)?(?:checkpoint-\d+|global_step\d+|iter_\d{7}))/`)
	ofNamedSave = regexp.MustCompile(`(/trainer_state\.json|_states\.pt|/model_optim_rng\.pt|/common\.pt)$`)
	// atTopOfSave matches the files that lie at the top of a save, whatever its folder is called.
	atTopOfSave = regexp.MustCompile(`/((__\d+)?\.metadata|_CHECKPOINT_METADATA|random_states_\d+\.pkl)$`)
	number      = regexp.MustCompile(`\d+`)
)

// SaveOf returns the folder or the file of the save that a file shows to be of a known format, or "". Parts of one save have the same step.
func SaveOf(name string) (save, step string) {
	switch named := firstGroup(namedSave)(name); {
	case epochFile.MatchString(name):
		return name, name
	case named != "" && (ofNamedSave.MatchString(name) || atTopOfSave.MatchString(name)):
		return named, named
	case atTopOfSave.MatchString(name):
		return path.Dir(name), number.FindString(path.Dir(name))
	}
	return "", ""
}
