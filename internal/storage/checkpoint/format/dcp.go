package format

import "path"

// distributedCheckpoint is for torch.distributed.checkpoint. Each rank writes its shards, and then .metadata is renamed
// into place. In a folder that is used again, the old .metadata stays while the shards are rewritten.
func distributedCheckpoint(f Files) (saves []save) {
	shardFolder := func(name string) string {
		if path.Ext(name) != ".distcp" {
			return ""
		}
		return path.Dir(name)
	}
	for _, folder := range f.changedFolders(shardFolder) {
		metadata := path.Join(folder, ".metadata")
		s := save{folder: folder, proves: []string{metadata}}
		for name := range f.Changed {
			if shardFolder(name) == folder {
				s.proves = append(s.proves, name)
			}
		}
		if !f.follows(metadata, func(name string) bool { return shardFolder(name) == folder }) {
			s = save{folder: folder, unfinished: metadata + " has not been written after the shards"}
		}
		saves = append(saves, s)
	}
	return saves
}
