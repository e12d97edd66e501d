package process

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Writing returns, in order, the files below a folder that the wrapper's descendants have open for writing.
// It misses those of a process that has become another user, whose descriptors the kernel does not show.
func Writing(folder string) (paths []string) {
	if resolved, err := filepath.EvalSymlinks(folder); err == nil {
		folder = resolved
	}
	for _, d := range Descendants() {
		descriptors := fmt.Sprintf("/proc/%d/fd/", d.PID)
		entries, _ := os.ReadDir(descriptors) // it may have ended
		for _, entry := range entries {
			target, _ := os.Readlink(descriptors + entry.Name())
			name, isBelow := strings.CutPrefix(target, folder+"/")
			if !isBelow {
				continue
			}
			// The link's own mode says how the file was opened.
			if link, err := entry.Info(); err == nil && link.Mode()&0o200 != 0 {
				paths = append(paths, name)
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}
