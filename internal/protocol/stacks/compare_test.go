package stacks

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"jobwire.io/jobwire/test/expect"
)

// stack reads "FILE:LINE:FUNCTION" for each frame. A file with a slash, or one of Python's own, is a library's.
func stack(text string) (frames Frames) {
	for _, frame := range strings.Fields(text) {
		parts := strings.Split(frame, ":")
		folder := "/code/"
		if strings.Contains(parts[0], "/") || slices.Contains([]string{"threading.py", "subprocess.py"}, parts[0]) {
			folder = "/opt/lib/python3.12/site-packages/"
		}
		frames = append(frames, NewFrame(folder+parts[0], expect.Must(strconv.Atoi(parts[1])), parts[2]))
	}
	return frames
}

func python(main string, others ...string) Process {
	p := Process{Name: "python", Python: "3.12", State: Idle, Threads: []Thread{{stack(main)}}}
	for _, other := range others {
		p.Threads = append(p.Threads, Thread{stack(other)})
	}
	return p
}

func in(state State, p Process) Process { p.State = state; return p }

func moving(p Process) Process { p.Moving = true; return in(Busy, p) }

// chain makes each process the child of the one before.
func chain(processes ...Process) []Process {
	for i := range processes {
		processes[i].Parent, processes[i].PID = i+1, i+2
	}
	return processes
}

const (
	allReduce = "torch/distributed/distributed_c10d.py:2900:all_reduce torch/distributed/c10d_logger.py:81:wrapper train.py:88:step"
	barrier   = "torch/distributed/distributed_c10d.py:4800:barrier torch/distributed/c10d_logger.py:81:wrapper train.py:99:main"
	reading   = "data.py:41:next_shard train.py:80:step"
	loading   = "threading.py:1:wait torch/utils/data/dataloader.py:1:_try_get_data train.py:79:step"
	joining   = "threading.py:1:join train.py:5:main"
	forked    = " multiprocessing/process.py:1:_bootstrap torch/utils/data/dataloader.py:1:__iter__ train.py:79:step"
	torchrun  = "torch/distributed/elastic/agent/server/api.py:1:_invoke_run torch/distributed/run.py:1:main torchrun:8:<module>"
)

func loader(frames string) Process {
	p := python(frames + " torch/utils/data/_utils/worker.py:1:_worker_loop" + forked)
	p.Name = "pt_data_worker"
	return p
}

func compare(members ...[]Process) *Report {
	var c Collector
	for rank, processes := range members {
		summary := Summarize(processes)
		if processes == nil {
			summary.Absence = Finished
		}
		c.Add(Member{Rank: rank, Name: fmt.Sprint("worker-", rank)}, summary)
	}
	return c.Report(0, time.Time{})
}

