package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/volume"
	"jobwire.io/jobwire/test/expect"
)

// save commits a generation whose files a and b each hold its number.
func save(t *testing.T, place Place, number int) *Generation {
	g := &Generation{Number: number, Parent: number - 1, SnapshotID: fmt.Sprint("s", number), Namespace: "ns", Job: "job", Members: 1}
	for _, name := range []string{"a", "b"} {
		entries := []Entry{{Path: name, Kind: File, Mode: 0o644, Size: 1}}
		expect.Error(t, place.Upload(t.Context(), Upload{Number: number, Entries: entries, Known: &Known{}, Read: func(_ int, buffer []byte, _ int64) error {
			copy(buffer, fmt.Sprint(number))
			return nil
		}}), "")
		g.Entries = append(g.Entries, entries...)
	}
	expect.Error(t, place.Commit(t.Context(), g), "")
	return g
}

func withSaves(t *testing.T, count int) (Place, string) {
	place, folder := folderPlace(t)
	for number := 1; number <= count; number++ {
		save(t, place, number)
	}
	return place, folder
}

// contentOf returns the files a and b, or the error.
func contentOf(t *testing.T, place Place, choice location.Choice) string {
	to := expect.Must(os.OpenRoot(t.TempDir()))
	defer to.Close()
	if _, _, err := place.Use(t.Context(), choice, func(at Place, g *Generation) error { return at.Download(t.Context(), to, g.Entries) }); err != nil {
		return err.Error()
	}
	return string(expect.Must(to.ReadFile("a"))) + string(expect.Must(to.ReadFile("b")))
}

var errInterrupted = retry.Permanent(errors.New("interrupted"))

// gatedStore asks its gate before each write.
type gatedStore struct {
	store.Store
	gate func() error
}

func (s gatedStore) pass(write func() error) error {
	if err := s.gate(); err != nil {
		return err
	}
	return write()
}

func (s gatedStore) Put(ctx context.Context, key string, content *io.SectionReader, expected store.Version) error {
	return s.pass(func() error { return s.Store.Put(ctx, key, content, expected) })
}

func (s gatedStore) Copy(ctx context.Context, from store.Object, key string) error {
	return s.pass(func() error { return s.Store.Copy(ctx, from, key) })
}

func (s gatedStore) Delete(ctx context.Context, key string, expected store.Version) error {
	return s.pass(func() error { return s.Store.Delete(ctx, key, expected) })
}

func (s gatedStore) DeleteAll(ctx context.Context, keys []string) error {
	return store.DeleteEach(ctx, s, keys)
}

// atEachWrite runs a test for each number of writes after which something happens, until a command needs no more than that.
// The test passes the place through gated, and says what happens before each later write.
func atEachWrite(t *testing.T, test func(gated func(Place, func() error) Place)) {
	for allowed, reached := int32(0), true; reached; allowed++ {
		var writes atomic.Int32
		test(func(place Place, happen func() error) Place {
			place.Retrying = store.WithRetry(gatedStore{place.Store, func() error {
				if writes.Add(1) <= allowed {
					return nil
				}
				return happen()
			}}, 0)
			return place
		})
		reached = writes.Load() > allowed
		if allowed == 0 && !reached {
			t.Fatal("nothing was written")
		}
	}
}

func interrupt() error { return errInterrupted }

// pinFirst pins generation 1 as "good".
func pinFirst(t *testing.T, place Place) error {
	_, _, err := place.Pin(t.Context(), "good", location.Choice{Generation: 1})
	return err
}

func rollBack(t *testing.T, place Place, choice location.Choice) error {
	r, err := place.PrepareRollback(t.Context(), protocol.RollbackTarget{Choice: choice})
	if err != nil {
		return err
	}
	return r.Commit(t.Context(), place)
}

func expectOneOf(t *testing.T, got string, want ...string) {
	t.Helper()
	if !slices.Contains(want, got) {
		t.Errorf("want one of %q, got %q", want, got)
	}
}

