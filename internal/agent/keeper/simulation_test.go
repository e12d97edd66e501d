package keeper

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/test/expect"
)

var histories = flag.Int("histories", 200, "how many histories to simulate")

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	m.Run()
}

// history is a job whose program saves its step in every way that programs do: a folder for each step with a file from each
// rank, pruned by rank 0 alone; a file that rank 0 overwrites; and a path that each rank writes for itself.
type history struct {
	*world
	bucket *bucket
	random *rand.Rand
	// flaky is the chance that a request fails.
	flaky float64
	step  int
	// ahead is what is left of the save that is under way.
	ahead []func()
	// spoiled has the keys that the test has damaged.
	spoiled            map[string]bool
	log                []string
	broken             string
	restores, takeover int
}

func (h *history) note(text string) { h.log = append(h.log, text) }

func (h *history) check(holds bool, rule string) {
	if !holds && h.broken == "" {
		h.broken = rule
	}
}

// faultsOf gives each party its own dice, so that the order of goroutines does not decide who is struck.
func (h *history) faultsOf(p *pod) around {
	var mutex sync.Mutex
	random := rand.New(rand.NewPCG(h.random.Uint64(), 0))
	return func(request string, do func() error) error {
		mutex.Lock()
		roll, event := random.Float64(), random.IntN(8)
		mutex.Unlock()
		switch committing := p == nil && strings.HasPrefix(request, "put") && strings.Contains(request, "/generations/"); {
		case roll < h.flaky/2:
			return errFault
		case roll < h.flaky:
			_ = do()
			return errFault
		case h.flaky == 0 || event > 0 || p != nil:
		// The leader's node freezes at the worst moment, and wakes when its successor is at work.
		case committing:
			h.takeover++
			h.note("the leader freezes")
			h.resize(len(h.pods))
			h.restart()
			h.finishSave(h.random.IntN(2) == 0)
			h.pass(10 * time.Second)
		// The program goes on while its last save is being sent.
		case strings.HasPrefix(request, "list") && h.pods[0].program.State == protocol.ProgramRunning:
			h.work()
		}
		return do()
	}
}

func (h *history) work() {
	if len(h.ahead) == 0 {
		h.planSave()
	}
	h.ahead[0]()
	h.ahead = h.ahead[1:]
}

func (h *history) finishSave(another bool) {
	for another || len(h.ahead) > 0 {
		h.work()
		another = false
	}
}

func (h *history) planSave() {
	h.step++
	step, first := h.step, h.pods[0]
	h.note(fmt.Sprint("saving step ", step))
	// Two steps never write files of one size, since nothing else would tell them apart within a tick of the clock.
	pad := strings.Repeat(".", step)
	h.ahead = []func(){func() { first.write("model", fmt.Sprint(step, pad)) }}
	for rank, p := range h.pods {
		h.ahead = append(h.ahead, func() { p.write(fmt.Sprintf("step-%d/shard-%d", step, rank), strconv.Itoa(step)) }, func() { p.write("state", fmt.Sprint(step, "/", rank, pad)) })
	}
	h.random.Shuffle(len(h.ahead), func(i, j int) { h.ahead[i], h.ahead[j] = h.ahead[j], h.ahead[i] })
	h.ahead = append(h.ahead, func() {
		_ = os.RemoveAll(first.file(fmt.Sprint("step-", step-2)))
	})
}

// newestWhole reads each generation as an outsider would, and returns the step of the newest that is whole, or -1 if all are damaged.
func (h *history) newestWhole() (step int) {
	place := h.place(func(_ string, do func() error) error { return do() })
	for i, number := range expect.Must(place.Numbers(context.Background())) {
		folder := &pod{path: expect.Must(os.MkdirTemp(h.home, "reader"))}
		root := expect.Must(os.OpenRoot(folder.path))
		g, err := place.Generation(context.Background(), number)
		if err == nil {
			err = place.Stage(context.Background(), root, g.Entries)
		}
		if err == nil {
			err = place.Download(context.Background(), root, g.View(checkpoint.Nobody, false))
		}
		root.Close()
		// A leader that was frozen may commit a generation whose parent has been pruned. It is never the newest.
		if h.check(err == nil || len(h.spoiled) > 0 || (i > 0 && h.takeover > 0), fmt.Sprint("a generation that is kept is damaged: ", err)); err == nil {
			return h.stepIn(folder, 0, g.Members)
		}
		step = -1
	}
	return step
}

// stepIn checks that a folder has the whole of one step, and returns that.
func (h *history) stepIn(p *pod, rank, writers int) int {
	files := " " + strings.ReplaceAll(p.files(), ".", "") + " "
	_, rest, _ := strings.Cut(files, " model=")
	digits, _, _ := strings.Cut(rest, " ")
	step, _ := strconv.Atoi(digits)
	if step == 0 {
		h.check(strings.TrimSpace(files) == "", "a folder with no generation is not empty:"+files)
		return 0
	}
	if rank >= writers {
		rank = 0
	}
	whole := strings.Contains(files, fmt.Sprintf(" state=%d/%d ", step, rank)) && !strings.Contains(files, fmt.Sprint("step-", step+1))
	for writer := range writers {
		whole = whole && strings.Contains(files, fmt.Sprintf(" step-%d/shard-%d=%[1]d ", step, writer))
	}
	h.check(whole && !strings.Contains(files, fmt.Sprintf("step-%d/shard-0", step-2)), fmt.Sprintf("rank %d has no whole step:%s", rank, files))
	return step
}

