package mutate

import (
	"path"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/protocol"
)

// addTools runs the agent in each tool's image, which so needs no shell and no cp.
func addTools(w *wiring) {
	for _, tool := range w.settings.Tools {
		name := protocol.VolumeFor(protocol.ToolVolume, tool.Name)
		c := w.agent(job.Hostname(protocol.ToolPrefix+tool.Name), protocol.Copy, protocol.Task{Tool: tool.Path}, scratch(name, protocol.ToolDir))
		w.inImage(&c, tool.Image, "")
		w.letRead(&c)
		w.added.before = append(w.added.before, c)
		w.mountEverywhere(scratch(name, path.Join(protocol.ToolsDir, tool.Name)))
	}
}
