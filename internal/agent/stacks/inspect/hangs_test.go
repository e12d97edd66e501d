package inspect

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/agent/supervisor/process"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/protocol/stacks"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/servers"
)

var hangCount = flag.Int("hangs", len(hangKinds), "how many seeded hangs to run")

var lateHangCount = flag.Int("late-hangs", len(lateStyles), "how many seeded hangs to run in which ranks block later than the call that hangs")

var lateStyles, lateFaults = []string{"handle", "future", "polling", "tensor", "thread"}, []string{"skip", "lock", "await"}

var hangKinds = []string{"lock", "read", "loop", "skip", "worker", "stop"}

const trainer = "testdata/train.py"

// hang is one job that is made to hang. With slots, each member is a torchrun with two workers.
type hang struct {
	kind                         string
	size, culprit, step, loaders int
	slots                        bool
}

func seededHang(seed int) hang {
	random := rand.New(rand.NewPCG(uint64(seed), 27))
	h := hang{kind: hangKinds[seed%len(hangKinds)], size: 2 + random.IntN(3), step: 1 + random.IntN(7), loaders: random.IntN(3), slots: seed%13 == 12}
	// Of two ranks in two collectives, nothing says which has skipped one.
	if h.kind == "skip" {
		h.size = max(h.size, 3)
	}
	if h.kind == "worker" {
		h.loaders = max(h.loaders, 1)
	}
	if h.slots {
		h.size = 4
	}
	h.culprit = random.IntN(h.size)
	return h
}

// starter starts members.
type starter struct {
	programs string
	requests io.Writer
	pids     *bufio.Scanner
	pid      int
}

func newStarter(t *testing.T, program string) *starter {
	expect.Error(t, servers.Guard(), "")
	s := &starter{programs: expect.Must(servers.Tool("pytorch")) + "/bin/"}
	cmd := exec.Command(s.programs+"python", "testdata/starter.py", program)
	cmd.Env = append(os.Environ(), "OMP_NUM_THREADS=1", "GLOO_SOCKET_IFNAME=lo")
	s.requests = expect.Must(cmd.StdinPipe())
	s.pids = bufio.NewScanner(expect.Must(cmd.StdoutPipe()))
	expect.Error(t, cmd.Start(), "")
	s.pid = cmd.Process.Pid
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return s
}

// start returns the first process of each member.
func (s *starter) start(h hang, struck string) (pids []int) {
	_, port, _ := net.SplitHostPort(servers.FreeAddress("127.0.0.1"))
	what := fmt.Sprint(h.kind, " ", h.culprit, " ", h.step, " ", h.loaders)
	for rank := range h.size {
		if !h.slots {
			fmt.Fprintln(s.requests, protocol.Encode(map[string]string{
				"HANG": what, "STRUCK": struck, "RANK": strconv.Itoa(rank), "WORLD_SIZE": strconv.Itoa(h.size), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port,
			}))
			s.pids.Scan()
			pids = append(pids, expect.Must(strconv.Atoi(s.pids.Text())))
		} else if rank < 2 {
			cmd := exec.Command("sh", "-c", `"$@"; true`, "sh", s.programs+"torchrun", "--nnodes=2", "--nproc-per-node=2", fmt.Sprint("--node-rank=", rank), "--master-addr=127.0.0.1", "--master-port="+port, trainer)
			cmd.Env = append(os.Environ(), "HANG="+what, "STRUCK="+struck, "OMP_NUM_THREADS=1", "GLOO_SOCKET_IFNAME=lo")
			expect.Must(0, cmd.Start())
			go func() { _ = cmd.Wait() }()
			pids = append(pids, cmd.Process.Pid)
		}
	}
	return pids
}

func (s *starter) stopAll() {
	for _, d := range process.Descendants() {
		if d.PID != s.pid {
			_ = syscall.Kill(d.PID, syscall.SIGKILL)
		}
	}
}

