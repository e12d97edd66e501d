package result

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
)

// history lets the requests of writers and readers through one at a time, in a seeded order.
type history struct {
	store   memory
	random  *rand.Rand
	mutex   sync.Mutex
	waiting []request
	log     []string
}

type request struct {
	name  string
	actor int
	leave chan error
}

var errCut = errors.New("cut off")

// as returns the store as one actor sees it.
func (h *history) as(actor int) memory {
	m := h.store
	m.before = func(name string) error {
		r := request{fmt.Sprint(actor, " ", name), actor, make(chan error)}
		h.mutex.Lock()
		h.waiting = append(h.waiting, r)
		h.mutex.Unlock()
		return <-r.leave
	}
	return m
}

// play runs the actors to their ends. Each gets as many requests as its budget, and check is called after each.
func (h *history) play(budgets []int, check func()) {
	// An actor keeps the turn for a while, as when the other's node is cut off.
	stickiness, turn := h.random.Float64(), 0
	// An actor that has lost a race pauses. The clock is not the real one.
	unstage := func() {
		time.Sleep(2 * time.Second)
		synctest.Wait()
	}
	for unstage(); len(h.waiting) > 0; unstage() {
		check()
		slices.SortFunc(h.waiting, func(a, b request) int { return strings.Compare(a.name, b.name) })
		i := h.random.IntN(len(h.waiting))
		if own := slices.IndexFunc(h.waiting, func(r request) bool { return r.actor == turn }); own >= 0 && h.waiting[i].actor != turn && h.random.Float64() < stickiness {
			i = own
		}
		r := h.waiting[i]
		h.waiting = slices.Delete(h.waiting, i, i+1)
		h.log = append(h.log, r.name)
		turn = r.actor
		budgets[r.actor]--
		if budgets[r.actor] < 0 {
			r.leave <- errCut
		} else {
			r.leave <- nil
		}
	}
	check()
}

// contents share some names and some bytes, and each has a name of its own.
var contents = []files{
	{"all": "0", "same": "s", "a/01": "0", "only0": "0"},
	{"all": "1", "same": "s", "a/01": "1", "b/12": "1", "only1": "1"},
	{"all": "2", "same": "s", "b/12": "2", "only0": "2"},
}

// peek reads what is there at this moment, with no file system.
func peek(m memory) (files, error) {
	listing, err := m.at(main0).List(context.Background())
	if err != nil {
		return nil, err
	}
	found := files{}
	for _, f := range listing.Files {
		found[f.Path] = cmp.Or(m.data[f.Staged], m.data[f.Key])
	}
	return found, nil
}

// whose returns the index among contents of what was read, or -1.
func whose(found files) int {
	return slices.IndexFunc(contents, func(content files) bool { return maps.Equal(content, found) })
}

const never = math.MaxInt

// race plays one history of pods 1 and 2, with or without an old result, and returns how many requests were made.
func race(t *testing.T, roots []*os.Root, seed uint64, old bool, budgets [2]int) (requests int) {
	synctest.Test(t, func(t *testing.T) {
		h := &history{store: newMemory(nil), random: rand.New(rand.NewPCG(seed, 0))}
		fail := func(format string, found int) {
			t.Fatalf("seed %d, old %t, budgets %v: %s\n%s", seed, old, budgets, fmt.Sprintf(format, found), strings.Join(h.log, "\n"))
		}
		newest := -1
		if old {
			expect.Error(t, pod{run: "old"}.saveFrom(t.Context(), h.store.at(main0), roots[0]), "")
		}
		var errs [3]error
		for i := 1; i <= 2; i++ {
			go func() { errs[i] = pod{number: i}.saveFrom(t.Context(), h.as(i).at(main0), roots[i]) }()
		}
		var slow read
		if seed%8 == 1 {
			go func() { slow = load(t, h.as(0).at(main0)) }()
		}
		h.play([]int{never, budgets[0], budgets[1]}, func() {
			switch found, err := peek(h.store); {
			case err != nil && (old || newest >= 0):
				fail("the result of pod %d is gone: "+err.Error(), newest)
			case err == nil && whose(found) < max(newest, 0):
				fail("after the result of pod %d, there is "+fmt.Sprint(found), newest)
			case err == nil:
				newest = whose(found)
			}
		})
		if slow.Files != nil && whose(slow.Files) < 0 {
			fail("%d: a slow reader got "+fmt.Sprint(slow.Files), 0)
		}
		for i := 1; i <= 2; i++ {
			if errs[i] == nil && newest < i {
				fail("pod %d was told that it had saved", i)
			}
		}
		if budgets == [2]int{never, never} {
			plain := h.store.plain()
			if errs[2] != nil || !maps.Equal(plain, contents[2]) {
				fail("pod %d did not win cleanly: "+fmt.Sprint(errs[2], plain), 2)
			}
		}
		// Whatever was left, the next pod saves, and nothing of jobwire's own stays but the manifest.
		expect.Error(t, pod{number: 3}.saveFrom(t.Context(), h.store.at(main0), roots[0]), "")
		for name, data := range h.store.plain() {
			if want, has := contents[0][name]; strings.HasPrefix(name, protocol.ReservedPrefix) || (has && data != want) {
				fail("after pod %d, there is "+name+" with "+data, 3)
			}
		}
		requests = len(h.log)
	})
	return requests
}

func TestAReaderGetsOneWholeResultHoweverSavesAreCutAndInterleaved(t *testing.T) {
	roots := []*os.Root{folder(t, contents[0]), folder(t, contents[1]), folder(t, contents[2])}
	for _, old := range []bool{false, true} {
		for steps := range race(t, roots, 0, old, [2]int{never, 0}) {
			race(t, roots, 0, old, [2]int{steps, 0})
		}
		for seed := range uint64(400) {
			budgets, random := [2]int{never, never}, rand.New(rand.NewPCG(seed, 1))
			for i := range budgets {
				if random.IntN(3) == 0 {
					budgets[i] = random.IntN(40)
				}
			}
			race(t, roots, seed, old, budgets)
			if t.Failed() {
				return
			}
		}
	}
}

func TestASaveOutlivesTheLossOfAnyAnswer(t *testing.T) {
	for _, old := range []bool{false, true} {
		for lost, reached := int32(1), true; reached; lost++ {
			synctest.Test(t, func(t *testing.T) {
				m := newMemory(nil)
				if old {
					expect.Error(t, pod{run: "old"}.save(t, m.at(main0), contents[0]), "")
				}
				var answers atomic.Int32
				m.after = func() error {
					if answers.Add(1) == lost {
						return io.ErrUnexpectedEOF
					}
					return nil
				}
				expect.Error(t, pod{number: 1}.save(t, m.at(main0), contents[1]), "")
				expect.Equal(t, m.plain(), contents[1])
				reached = answers.Load() >= lost
			})
		}
	}
}
