package protocol

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/location"
)

// The commands of added containers, which take one Task.
const (
	Prepare = "prepare"
	Copy    = "copy"
	Refresh = "refresh"
	Ready   = "ready"
	Persist = "persist"
	Keep    = "keep"
	Await   = "await"
	Upload  = "record"
)

// Run is the command in front of a user's own. The others are those that the CLI runs in a pod.
const (
	Run      = "run"
	Restart  = "restart"
	Rollback = "rollback"
	Stacks   = "stacks"
	// Exec takes the flags of Run, and a command.
	Exec = "exec"
	// Processes takes the container's name.
	Processes = "processes"
)

// Task is the argument of an added container. Being in the pod's spec, it cannot change.
type Task struct {
	Version int `json:"v"`
	// Indexed says that {member} is <role>-<index> and not the pod's name.
	Indexed bool `json:"indexed,omitempty"`
	// Namespace is the value of {namespace}.
	Namespace string `json:"namespace,omitempty"`
	// Manager is the URL that takes the reports of this container, which is called Container.
	Manager   string `json:"manager,omitempty"`
	Container string `json:"container,omitempty"`
	// Memory is the container's limit.
	Memory MemoryLimit `json:"memory,omitempty"`
	// Hold waits for the rank, in a pod that could not be gated.
	Hold bool `json:"hold,omitempty"`
	// Hosts writes the files of RangesDir out in full, to HostsDir.
	Hosts bool `json:"hosts,omitempty"`
	// EtcHosts copies the kubelet's /etc/hosts to RunDir.
	EtcHosts bool `json:"etcHosts,omitempty"`
	// Install copies the agent to BinDir, or with Small, the wrapper alone.
	Install bool             `json:"install,omitempty"`
	Small   bool             `json:"small,omitempty"`
	Inputs  []location.Input `json:"inputs,omitempty"`
	Refresh time.Duration    `json:"refresh,omitempty"`
	// OneCommit says that all pods of a run read a revision on the Hub at the same commit.
	OneCommit bool `json:"oneCommit,omitempty"`
	// Wait is the barrier's timeout, or zero for no barrier.
	Wait time.Duration `json:"wait,omitempty"`
	// Tool is a folder to copy to ToolDir, out of the image that the agent runs in.
	Tool       string      `json:"tool,omitempty"`
	Output     *Output     `json:"output,omitempty"`
	Checkpoint *Checkpoint `json:"checkpoint,omitempty"`
	// Workdir is set if the new files of the programs' working folder are kept with the Output or the Checkpoint.
	Workdir *Workdir `json:"workdir,omitempty"`
	// Record is work that any sidecar can do beside its own.
	Record *Record `json:"record,omitempty"`
}

// Workdir is an input that the programs work in.
type Workdir struct {
	Path string `json:"path"`
	// Ignore has patterns for what is not kept.
	Ignore []string `json:"ignore,omitempty"`
}

// WorkdirFolder is where its new files are, in a result and below a checkpoint's URL.
const WorkdirFolder = "workdir"

// Output says what to save, and where.
type Output struct {
	To         location.Location `json:"to"`
	Containers []string          `json:"containers"`
	Always     bool              `json:"always,omitempty"`
	Timeout    time.Duration     `json:"timeout"`
	// Grace is the pod's grace period.
	Grace time.Duration `json:"grace,omitempty"`
	// IsSized says that only the last attempt's ranks save, as under jobwire.io/size.
	IsSized bool `json:"sized,omitempty"`
	// Manager is the URL that takes secret:// outputs.
	Manager string `json:"manager,omitempty"`
}

// Arg encodes the task as a container's argument, in which the kubelet finds nothing to expand.
func (t Task) Arg() string {
	t.Version = Version
	return argument(t)
}

func argument[T any](value T) string { return strings.ReplaceAll(Encode(value), "$", `\u0024`) }

// ParseTask reads what Arg wrote.
func ParseTask(arg string) (Task, error) {
	var t Task
	if err := json.Unmarshal([]byte(arg), &t); err != nil {
		return t, fmt.Errorf("reading the task: %w", err)
	}
	if t.Version != Version {
		return t, fmt.Errorf("the task has format %d and this program reads %d; use the agent image of the manager's release", t.Version, Version)
	}
	return t, nil
}

// Encode returns the JSON of a value made of strings, numbers, lists and maps, which cannot fail.
func Encode[T any](value T) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(data)
}

// Identity is who a pod is within its job.
type Identity struct {
	Job, Role, Index, Rank, Pod, Run string
}

// Placeholders returns the values of a URL's placeholders for one container of the pod.
func (t Task) Placeholders(id Identity, container string) location.Writer {
	member := id.Pod
	if t.Indexed {
		member = id.Role + "-" + id.Index
	}
	return location.Writer{Job: id.Job, Member: member, Container: container, Role: id.Role, Rank: id.Rank, Namespace: t.Namespace, Run: id.Run}
}

// Destinations returns where each container's outputs go.
func (t Task) Destinations(id Identity) map[string]location.Location {
	places := map[string]location.Location{}
	for _, container := range t.Output.Containers {
		places[container] = t.Output.To.Expand(t.Placeholders(id, container))
	}
	return places
}

// Route returns the URL of another of the manager's routes.
func (t Task) Route(path string) string { return strings.TrimSuffix(t.Manager, ReportPath) + path }
