//go:build unix

package download

import (
	"math"
	"syscall"
)

func freeBytes(folder string) (free int64, known bool) {
	var disk syscall.Statfs_t
	if syscall.Statfs(folder, &disk) != nil || disk.Blocks == 0 {
		return 0, false
	}
	return int64(min(disk.Bavail, math.MaxInt64>>24)) * int64(disk.Bsize), true //nolint:unconvert // the type differs between systems
}
