package mutate

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/protocol"
)

const sharedMemoryDir = "/dev/shm"

// addSharedMemory replaces the runtime's own, whose 64 MiB are too few for NCCL and for PyTorch's data loaders.
func addSharedMemory(w *wiring) {
	size := w.settings.SharedMemory
	if size == nil {
		return
	}
	shm := scratch(protocol.ShmVolume, sharedMemoryDir)
	shm.source.EmptyDir.Medium = corev1.StorageMediumMemory
	shm.source.EmptyDir.SizeLimit = size
	for _, c := range w.programs() {
		if limit, limited := c.Resources.Limits[corev1.ResourceMemory]; c.hasMount(sharedMemoryDir) {
			w.warn(fmt.Sprintf("jobwire.io/shm has no effect on the container %q, which mounts its own %s", c.Name, sharedMemoryDir))
		} else if limited && limit.Cmp(*size) < 0 {
			w.warn(fmt.Sprintf("%s counts against the memory limit of the container %q, which at %s is below jobwire.io/shm; raise the limit", sharedMemoryDir, c.Name, &limit))
		}
	}
	w.mountEverywhere(shm)
}
