package mutate

import (
	"path"
	"slices"

	"jobwire.io/jobwire/internal/job/framework"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/protocol"
)

// addCommandWrapper puts the wrapper in front of each command that needs it.
func addCommandWrapper(w *wiring) {
	s := w.settings
	for _, c := range w.wired {
		wrapping := protocol.Wrapping{
			Pre: c.hook(s.Pre), Wrap: c.hook(s.Wrap), Post: c.hook(s.Post), Until: len(s.Until) > 0 && !c.init, Serve: w.serves(c), Together: w.together(c),
			Spool: w.spooling(c), Flux: w.isBrokered(c),
		}
		if s.Checkpoint != "" && !c.init {
			wrapping.Keeps = c.Name
			if wrapping.Together == nil {
				wrapping.Grace = w.gracePeriod()
			}
		}
		if !c.init {
			wrapping.Launchers = framework.Launchers(w.frameworks)
		}
		// These alone are no reason to need a command.
		if !c.init && len(c.Command) > 0 {
			wrapping.Torch = slices.ContainsFunc(w.frameworks, func(f *framework.Framework) bool { return f.Torch })
			wrapping.Workdir = s.Workdir()
			wrapping.Unkept = s.Workdir() != "" && !w.resultHasWorkdir() && !s.Keeps.HasStore()
		}
		if len(wrapping.Flags()) > 0 {
			for _, tool := range s.Tools {
				wrapping.Path = append(wrapping.Path, path.Join(protocol.ToolsDir, tool.Name, "bin"))
			}
		}
		if s.Wait != nil && s.Wait.In != protocol.BarrierContainer && !c.init {
			wrapping.Wait = s.Wait.Timeout
			w.mount(c, scratch(protocol.RunVolume, protocol.RunDir))
		}
		if len(wrapping.Flags()) == 0 {
			continue
		}
		if c.TerminationMessagePath != corev1.TerminationMessagePathDefault {
			wrapping.MessageFile = c.TerminationMessagePath
		}
		w.mount(c, w.wrapperVolume(), signalVolume)
		set(&w.patch, c.path+"/command", &c.Command, wrapping.Around(c.Command))
	}
}

// hook returns a container's words of pre, wrap or post. An init container has them only by name.
func (c container) hook(commands job.PerContainer[string]) []string {
	if c.init {
		return commands[c.Name]
	}
	return commands.Chosen(c.Name)
}
