package volume

import (
	"errors"
	"os"
)

// The CLI on Windows treats a folder as a volume that has neither of these.

func lock(*os.File) error { return errors.ErrUnsupported }

func syncFolder(*os.File) error { return errors.ErrUnsupported }
