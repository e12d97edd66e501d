package result

import (
	"context"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/servers"
)

const main0 = "job/worker-0/main"

func TestWhoReplacesWhom(t *testing.T) {
	const later = "pod pod2 of job job, which started later, has saved there; to keep each run's result, put {run} in jobwire.io/output"
	for name, c := range map[string]struct {
		present, next pod
		refusal       string
	}{
		"a retry, a failure":               {pod{number: 1, outcome: Failed}, pod{number: 2}, ""},
		"a failure, a failure":             {pod{number: 1, outcome: Failed}, pod{number: 2, outcome: Interrupted}, ""},
		"a success, a success":             {pod{number: 1}, pod{number: 2}, ""},
		"a new run that failed, a success": {pod{number: 1}, pod{number: 2, run: "second", outcome: Failed}, ""},
		"not a failure, a success":         {pod{number: 1}, pod{number: 2, outcome: Failed}, "pod pod1 of job job has succeeded in this run, and saved there"},
		"not an earlier pod":               {pod{number: 2, outcome: Failed}, pod{number: 1}, later},
		"not an earlier run":               {pod{number: 2, run: "second"}, pod{number: 1}, later},
		"not another member":               {pod{number: 1}, pod{number: 2, member: "worker-1"}, "the member worker-0 writes to the same place; put {member} or {rank} in jobwire.io/output"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMemory(files{main0 + "/theirs": "kept"})
			old := files{"both": "1", "old": "1"}
			next := files{"both": "2", "new/file": "2"}
			expect.Error(t, c.present.save(t, m.at(main0), old), "")
			expect.Error(t, c.next.save(t, m.at(main0), next), c.refusal)
			if c.refusal != "" {
				next = old
			}
			expect.Equal(t, load(t, m.at(main0)).Files, next)
			next["theirs"] = "kept"
			expect.Equal(t, m.plain(), next)
		})
	}
}

func TestAnUnfinishedFirstSaveIsNoResultAndKeepsItsPlace(t *testing.T) {
	m := newMemory(nil)
	expect.Error(t, pod{}.save(t, m.failingOn("/y").at(main0), files{"x": "1", "y": "1"}), "y: the store refused the credentials: /y")
	for _, folder := range []string{"job", main0, main0 + "/x"} {
		expect.Equal(t, load(t, m.at(folder)), read{Error: unfinished(main0).Error()})
	}
	expect.Error(t, pod{number: 1, member: "b"}.save(t, m.at(main0), files{"x": "3"}), rivalError(protocol.Author{Member: "worker-0"}).Error())
}

func TestAFirstSaveSendsEachFileOnce(t *testing.T) {
	m := newMemory(nil)
	expect.Error(t, pod{}.save(t, m.failingOn("copy").at(main0), files{"x": "1", "y": "1"}), "")
	expect.Equal(t, m.writes, len([]string{"marker", "x", "y", "manifest"}))
}

func TestAFileAndAFolderChangePlacesOnEachStore(t *testing.T) {
	servers.EachStore(t, func(t *testing.T, s store.Store) {
		place := Place{Store: s, Path: main0}
		for i, content := range []files{{"a": "1", "b/c/d": "1"}, {"a/c/d": "2", "b": "2"}} {
			expect.Error(t, pod{number: i}.save(t, place, content), "")
			expect.Equal(t, load(t, place), read{Files: content})
			expect.Equal(t, len(expect.Must(place.list(t.Context(), ""))), len(content)+1)
		}
	})
}

func TestTheProbeNamesTheRightThatIsMissing(t *testing.T) {
	for request, want := range map[string]string{
		"list": "listing", "put": "writing a probe", "get": "reading a probe",
		"copy": "moving a probe, which takes the rights to copy and delete, or to rename", "delete": "moving a probe, which takes the rights to copy and delete, or to rename",
	} {
		_, err := newMemory(nil).failingOn(request+" ").at(main0).Probe(t.Context(), protocol.Author{}, &store.Guard{}, time.Minute)
		expect.Error(t, err, want+": the store refused the credentials: "+request+" ")
	}
	m := newMemory(nil)
	expect.Error(t, pod{number: 7}.save(t, m.at(main0), files{"x": "1"}), "")
	expect.Equal(t, expect.Must(m.at(main0).Probe(t.Context(), protocol.Author{}, &store.Guard{}, time.Minute)).Pod, "pod7")
	expect.Equal(t, m.plain(), files{"x": "1"})
}

// contrary refuses every replacement, as a store does that gets conditions wrong.
type contrary struct {
	store.Store
	refusals *atomic.Int64
}

func (c contrary) Put(ctx context.Context, key string, content *io.SectionReader, expected store.Version) error {
	if expected == store.Unconditional || expected == store.IfNotExists {
		return c.Store.Put(ctx, key, content, expected)
	}
	c.refusals.Add(1)
	return retry.Permanent(store.ErrChanged)
}

func TestASaveThatIsAlwaysRefusedGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		place := Place{Store: contrary{newMemory(nil), &atomic.Int64{}}, Path: main0}
		expect.Error(t, pod{}.save(t, place, files{"x": "1"}), "")
		began := time.Now()
		expect.Error(t, pod{number: 1}.save(t, place, files{"x": "2"}), "the store has refused 12 conditional writes in a row; see whether something else keeps writing there")
		expect.Equal(t, place.Store.(contrary).refusals.Load(), 12)
		expect.Equal(t, time.Since(began) > time.Second, true)
		expect.Equal(t, load(t, place), read{Files: files{"x": "1"}})
	})
}
