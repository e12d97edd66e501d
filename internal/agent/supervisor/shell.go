package supervisor

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"path"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/supervisor/process"
	"jobwire.io/jobwire/internal/protocol"
)

func (w *wrapper) variablesFile() string {
	return path.Join(protocol.RunDir, "variables-"+cmp.Or(cmp.Or(w.Together, &protocol.Together{}).Container, w.Keeps))
}

// shareVariables keeps those of the program that is about to start, for "jobwire exec".
func (w *wrapper) shareVariables() {
	values := map[string]string{}
	for _, name := range w.changingVariables() {
		if value, set := os.LookupEnv(name); set {
			values[name] = value
		}
	}
	// Only these have the folder.
	if w.Together != nil || w.Keeps != "" {
		_ = container.ReplaceFile(w.variablesFile(), []byte(protocol.Encode(values))) // a shell then has the container's own
	}
}

// execBeside becomes a command, or a shell, with the variables that the container's program has.
func (w *wrapper) execBeside(command []string) container.Exit {
	if err := w.setVariables(); err != nil {
		return container.Fail(container.ExitUsage, err)
	}
	var values map[string]string
	data, _ := os.ReadFile(w.variablesFile()) // there is none before the first attempt
	_ = json.Unmarshal(data, &values)
	for _, name := range w.changingVariables() {
		if value, set := values[name]; set {
			_ = os.Setenv(name, value) // the name is valid
		}
	}
	if len(command) > 0 {
		return process.Exec(command)
	}
	if _, err := exec.LookPath("bash"); err == nil {
		return process.Exec([]string{"bash"})
	}
	return process.Exec([]string{"sh"})
}
