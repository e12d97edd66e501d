//go:build unix

package volume

import (
	"os"
	"syscall"
)

func lock(file *os.File) error { return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) }

func syncFolder(folder *os.File) error { return folder.Sync() }
