package supervisor

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/supervisor/process"
	"jobwire.io/jobwire/internal/protocol"
)

// launchers put the job's flags in front of a launcher's own, which so win.
var launchers = map[string]func(args []string, on machine) []string{protocol.Accelerate: forAccelerate, protocol.DeepSpeed: forDeepSpeed}

// machine is a pod's place among those of its framework.
type machine struct {
	rank, count, slots, leader, port string
	accelerated                      bool
}

func thisMachine() machine {
	return machine{
		rank: os.Getenv("PET_NODE_RANK"), count: os.Getenv("PET_NNODES"), slots: os.Getenv("PET_NPROC_PER_NODE"), leader: os.Getenv("MASTER_ADDR"), port: os.Getenv("MASTER_PORT"),
		accelerated: process.SeesAccelerator(),
	}
}

// needsCPUVariable reports whether Accelerate would take several processes for separate jobs.
func (m machine) needsCPUVariable() bool { return !m.accelerated && (m.count != "1" || m.slots != "1") }

func forAccelerate(args []string, on machine) []string {
	if len(args) == 0 || args[0] != "launch" {
		return args
	}
	count, _ := strconv.Atoi(on.count)
	slots, _ := strconv.Atoi(on.slots)
	flags := []string{"launch", "--num_machines", on.count, "--machine_rank", on.rank, "--main_process_ip", on.leader, "--main_process_port", on.port, "--num_processes", strconv.Itoa(count * max(slots, 1))}
	// With DeepSpeed it would otherwise log in to the other pods, by pdsh.
	flags = append(flags, "--deepspeed_multinode_launcher", "standard")
	chosen := slices.ContainsFunc(args, func(arg string) bool {
		return slices.Contains([]string{"--cpu", "--multi_gpu", "--tpu", "--use_deepspeed", "--use_fsdp"}, "--"+strings.ReplaceAll(strings.TrimPrefix(arg, "--"), "-", "_"))
	})
	// On CPUs, it joins the others only if it is told that there is nothing better.
	if !on.accelerated && !chosen {
		flags = append(flags, "--cpu")
	}
	return append(flags, args[1:]...)
}

func forDeepSpeed(args []string, on machine) []string {
	return append([]string{"--no_ssh", "--node_rank", on.rank, "--master_addr", on.leader, "--master_port", on.port}, args...)
}

// launcherFolders have the links, and go in front of PATH.
func launcherFolders(names []string) (folders []string) {
	for _, name := range names {
		folders = append(folders, path.Join(protocol.LaunchersDir, name))
	}
	return folders
}

// withLauncherFlags is for a command that names a launcher by its path, and so passes the links by.
func withLauncherFlags(names, words []string) []string {
	for _, name := range names {
		if len(words) > 0 && path.Base(words[0]) == name && words[0] != name {
			return append(words[:1:1], launchers[name](words[1:], thisMachine())...)
		}
	}
	return words
}

// runLauncher is the wrapper under a launcher's name. It makes way for the real one.
func runLauncher(name string, args []string) int {
	folders := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(folder string) bool { return folder == path.Join(protocol.LaunchersDir, name) })
	if err := os.Setenv("PATH", strings.Join(folders, ":")); err != nil {
		return container.Fail(protocol.ExitCannotRun, err).Report("")
	}
	words := append([]string{name}, launchers[name](args, thisMachine())...)
	// The user's own arguments are left out, since they may be secret.
	added := words[:len(words)-max(len(args)-1, 0)]
	fmt.Fprintln(os.Stderr, protocol.MessagePrefix+strings.Join(added, " "), "…")
	return process.Exec(words).Report("")
}
