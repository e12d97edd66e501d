package workdir

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"

	"jobwire.io/jobwire/internal/protocol"
)

// DescribeNew names the largest new files in a working folder and in the folders that a store would keep, or returns "".
func DescribeNew(folder string) string {
	const named = 5
	sizes := map[string]int64{}
	if f, err := Open(protocol.Workdir{Path: folder}); err == nil {
		sizes = f.NewFiles()
		for _, name := range f.crowded {
			sizes[name+"/"] = 0
		}
	}
	for _, other := range []string{protocol.OutputsDir, protocol.CheckpointsDir} {
		if !isInTheImage(other) {
			continue
		}
		for name, size := range (&Folder{Path: other, Limit: MaxEntries}).NewFiles() {
			sizes[path.Join(other, name)] = size
		}
	}
	names := slices.SortedFunc(maps.Keys(sizes), func(a, b string) int { return cmp.Or(cmp.Compare(sizes[b], sizes[a]), strings.Compare(a, b)) })
	var shown []string
	for _, name := range names[:min(len(names), named)] {
		shown = append(shown, fmt.Sprintf("%q (%s)", name, protocol.Bytes(sizes[name])))
	}
	if len(names) > named {
		shown = append(shown, fmt.Sprintf("and %d more", len(names)-named))
	}
	return strings.Join(shown, ", ")
}

// isInTheImage reports whether a folder is on no volume, and so goes with its container.
func isInTheImage(folder string) bool {
	var own, root syscall.Stat_t
	return syscall.Stat(folder, &own) == nil && syscall.Stat("/", &root) == nil && own.Dev == root.Dev
}
