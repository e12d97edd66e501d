package mutate

import (
	"path"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/protocol"
)

// addCommandWrapper puts the wrapper in front of each command that needs it.
func addCommandWrapper(w *wiring) {
	s, hooks := w.settings, w.hooks()
	for _, c := range w.wired {
		wrapping := protocol.Wrapping{
			Pre: hooks[0].words(c), Wrap: hooks[1].words(c), Post: hooks[2].words(c), Until: len(s.Until) > 0 && !c.init, Serve: w.serves(c),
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

// hook is one of the annotations that hold a command.
type hook struct {
	key      string
	commands job.PerContainer[string]
}

func (w *wiring) hooks() [3]hook {
	return [3]hook{{"pre", w.settings.Pre}, {"wrap", w.settings.Wrap}, {"post", w.settings.Post}}
}

// words returns a container's command. An init container has one only by name.
func (h hook) words(c container) []string {
	if c.init {
		return h.commands[c.Name]
	}
	return h.commands.Chosen(c.Name)
}
