package mutate

import (
	"path"
	"slices"
	"strings"

	"jobwire.io/jobwire/internal/gitignore"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
)

// workdir tells a sidecar of the programs' working folder. It leaves out some folders, and those that are other volumes.
func (w *wiring) workdir(folders ...string) *protocol.Workdir {
	kept := &protocol.Workdir{Path: w.settings.Workdir(), Ignore: slices.Clone(w.settings.Keeps.Ignore)}
	for _, c := range w.programs() {
		for _, m := range c.VolumeMounts {
			folders = append(folders, path.Clean("/"+m.MountPath))
		}
	}
	for _, folder := range folders {
		if name, isWithin := strings.CutPrefix(folder, kept.Path+"/"); isWithin {
			kept.Ignore = append(kept.Ignore, gitignore.Exactly(name))
		}
	}
	return kept
}

// resultHasWorkdir reports whether the new files of the working folder are saved with the outputs. A Secret has no room for them.
func (w *wiring) resultHasWorkdir() bool {
	scheme := w.settings.Output.Scheme
	return w.settings.Workdir() != "" && scheme != "" && scheme != location.Secret
}
