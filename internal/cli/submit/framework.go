package submit

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
)

// launchers are the words of a command that name a framework.
var launchers = map[string]string{
	"torchrun": "pytorch", "torch.distributed.run": "pytorch", "torch.distributed.launch": "pytorch",
	"accelerate": "accelerate", "accelerate.commands.launch": "accelerate", "deepspeed": "deepspeed",
}

// libraries are the modules that a script may import. Of several, the first here counts.
var libraries = [][2]string{
	{"lightning", "lightning"}, {"pytorch_lightning", "lightning"}, {"jax", "jax"}, {"torch", "pytorch"}, {"transformers", "pytorch"}, {"tensorflow", "tensorflow"},
}

var (
	// A command may be a shell's script, with several commands in it.
	betweenCommands = regexp.MustCompile(`[;&|()\n]+`)
	imports         = regexp.MustCompile(`(?m)^\s*(?:import +([\w., ]+)|from +(\w+))`)
)

// FrameworkOf returns the framework that follows from a command's launcher, or else from what its script imports.
// read returns a file of the folder, or "". With no sign of a framework, the result is "".
//
// One process needs none, and many scripts take a variable such as RANK for the sign of a distributed launch.
func FrameworkOf(command []string, pods int, read func(name string) string) (framework string) {
	for _, part := range betweenCommands.Split(strings.Join(command, " "), -1) {
		words := strings.Fields(strings.NewReplacer(`"`, "", "'", "").Replace(part))
		// What follows a script is its own arguments, and what follows "install" is packages.
		end := slices.IndexFunc(words, func(word string) bool { return word == "install" || strings.HasSuffix(word, ".py") })
		if end >= 0 {
			framework = cmp.Or(importedBy(read(words[end])), framework)
			words = words[:end]
		}
		for _, word := range words {
			if launched := launchers[path.Base(word)]; launched != "" {
				return launched
			}
		}
	}
	if pods == 1 {
		return ""
	}
	return framework
}

func importedBy(script string) string {
	var modules []string
	for _, found := range imports.FindAllStringSubmatch(script, -1) {
		for module := range strings.SplitSeq(found[1]+found[2], ",") {
			top, _, _ := strings.Cut(strings.Replace(strings.TrimSpace(module), " ", ".", 1), ".")
			modules = append(modules, top)
		}
	}
	if i := slices.IndexFunc(libraries, func(library [2]string) bool { return slices.Contains(modules, library[0]) }); i >= 0 {
		return libraries[i][1]
	}
	return ""
}