func TestAPinThatIsInterruptedIsWholeOrAbsentAndCanBeRepeated(t *testing.T) {
	atEachWrite(t, func(gated func(Place, func() error) Place) {
		place, folder := withSaves(t, 2)
		_ = pinFirst(t, gated(place, interrupt))
		expectOneOf(t, contentOf(t, place, location.Choice{Pin: "good"}), "11", "there is no pin good, and no other")
		expect.Error(t, pinFirst(t, place), "")
		expect.Equal(t, contentOf(t, place, location.Choice{Pin: "good"}), "11")
		expect.Equal(t, len(expect.Must(filepath.Glob(folder+"/pins/good/data/*"))), 0)
	})
}

func TestAPinOfAGenerationThatIsPrunedMeanwhileIsWholeOrFails(t *testing.T) {
	atEachWrite(t, func(gated func(Place, func() error) Place) {
		place, _ := withSaves(t, 1)
		newest := save(t, place, 2)
		prune := sync.OnceValue(func() error { return place.Prune(t.Context(), newest, location.Retention{Keep: 1}) })
		want := "11"
		if err := pinFirst(t, gated(place, prune)); err != nil {
			expect.Equal(t, strings.Contains(err.Error(), "has just been pruned"), true)
			want = "there is no pin good, and no other"
		}
		expect.Equal(t, contentOf(t, place, location.Choice{Pin: "good"}), want)
	})
}

func TestAPinAtAnyStepOfAPruningIsWholeOrFails(t *testing.T) {
	atEachWrite(t, func(gated func(Place, func() error) Place) {
		place, _ := withSaves(t, 1)
		newest := save(t, place, 2)
		want := "there is no pin good, and no other"
		pin := sync.OnceFunc(func() {
			if pinFirst(t, place) == nil {
				want = "11"
			}
		})
		pinning := gated(place, func() error {
			pin()
			return nil
		})
		expect.Error(t, pinning.Prune(t.Context(), newest, location.Retention{Keep: 1}), "")
		expect.Equal(t, contentOf(t, place, location.Choice{Pin: "good"}), want)
	})
}

func TestAnUnpinDeletesTheObjectsThatOnlyItsPinNeeds(t *testing.T) {
	place, folder := withSaves(t, 1)
	objects := func() int { return len(expect.Must(os.ReadDir(folder + "/data"))) }
	expect.Error(t, pinFirst(t, place), "")
	_, _, err := place.Pin(t.Context(), "again", location.Choice{Pin: "good"})
	expect.Error(t, err, "")
	expect.Error(t, place.Prune(t.Context(), save(t, place, 2), location.Retention{Keep: 1}), "")
	expect.Error(t, place.Unpin(t.Context(), "good"), "")
	expect.Equal(t, fmt.Sprint(objects(), " ", contentOf(t, place, location.Choice{Pin: "again"})), "4 11")
	expect.Error(t, place.Unpin(t.Context(), "again"), "")
	expect.Equal(t, fmt.Sprint(objects(), " ", contentOf(t, place, location.Choice{})), "2 22")
}

func TestAnUnpinThatIsInterruptedLeavesNoHalfAndCanBeRepeated(t *testing.T) {
	atEachWrite(t, func(gated func(Place, func() error) Place) {
		place, _ := withSaves(t, 1)
		expect.Error(t, pinFirst(t, place), "")
		if gated(place, interrupt).Unpin(t.Context(), "good") != nil {
			expectOneOf(t, contentOf(t, place, location.Choice{Pin: "good"}), "11", "there is no pin good, and no other")
			expect.Error(t, place.Unpin(t.Context(), "good"), "")
		}
		expect.Equal(t, len(expect.Must(place.List(t.Context(), place.key(pins)))), 0)
		expect.Equal(t, contentOf(t, place, location.Choice{}), "11")
	})
}

