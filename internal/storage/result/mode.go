package result

import (
	"fmt"
	"io/fs"
	"strconv"
)

// Mode is a file's permissions and sticky bit, in octal as chmod takes them, or empty for the usual ones.
type Mode string

const (
	usualFile, usualExecutable, usualFolder fs.FileMode = 0o644, 0o755, 0o755

	sticky = 0o1000
)

func modeOf(mode, usual fs.FileMode) Mode {
	bits := mode.Perm()
	if mode&fs.ModeSticky != 0 {
		bits |= sticky
	}
	if bits == usual {
		return ""
	}
	return Mode(fmt.Sprintf("%03o", uint32(bits)))
}

func (m Mode) or(usual fs.FileMode) fs.FileMode {
	bits, err := strconv.ParseUint(string(m), 8, 12)
	if err != nil {
		return usual
	}
	if bits&sticky != 0 {
		return fs.FileMode(bits).Perm() | fs.ModeSticky
	}
	return fs.FileMode(bits).Perm()
}

func (f File) usualMode() fs.FileMode {
	if f.Executable {
		return usualExecutable
	}
	return usualFile
}

// Share lets any user read all files, and the owner remove them.
func (c *Contents) Share() {
	for i, f := range c.Files {
		c.Files[i].Mode = modeOf(f.Mode.or(f.usualMode())|f.usualMode()&0o555, f.usualMode())
	}
	for i, f := range c.Folders {
		c.Folders[i].Mode = modeOf(f.Mode.or(usualFolder)|usualFolder, usualFolder)
	}
}
