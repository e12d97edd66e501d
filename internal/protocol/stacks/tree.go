package stacks

import "slices"

// These are names as the kernel keeps them, in at most 15 bytes.
var (
	// utilities are programs that only start others, or wait.
	utilities = []string{
		"sh", "bash", "dash", "ash", "zsh", "env", "timeout", "tini", "dumb-init", "sleep", "tee", "tail",
		"mpirun", "mpiexec", "orterun", "orted", "prterun", "prted", "mpiexec.hydra", "hydra_pmi_proxy", "jobwire-rsh",
	}
	helperNames = []string{"pt_data_worker", "torch_shm_manag"}
)

var (
	launcherFiles = []string{
		"torch/distributed/run.py", "torch/distributed/launcher/", "torch/multiprocessing/spawn.py", "accelerate/commands/", "deepspeed/launcher/",
	}
	// serviceFiles are the main files of processes that Python starts for itself.
	serviceFiles = []string{"multiprocessing/resource_tracker.py", "multiprocessing/forkserver.py"}
)

// tree tells a member's workers from their launchers and their helpers.
type tree struct {
	all      []Process
	byPID    map[int]*Process
	children map[int][]*Process
}

func newTree(processes []Process) tree {
	t := tree{all: processes, byPID: map[int]*Process{}, children: map[int][]*Process{}}
	for i := range processes {
		p := &processes[i]
		t.byPID[p.PID] = p
		t.children[p.Parent] = append(t.children[p.Parent], p)
	}
	return t
}

// below returns a process's descendants.
func (t tree) below(p *Process) []*Process {
	found := slices.Clone(t.children[p.PID])
	for i := 0; i < len(found) && len(found) <= len(t.all); i++ {
		found = append(found, t.children[found[i].PID]...)
	}
	return found
}

// workers returns the processes to compare. A shell script stands for itself if it has started nothing but utilities.
func (t tree) workers() (workers []*Process) {
	for i := range t.all {
		if p := &t.all[i]; t.isWorker(p) {
			workers = append(workers, p)
		}
	}
	if len(workers) > 0 || slices.ContainsFunc(t.all, func(p Process) bool { return isLauncher(&p) }) {
		return workers
	}
	stopped := slices.IndexFunc(t.all, func(p Process) bool { return p.State == Stopped })
	return []*Process{&t.all[max(stopped, 0)]}
}

func (t tree) isWorker(p *Process) bool {
	if isLauncher(p) || isAncillary(p) {
		return false
	}
	owner := t.pythonAbove(p)
	if len(p.mainFrames()) == 0 {
		mayDoTheWork := func(child *Process) bool { return !isAncillary(child) }
		return owner == nil && !slices.ContainsFunc(t.below(p), mayDoTheWork)
	}
	// Lightning's first worker starts the others, with its own script.
	_, forked := p.mainFrames().sinceFork()
	if owner == nil {
		return true
	}
	return t.waitsForChild(owner) || (!forked && programOf(p) == programOf(owner))
}

// pythonAbove returns the nearest ancestor that runs Python for the user. It returns nil if a launcher comes first.
func (t tree) pythonAbove(p *Process) *Process {
	for range t.all {
		p = t.byPID[p.Parent]
		if p == nil || isLauncher(p) {
			return nil
		}
		if len(p.mainFrames()) > 0 && !isAncillary(p) {
			return p
		}
	}
	return nil
}

// waitsForChild reports whether a Python process waits for another to end.
func (t tree) waitsForChild(p *Process) bool {
	frames, _ := p.mainFrames().sinceFork()
	waits := frames.hasCalled("subprocess.py", "multiprocessing/popen_") && !frames.hasCalled("torch/utils/data/")
	return waits && slices.ContainsFunc(t.below(p), func(child *Process) bool { return child.Python != "" && !isAncillary(child) })
}

func isLauncher(p *Process) bool {
	frames, forked := p.mainFrames().sinceFork()
	// The child of torch.multiprocessing.spawn has a frame in that file too, even while it is in no code of the user's.
	return !forked && frames.hasCalled(launcherFiles...)
}

// isAncillary reports whether a process never does a program's own work.
func isAncillary(p *Process) bool {
	frames, forked := p.mainFrames().sinceFork()
	isUtility := len(frames) == 0 && slices.Contains(utilities, p.Name)
	isService := !forked && frames.hasCalled(serviceFiles...)
	return isUtility || slices.Contains(helperNames, p.Name) || isService
}
