package mutate

import (
	"path"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/protocol"
)

// addCommandWrapper puts the agent in front of each command that needs it.
func addCommandWrapper(w *wiring) {
	s := w.settings
	for _, c := range w.wired {
		flags := w.wrapperFlags(c)
		if len(flags) > 0 {
			for _, tool := range s.Tools {
				flags = append(flags, "--path="+path.Join(protocol.ToolsDir, tool.Name, "bin"))
			}
		}
		if s.Wait != nil && s.Wait.In != job.BarrierContainer && !c.init {
			flags = append(flags, "--wait="+s.Wait.Timeout.String())
			w.mount(c, scratch("run", protocol.RunDir))
		}
		if len(flags) == 0 {
			continue
		}
		if file := c.TerminationMessagePath; file != "" && file != corev1.TerminationMessagePathDefault {
			flags = append(flags, "--message-file="+literal(file))
		}
		w.mount(c, w.agentVolume(), signalVolume)
		set(&w.patch, c.path+"/command", &c.Command, slices.Concat([]string{protocol.Agent, protocol.Run}, flags, []string{"--"}, c.Command))
	}
}

// wrapperFlags returns what the user has asked the agent to do around a container's command.
func (w *wiring) wrapperFlags(c container) []string {
	var flags []string
	for _, hook := range w.hooks() {
		for _, word := range hook.words(c) {
			flags = append(flags, "--"+hook.key+"="+literal(word))
		}
	}
	if len(w.settings.Until) > 0 && !c.init {
		flags = append(flags, "--until")
	}
	if w.serves(c) {
		flags = append(flags, "--serve")
	}
	return flags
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

var dollar = regexp.MustCompile(`\$\([A-Za-z_][\w.-]*\)|\$`)

// literal protects a word from the kubelet, which would turn $$ into $. It leaves $(NAME) to be expanded.
func literal(word string) string {
	return dollar.ReplaceAllStringFunc(word, func(match string) string {
		if match == "$" {
			return "$$"
		}
		return match
	})
}