func TestARollbackThatIsInterruptedLosesNothingAndCanBeRepeated(t *testing.T) {
	atEachWrite(t, func(gated func(Place, func() error) Place) {
		place, _ := withSaves(t, 3)
		_ = rollBack(t, gated(place, interrupt), location.Choice{Generation: 1})
		expectOneOf(t, contentOf(t, place, location.Choice{}), "11", "33")
		expect.Error(t, rollBack(t, place, location.Choice{Generation: 1}), "")
		expect.Equal(t, contentOf(t, place, location.Choice{}), "11")
		expect.Equal(t, contentOf(t, place, location.Choice{Pin: BeforeRollback}), "33")
		expect.Equal(t, expect.Must(place.Numbers(t.Context()))[0], 4)
	})
}

func TestARollbackIsOutOfReachOfAPruningThatIsUnderWay(t *testing.T) {
	atEachWrite(t, func(gated func(Place, func() error) Place) {
		place, _ := withSaves(t, 1)
		newest := save(t, place, 2)
		prune := sync.OnceValue(func() error { return place.Prune(t.Context(), newest, location.Retention{Keep: 1}) })
		want := "11"
		if rollBack(t, gated(place, prune), location.Choice{Generation: 1}) != nil {
			want = "22"
		}
		expect.Equal(t, contentOf(t, place, location.Choice{}), want)
	})
}

func TestARollbackLaysUnverifiedFilesOverTheNewestGenerationOnce(t *testing.T) {
	place, _ := withSaves(t, 2)
	unverified := place.Unverified("rank-0")
	g := save(t, unverified, 7)
	g.Number = 8
	g.Entries = g.Entries[1:]
	expect.Error(t, unverified.Commit(t.Context(), g), "")
	for range 2 {
		r := expect.Must(place.PrepareRollback(t.Context(), protocol.RollbackTarget{Unverified: []string{"rank-0"}}))
		expect.Error(t, r.Commit(t.Context(), place), "")
	}
	_, err := place.PrepareRollback(t.Context(), protocol.RollbackTarget{Unverified: []string{"rank-1"}})
	expect.Error(t, err, "there is no set of unverified files rank-1; there are: rank-0")
	expect.Error(t, unverified.Clear(t.Context()), "")
	expect.Equal(t, expect.Must(place.Numbers(t.Context())), []int{3, 2, 1})
	expect.Equal(t, contentOf(t, place, location.Choice{}), "27")
	expect.Equal(t, contentOf(t, place, location.Choice{Pin: BeforeRollback}), "22")
}

func TestAForkThatIsInterruptedHasNoGenerationAndCanBeRepeated(t *testing.T) {
	source, _ := withSaves(t, 2)
	source.Foreign = true
	atEachWrite(t, func(gated func(Place, func() error) Place) {
		place, _ := folderPlace(t)
		fork := func(place Place) error {
			return place.Fork(t.Context(), source, location.Source{Choice: location.Choice{Generation: 1}}, Generation{Job: "fork"})
		}
		if fork(gated(place, interrupt)) != nil {
			expect.Equal(t, contentOf(t, place, location.Choice{}), ErrNone.Error())
			expect.Error(t, fork(place), "")
		}
		expect.Equal(t, contentOf(t, place, location.Choice{}), "11")
	})
}

// The fixture is format 1 of pins, and must never change.
func TestAPinOfFormat1Opens(t *testing.T) {
	place := Place{Retrying: store.WithRetry(expect.Must(volume.OpenFolder("testdata/pins-1")), 0)}
	all, damaged, err := place.Pins(t.Context())
	expect.Error(t, err, "")
	expect.Equal(t, fmt.Sprint(len(all), damaged, all[1].Name, all[1].Pinned), "2 []good1")
	expect.Equal(t, contentOf(t, place, location.Choice{Pin: "good"}), "11")
	expect.Equal(t, contentOf(t, place, location.Choice{Pin: BeforeRollback}), "22")
	newest := expect.Must(place.Generation(t.Context(), 3))
	expect.Equal(t, fmt.Sprint(newest.RolledBack, " ", newest.CopyOf, " ", contentOf(t, place, location.Choice{})), "true generation 1 11")
}
