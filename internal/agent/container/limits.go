package container

import (
	"runtime"
	"runtime/debug"

	"jobwire.io/jobwire/internal/protocol"
)

const (
	// outsideHeap is left of the limit for the program's own pages, and for the kernel's buffers.
	outsideHeap = 20 << 20
	// maxThreads is enough for several GiB a second. On a large node, a thread's caches for each core would fill the limit.
	maxThreads = 8
)

// keepWithin makes the runtime collect garbage before the container's limit is reached.
func keepWithin(limit protocol.MemoryLimit) {
	if limit == 0 {
		return
	}
	debug.SetMemoryLimit(int64(max(limit-outsideHeap, limit/2)))
	if runtime.GOMAXPROCS(0) > maxThreads {
		runtime.GOMAXPROCS(maxThreads)
	}
}
