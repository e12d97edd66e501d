package supervisor

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"

	"golang.org/x/sys/unix"

	"jobwire.io/jobwire/internal/protocol"
)

const sharedMemoryDir = "/dev/shm"

// clues are taken as a program starts, to explain its failure.
type clues struct {
	oomKills int
	// leftovers says what filled the shared memory, if anything did.
	leftovers string
}

// explain returns the Detail of a failure, or "".
func (c clues) explain() string {
	if oomKills() > c.oomKills {
		return protocol.OutOfMemory
	}
	return c.leftovers
}

var oomKillLine = regexp.MustCompile(`(?m)^oom_kill (\d+)`)

// oomKills counts the container's processes that the kernel has killed for lack of memory, under cgroup v2 or v1.
func oomKills() int {
	for _, file := range []string{"/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"} {
		content, _ := os.ReadFile(file) // one of the two is absent
		if found := oomKillLine.FindSubmatch(content); found != nil {
			count, _ := strconv.Atoi(string(found[1])) // it is all digits
			return count
		}
	}
	return 0
}

// sharedMemoryLeftovers describes the files that fill a quarter of the shared memory or more, or returns "".
func sharedMemoryLeftovers() string {
	var volume unix.Statfs_t
	if unix.Statfs(sharedMemoryDir, &volume) != nil || volume.Blocks == 0 {
		return ""
	}
	size := int64(volume.Blocks) * volume.Bsize
	used := int64(volume.Blocks-volume.Bfree) * volume.Bsize
	if 4*used < size {
		return ""
	}
	const longestName = 48
	return fmt.Sprintf("%s of the %s of %s were taken at its start, most by %s; if an earlier attempt left that, remove it in jobwire.io/pre",
		protocol.Bytes(used), protocol.Bytes(size), sharedMemoryDir, protocol.Shorten(strconv.Quote(largestFile(sharedMemoryDir)), longestName))
}

func largestFile(folder string) (name string) {
	largest := int64(-1)
	_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, _ error) error { // what cannot be read is passed over
		if entry == nil || entry.IsDir() {
			return nil
		}
		if info, err := entry.Info(); err == nil && info.Size() > largest {
			largest = info.Size()
			name, _ = filepath.Rel(folder, path) // it is below the folder
		}
		return nil
	})
	return name
}