func TestWhoDiffers(t *testing.T) {
	one := func(p Process) []Process { return chain(p) }
	waits := one(python(allReduce))
	sh := Process{Name: "sh", State: Idle}
	solver := func(state State) []Process {
		return chain(sh, Process{Name: "solver", State: state, KernelWait: "pipe_read"})
	}
	const none, several = "nothing differs", "the ranks are in several places, and none stands out"
	for name, c := range map[string]struct {
		members [][]Process
		want    string
	}{
		"one does not wait":      {[][]Process{waits, one(python(reading))}, "rank 1 (worker-1) differs: it is in data.py:41 next_shard"},
		"most do not wait":       {[][]Process{waits, one(python(reading)), one(python(reading))}, several},
		"another collective":     {[][]Process{waits, one(python(barrier)), waits}, "rank 1 (worker-1) differs: it waits in barrier, from train.py:99 main"},
		"two collectives of two": {[][]Process{waits, one(python(barrier))}, several},
		"all wait":               {[][]Process{waits, waits}, none},
		"rank 0 has more":        {[][]Process{chain(python(allReduce, "log.py:3:upload"), python("wandb/service.py:1:serve")), waits, waits}, none},
		"launchers and helpers":  {[][]Process{chain(sh, python(torchrun), python(allReduce), loader("multiprocessing/queues.py:1:get")), waits, waits}, none},
		"a script that launches": {slices.Repeat([][]Process{chain(python("subprocess.py:1:wait go.py:3:main"), python(allReduce))}, 2), none},
		"a worker that launches": {[][]Process{waits, waits, chain(python("subprocess.py:1:wait train.py:3:main"), python("prepare.py:1:main"))}, "rank 2 (worker-2) differs: it is in train.py:3 main, inside subprocess.py:1 wait"},
		"stopped while it waits": {[][]Process{waits, one(in(Stopped, python(allReduce)))}, "rank 1 (worker-1) differs: it is stopped by a signal, in train.py:88 step, inside torch/distributed/distributed_c10d.py:2900 all_reduce"},
		"a stuck loader":         {[][]Process{waits, chain(python(loading), loader("data.py:9:__getitem__"))}, "rank 1 (worker-1) differs: it is in data.py:9 __getitem__, in a DataLoader worker for which train.py:79 step waits"},
		"a stopped loader":       {[][]Process{waits, chain(python(loading), in(Stopped, loader("")))}, "rank 1 (worker-1) differs: it waits in train.py:79 step for a DataLoader worker that is stopped by a signal"},
		"one has finished":       {[][]Process{waits, waits, nil}, "rank 2 (worker-2) differs: it has finished"},
		"one has not finished":   {[][]Process{nil, one(python(reading))}, "rank 1 (worker-1) differs: it is in data.py:41 next_shard"},
		"all run":                {[][]Process{one(moving(python(reading))), one(moving(python(allReduce)))}, "nothing differs: no rank stays on one line"},
		"most run":               {[][]Process{one(moving(python(reading))), one(moving(python(allReduce))), one(python(reading))}, several},
		"all spin in one loop":   {[][]Process{one(in(Busy, python("train.py:1:f"))), one(in(Busy, python("train.py:1:f"))), one(in(Busy, python("train.py:2:f")))}, several},
		"others spin for a GPU":  {[][]Process{one(in(Busy, python("train.py:1:f"))), one(in(Busy, python("train.py:1:f"))), one(python(reading))}, "rank 2 (worker-2) differs: it is in data.py:41 next_shard"},
		"another program":        {[][]Process{waits, waits, one(python("evaluate.py:1:main"))}, several},
		"threads that are joined": {
			[][]Process{one(python(joining, "log.py:3:upload", "train.py:7:work")), one(python(joining, "train.py:7:work")), one(python(joining, "train.py:8:work"))},
			"rank 2 (worker-2) differs: it is in train.py:8 work, in a thread for which train.py:5 main waits",
		},
		"no Python": {[][]Process{solver(Busy), solver(Busy), solver(Idle)}, `rank 2 (worker-2) differs: it is idle in "solver" (pipe_read)`},
		"a script":  {[][]Process{chain(sh, Process{Name: "sleep", State: Idle}), chain(sh), chain(sh)}, "nothing differs in what the kernel shows"},
		"unread": {
			[][]Process{waits, chain(python(torchrun), Process{Name: "python", State: Blocked, KernelWait: "nfs_wait", Unread: "it is locked"})},
			`rank 1 (worker-1) differs: it is blocked in "python" (nfs_wait), with no stack since it is locked`,
		},
	} {
		t.Run(name, func(t *testing.T) { expect.Equal(t, compare(c.members...).Conclusion(), c.want) })
	}
}