// restart runs the leader until the next attempt has begun, and checks what each member has got.
func (h *history) restart() {
	h.ahead = nil
	h.ask()
	for tries, attempt := 0, h.attempt; !h.released() && h.broken == ""; tries++ {
		if h.pass(10 * time.Second); h.attempt != attempt {
			return
		}
		// Rightly, the attempt waits. Its user gives up on the store, and begins again.
		if strings.Contains(h.trouble, "every generation is damaged") {
			h.check(h.newestWhole() < 0, "the attempt waits although a generation is whole")
			clear(h.bucket.objects)
			h.resize(len(h.pods))
			h.ask()
			attempt = h.attempt
		}
		h.check(tries < 1000, "the attempt never starts: "+h.trouble)
	}
	if h.broken != "" {
		return
	}
	first := h.pods[0]
	h.step = h.stepIn(first, 0, first.base.Members)
	h.note(fmt.Sprintf("attempt %d has step %d of generation %d, with %d members", h.attempt.Number, h.step, first.Base, len(h.pods)))
	for rank, p := range h.pods {
		h.check(p.Base == first.Base && h.stepIn(p, rank, first.base.Members) == h.step, "members have different generations")
		h.check(p.notice.Resumed == (h.step > 0), "JOBWIRE_RESUMED is wrong")
	}
	h.restores++
	h.check(h.step >= h.newestWhole(), "a newer generation is whole")
}

func (h *history) strike() {
	victim := h.random.IntN(len(h.pods))
	kind := []string{"crash", "crash", "eviction", "lost node", "suspension", "sidecar", "damage"}[h.random.IntN(7)]
	h.note(fmt.Sprint(kind, " of ", victim))
	switch kind {
	case "sidecar":
		h.bootSidecar(victim)
		return
	case "damage":
		if keys := slices.Sorted(maps.Keys(h.bucket.objects)); len(keys) > 0 {
			key := keys[h.random.IntN(len(keys))]
			h.bucket.objects[key], h.spoiled[key] = nil, true
		}
		h.allSay(protocol.ProgramFailed, false)
	case "eviction", "suspension":
		// Some programs finish their save and exit 0. Others die in the middle of it.
		if h.allSay(protocol.ProgramStopping, true); h.random.IntN(2) == 0 {
			h.finishSave(true)
			h.allSay(protocol.ProgramQuit, true)
		} else {
			h.allSay(protocol.ProgramFailed, true)
		}
	default:
		h.allSay(protocol.ProgramFailed, false)
	}
	// However long a crashed save lies quiet, it is no generation.
	for attempt, i := h.attempt, h.random.IntN(3); i > 0 && kind != "lost node"; i-- {
		if h.pass(time.Minute); h.attempt != attempt {
			return
		}
	}
	if kind == "suspension" {
		h.resize(1 + h.random.IntN(3))
	} else if kind != "crash" {
		h.replace(victim)
	}
	h.restart()
}

func simulate(seed uint64, home string) *history {
	b := &bucket{objects: map[string][]byte{}}
	h := &history{world: newWorld(home, b), bucket: b, random: rand.New(rand.NewPCG(seed, 1)), spoiled: map[string]bool{}}
	h.faults, h.flaky, h.Keep = h.faultsOf, []float64{0, 0.01, 0.06}[h.random.IntN(3)], 1+h.random.IntN(3)
	h.resize(1 + h.random.IntN(3))
	h.restart()
	for i := 0; i < 25 && h.broken == ""; i++ {
		switch h.random.IntN(6) {
		case 0:
			h.strike()
		case 1:
			h.work()
			h.pass(time.Second)
		default:
			h.finishSave(h.random.IntN(2) == 0)
			h.pass(10 * time.Second)
		}
		// A save never pauses for as long as the quiet time.
		if h.newestWhole(); len(h.ahead) > 0 {
			h.work()
		}
	}
	h.flaky = 0
	h.allSay(protocol.ProgramFailed, false)
	h.restart()
	h.finishSave(true)
	h.allSay(protocol.ProgramSucceeded, false)
	h.pass(0)
	h.check(h.pods[0].notice.Settled && h.newestWhole() == h.step, "the last save is in no generation: "+h.trouble)
	return h
}

func TestSimulatedHistories(t *testing.T) {
	var group errgroup.Group
	var mutex sync.Mutex
	restores, takeovers, home := 0, 0, t.TempDir()
	// Most of a history's time is spent waiting for the clock that stamps files.
	group.SetLimit(16)
	for seed := uint64(0); seed < uint64(*histories) && !t.Failed(); seed++ {
		group.Go(func() error {
			folder := expect.Must(os.MkdirTemp(home, ""))
			h := simulate(seed, folder)
			mutex.Lock()
			defer mutex.Unlock()
			if restores, takeovers = restores+h.restores, takeovers+h.takeover; h.broken != "" {
				t.Errorf("seed %d, with faults at %v: %s\n%s", seed, h.flaky, h.broken, strings.Join(h.log[max(len(h.log)-12, 0):], "\n"))
			}
			return os.RemoveAll(folder)
		})
	}
	expect.Error(t, group.Wait(), "")
	if t.Logf("%d histories, %d restores, %d leaders frozen as they committed", *histories, restores, takeovers); takeovers == 0 {
		t.Error("no leader was ever frozen")
	}
}