// survey compares the members whose first processes these are.
func survey(pids []int) *stacks.Report {
	all := new(Inspector).Descendants()
	var collector stacks.Collector
	for rank, pid := range pids {
		var own []stacks.Process
		for _, p := range all {
			if p.PID == pid || slices.ContainsFunc(own, func(parent stacks.Process) bool { return parent.PID == p.Parent }) {
				own = append(own, p)
			}
		}
		collector.Add(stacks.Member{Rank: rank, Name: fmt.Sprint("worker-", rank)}, stacks.Summarize(own))
	}
	return collector.Report(0, time.Time{})
}

// awaitHang stands in for the stall-timeout: it returns once the fault has struck, and no process but a busy loop runs.
func awaitHang(t *testing.T, h hang, struck string) {
	t.Helper()
	spinning := map[bool]int{true: 1}[h.kind == "loop"]
	deadline := time.Now().Add(4 * time.Minute)
	for calm := 0; calm < 10; time.Sleep(30 * time.Millisecond) {
		running := slices.DeleteFunc(process.Descendants(), func(d process.Descendant) bool { return d.State != "R" && d.State != "D" })
		calm++
		if _, err := os.Stat(struck); err != nil || len(running) > spinning {
			calm = 0
		}
		if time.Now().After(deadline) {
			t.Fatalf("%+v did not hang", h)
		}
	}
}

func TestSeededHangsThatShowLateBlameNoWrongRank(t *testing.T) {
	s := newStarter(t, "testdata/late.py")
	t.Cleanup(s.stopAll)
	named := 0
	for seed := range *lateHangCount {
		random := rand.New(rand.NewPCG(uint64(seed), 38))
		kind := lateStyles[seed%len(lateStyles)] + "-" + lateFaults[seed/len(lateStyles)%len(lateFaults)]
		h := hang{kind: kind, size: 3 + random.IntN(2), step: 1 + random.IntN(7)}
		// Rank 0 is the one that looks different while it is healthy.
		h.culprit = 1 + random.IntN(h.size-1)
		struck := filepath.Join(t.TempDir(), "struck")
		pids := s.start(h, struck)
		awaitHang(t, h, struck)
		report := survey(pids)
		s.stopAll()

		t.Logf("seed %d, %+v: %s", seed, h, report.Conclusion())
		for _, g := range report.Differing() {
			named++
			if g.Count > 1 || g.First.Rank != h.culprit || report.ShowsAHalt() {
				t.Errorf("seed %d blames a wrong rank or node: %s", seed, protocol.Encode(report))
			}
		}
	}
	t.Logf("%d of %d name the rank", named, *lateHangCount)
}

func TestSeededHangsOfPyTorchAreNamedByRankAndLine(t *testing.T) {
	s := newStarter(t, trainer)
	t.Cleanup(s.stopAll)
	right := 0
	for seed := range *hangCount {
		h := seededHang(seed)
		struck := filepath.Join(t.TempDir(), "struck")
		pids := s.start(h, struck)
		awaitHang(t, h, struck)
		report := survey(pids)
		s.stopAll()

		rank := h.culprit
		if h.slots {
			rank /= 2
		}
		for _, g := range report.Differing() {
			if g.Count > 1 || g.First.Rank != rank || (h.slots && *g.First.Worker != h.culprit) {
				t.Errorf("seed %d, %+v, names a wrong rank: %s", seed, h, report.Conclusion())
			}
		}
		namesLine := func(line int) bool { return strings.Contains(report.Conclusion(), fmt.Sprintf(" train.py:%d ", line)) }
		if report.Culprit() != nil && slices.ContainsFunc(marked(trainer, h.kind), namesLine) {
			right++
			t.Logf("seed %d: %s", seed, report.Conclusion())
		} else {
			t.Logf("seed %d, %+v, is missed: %s", seed, h, protocol.Encode(report))
		}
	}
	t.Logf("%d of %d are right", right, *hangCount)
	if 100*right < 95**hangCount {
		t.Error("that is under 95%")
	}
}
