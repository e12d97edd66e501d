package process

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// acceleratorFiles are those through which accelerators of any make are reached.
var acceleratorFiles = []string{
	"/dev/nvidia*", "/dev/kfd", "/dev/dri/*", "/dev/dxg", "/dev/accel*", "/dev/accel/*", "/dev/vfio/*", "/dev/neuron*", "/dev/davinci*", "/dev/cambricon*", "/dev/mtgpu*", "/dev/hl*",
}

// SeesAccelerator reports whether this container has one.
func SeesAccelerator() bool {
	return slices.ContainsFunc(acceleratorFiles, func(pattern string) bool {
		found, _ := filepath.Glob(pattern) // the patterns are valid
		return len(found) > 0
	})
}

// UsesAccelerator reports whether a process has one open.
func UsesAccelerator(pid int) bool {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // as above
	return slices.ContainsFunc(descriptors, func(descriptor string) bool {
		file, _ := os.Readlink(descriptor) // it may have been closed meanwhile
		return slices.ContainsFunc(acceleratorFiles, func(pattern string) bool {
			matches, _ := filepath.Match(pattern, file) // as above
			return matches
		})
	})
}
