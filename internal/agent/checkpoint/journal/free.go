package journal

import (
	"slices"
	"time"
)

const (
	// replacedLifetime is how long the old bytes of a file are held for a cut that has not come.
	// The committer finds a cut within a second of the next save's start.
	replacedLifetime = 15 * time.Second
	// maxReplacedVersions bounds the old versions of one large file that are held for such a cut.
	maxReplacedVersions = 2
	largeFile           = 1 << 20
)

// Free returns the handles that are no longer needed, and forgets them. inUse has the other files that need theirs.
// With expire, it also gives up the old versions that no cut has asked for in time.
func (j *Journal) Free(now time.Time, inUse []Files, expire bool) (freed []Handle) {
	if len(j.held) == 0 {
		return nil
	}
	needed := map[*Content]bool{}
	for _, files := range append(inUse, j.OnDisk(), j.atCut.Values()) {
		for _, f := range files {
			if f.Content.Handle != 0 && !f.Content.Stored {
				needed[f.Content] = true
			}
		}
	}
	newer := map[string]int{}
	for _, r := range slices.Backward(j.records) {
		if r.file == nil || r.file.Content.Handle == 0 || r.file.Content.Stored || needed[r.file.Content] {
			continue
		}
		newer[r.path]++
		// Each version of a log is only a length, and costs nothing to hold.
		isStale := !r.file.IsLog() && (now.Sub(time.Unix(0, r.file.Content.replacedAt)) > replacedLifetime || (r.file.Stamp.Size > largeFile && newer[r.path] > maxReplacedVersions))
		needed[r.file.Content] = !expire || !isStale
	}
	j.held = slices.DeleteFunc(j.held, func(c *Content) bool {
		if !needed[c] {
			freed = append(freed, c.Handle)
			c.Handle = 0
		}
		return !needed[c]
	})
	return freed
}
