package format

import (
	"path"
	"regexp"
)

var iterationFolder = regexp.MustCompile(`^((?:.*/)?iter_\d{7})/(?:mp_rank_\d+[^/]*/(?:model_optim_rng|distrib_optim)\.pt|common\.pt)$`)

const megatronPointer = "latest_checkpointed_iteration.txt"

// megatron is for Megatron-LM. Rank 0 writes the number of the newest iteration after a barrier.
func megatron(f files) (saves []save) {
	for _, folder := range f.changedFolders(firstGroup(iterationFolder)) {
		pointer := path.Join(path.Dir(folder), megatronPointer)
		if f.follows(pointer, func(name string) bool { return isIn(folder, name) }) {
			saves = append(saves, save{folder: folder, proves: []string{folder, pointer}, conclusive: true})
		}
	}
	return saves
}
