package format

import (
	"path"
	"regexp"
)

var shardFile = regexp.MustCompile(`^(__\d+)_\d+\.distcp$`)

// distributedCheckpoint is for torch.distributed.checkpoint. Each rank writes its shards, and then .metadata is renamed
// into place. In a folder that is used again, the old .metadata stays while the shards are rewritten.
// With use_collectives=False, each rank writes a __N.metadata of its own instead.
func distributedCheckpoint(f files) (saves []save) {
	shardFolder := func(name string) string {
		if path.Ext(name) != ".distcp" {
			return ""
		}
		return path.Dir(name)
	}
	for _, folder := range f.changedFolders(shardFolder) {
		common := path.Join(folder, ".metadata")
		s := save{folder: folder, proves: []string{common}}
		for name := range f.changed {
			if shardFolder(name) != folder {
				continue
			}
			own := path.Join(folder, shardFile.ReplaceAllString(path.Base(name), "$1.metadata"))
			s.proves = append(s.proves, name, own)
			if !f.followsFile(common, name) && (own == name || !f.followsFile(own, name)) {
				s = save{folder: folder, unfinished: common + " has not been written after the shards"}
				break
			}
		}
		saves = append(saves, s)
	}
	return saves
}
