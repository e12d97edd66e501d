package protocol

import (
	"encoding/json"
	"flag"
	"io"
	"regexp"
	"slices"
	"time"
)

// Wrapping is what the wrapper does around a container's own command. It travels as flags, so that
// the kubelet expands $(NAME) in each word, and so that a reader of the pod sees the command as it was.
type Wrapping struct {
	// Pre, Wrap and Post are the words of those annotations. Path has folders to put in front of PATH.
	Pre, Wrap, Post, Path []string
	// Until stops the command when the controller says so, and Serve runs commands for holders of the job's key.
	Until, Serve bool
	// Wait is the barrier's timeout, or zero for no barrier.
	Wait time.Duration
	// Together is set if the command restarts together with other members'.
	Together *Together
	// Launchers are the programs that get the job's size and leader as flags, wherever the command calls them.
	Launchers []string
	// Torch says that the command has PyTorch's variables.
	Torch bool
	// Flux runs the command inside a Flux instance.
	Flux bool
	// Keeps is the container's name, if the pod has a checkpoint sidecar.
	Keeps string
	// Grace is the pod's grace period, for a container that has a checkpoint and restarts with nobody.
	Grace time.Duration
	// Spool is set if the job has a record.
	Spool *Spooling
	// Workdir is the path of the input that the program works in, if it has one. Unkept says that no store keeps its new files.
	Workdir string
	Unkept  bool
	// MessageFile is the container's terminationMessagePath, if that is not the default.
	MessageFile string
}

// Together is one container's settings for restarting together.
type Together struct {
	Restarts
	Container string `json:"container"`
	// Manager is the URL that takes reports of attempts.
	Manager string `json:"manager"`
	// Timeout is for the first attempt's start, and Grace is the pod's for stopping.
	Timeout time.Duration `json:"timeout"`
	Grace   time.Duration `json:"grace"`
	Stall   time.Duration `json:"stall,omitempty"`
	Pattern string        `json:"pattern,omitempty"`
	// Port is the one that the program listens on once it is up, or zero.
	Port int32 `json:"port,omitempty"`
	// Following is nil without jobwire.io/size.
	Following *Following `json:"following,omitempty"`
	// FailFast is jobwire.io/fail-fast.
	FailFast bool `json:"failFast,omitempty"`
	// Always is the pod's restart policy, and Saves says that it has outputs.
	Always bool `json:"always,omitempty"`
	Saves  bool `json:"saves,omitempty"`
}

// Flags returns none if there is nothing to do.
func (w Wrapping) Flags() (flags []string) {
	add := func(name string, words ...string) {
		for _, word := range words {
			flags = append(flags, "--"+name+"="+literal(word))
		}
	}
	add("pre", w.Pre...)
	add("wrap", w.Wrap...)
	add("post", w.Post...)
	if w.Until {
		flags = append(flags, "--until")
	}
	if w.Serve {
		flags = append(flags, "--serve")
	}
	add("path", w.Path...)
	add("launcher", w.Launchers...)
	if w.Torch {
		flags = append(flags, "--torch")
	}
	if w.Flux {
		flags = append(flags, "--flux")
	}
	if w.Wait > 0 {
		add("wait", w.Wait.String())
	}
	if w.Together != nil {
		flags = append(flags, "--together="+argument(w.Together))
	}
	if w.Keeps != "" {
		add("keeps", w.Keeps)
	}
	if w.Grace > 0 {
		add("grace", w.Grace.String())
	}
	if w.Spool != nil {
		flags = append(flags, "--spool="+argument(w.Spool))
	}
	if w.Workdir != "" {
		add("workdir", w.Workdir)
	}
	if w.Unkept {
		flags = append(flags, "--unkept")
	}
	if w.MessageFile != "" {
		add("message-file", w.MessageFile)
	}
	return flags
}

// Around returns the command that a wrapped container gets.
func (w Wrapping) Around(command []string) []string {
	return slices.Concat([]string{Wrapper, Run}, w.Flags(), []string{"--"}, command)
}

// Unwrap is the reverse of Around, and reports whether the command was wrapped.
func Unwrap(command []string) ([]string, bool) {
	if end := slices.Index(command, "--"); end >= 2 && command[0] == Wrapper {
		return command[end+1:], true
	}
	return command, false
}

// ParseWrapping reads the arguments that follow Run, and returns the container's own command too.
func ParseWrapping(args []string) (w Wrapping, command []string, err error) {
	flags := flag.NewFlagSet(Run, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	for name, words := range map[string]*[]string{"pre": &w.Pre, "wrap": &w.Wrap, "post": &w.Post, "path": &w.Path, "launcher": &w.Launchers} {
		flags.Func(name, "", func(word string) error {
			*words = append(*words, word)
			return nil
		})
	}
	flags.BoolVar(&w.Until, "until", false, "")
	flags.BoolVar(&w.Serve, "serve", false, "")
	flags.BoolVar(&w.Torch, "torch", false, "")
	flags.BoolVar(&w.Flux, "flux", false, "")
	flags.DurationVar(&w.Wait, "wait", 0, "")
	flags.StringVar(&w.Keeps, "keeps", "", "")
	flags.StringVar(&w.Workdir, "workdir", "", "")
	flags.BoolVar(&w.Unkept, "unkept", false, "")
	flags.DurationVar(&w.Grace, "grace", 0, "")
	flags.StringVar(&w.MessageFile, "message-file", "", "")
	flags.Func("together", "", func(text string) error { return json.Unmarshal([]byte(text), &w.Together) })
	flags.Func("spool", "", func(text string) error { return json.Unmarshal([]byte(text), &w.Spool) })
	err = flags.Parse(args)
	return w, flags.Args(), err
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