func TestARankThatMayBeWaitingIsNotBlamedForItsLine(t *testing.T) {
	const backward = "torch/autograd/graph.py:1:_engine_run_backward train.py:70:step"
	const nobody = "the ranks are in several places, and none stands out; a rank may be waiting for a GPU or a peer, later than the call that hangs"
	const eventLoop = "asyncio/base_events.py:1:run_forever train.py:9:<module>"
	onGPU := func(p Process) Process { p.Accelerated = true; return p }
	awaiting := python("train.py:72:step")
	awaiting.Awaits = true
	for name, c := range map[string]struct {
		first      []Process
		want       string
		blamesNode bool
	}{
		"loss.item()":        {chain(onGPU(in(Busy, python("train.py:72:step")))), nobody, false},
		"another collective": {chain(onGPU(python(barrier))), nobody, false},
		"a handle":           {chain(awaiting), nobody, false},
		"a thread":           {chain(python(joining, "torch/distributed/distributed_c10d.py:1:all_reduce")), nobody, false},
		"a coroutine":        {chain(python(eventLoop)), "the ranks are in several places, and none stands out; the coroutines that wait in asyncio's event loop cannot be seen", false},
		"a stuck loader":     {chain(onGPU(python(loading)), loader("data.py:9:__getitem__")), "rank 0 (worker-0) differs: it is in data.py:9 __getitem__, in a DataLoader worker for which train.py:79 step waits", false},
		"a line on a CPU":    {chain(python(reading)), "rank 0 (worker-0) differs: it is in data.py:41 next_shard", false},
		"a dead disk":        {chain(onGPU(in(Blocked, python(reading)))), "rank 0 (worker-0) differs: it is blocked by a device or a file system, in data.py:41 next_shard", true},
	} {
		t.Run(name, func(t *testing.T) {
			report := compare(c.first, chain(python(backward)), chain(python(backward)))
			expect.Equal(t, report.Conclusion(), c.want)
			expect.Equal(t, report.Culprit() != nil && report.ShowsAHalt(), c.blamesNode)
		})
	}
}

func TestAMemberThatDoesNotAnswerIsNotBlamed(t *testing.T) {
	var c Collector
	for rank, summary := range []Summary{Summarize(chain(python(allReduce))), Summarize(chain(python(allReduce))), {Absence: Unanswered}} {
		c.Add(Member{Rank: rank}, summary)
	}
	expect.Equal(t, c.Report(0, time.Time{}).Conclusion(), "nothing differs among the ranks that answered")
}

func TestAReportOfAnySizeKeepsWhoDiffersAndFitsItsLimit(t *testing.T) {
	members := make([][]Process, 1000)
	deep := strings.Repeat(" "+strings.Repeat("x", 100)+"/y.py:1:f", 500)
	for line := range 50 {
		processes := chain(python(fmt.Sprint("torch/distributed/c.py:", line, ":recv", deep, " train.py:1:main")))
		for rank := line; rank < len(members); rank += 50 {
			members[rank] = processes
		}
	}
	members[777] = chain(python(reading + deep + " train.py:1:main"))
	report := compare(members...)
	expect.Equal(t, report.Culprit().Rank, 777)
	expect.Equal(t, len(report.Groups)+report.Omitted, 51)
	expect.Equal(t, report.Groups[0].RankList(), "0, 50, 100, 150, …")
	expect.Equal(t, len(encode(report)) <= MaxReport, true)
}

// Reports are stored, so every later release must read this.
func TestFormat1IsReadWhole(t *testing.T) {
	const stored = `{"v":1,"attempt":2,"taken":"2026-01-02T03:04:05Z","groups":[{"count":1,"ranks":[[3,3]],` +
		`"first":{"rank":3,"name":"worker-3","container":"main","node":"n","worker":7,"lastOutput":"2026-01-02T03:00:00Z"},` +
		`"program":"train.py","state":"idle","kernelWait":"futex","unread":"why","frames":[{"file":"a.py","line":1,"function":"f","library":true}],"moving":true,"launches":true,` +
		`"helpers":[{"kind":"thread","stopped":true,"frames":[{"file":"/b.py","line":2,"function":"g"}]}],"absence":"finished","differs":true}],"omitted":4}`
	expect.Equal(t, encode(expect.Must(Parse([]byte(stored)))), stored)
	_, err := Parse([]byte(`{"v":2}`))
	expect.ErrorWith(t, err, "format 2")
}
