package runstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/record"
	"jobwire.io/jobwire/internal/record/recordstore"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/volume"
	"jobwire.io/jobwire/test/expect"
)

var (
	start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	train = Scope{"ml", "train"}
)

func day(n int) time.Time { return start.AddDate(0, 0, n) }

func idOf(n int) string { return day(n).Format(protocol.RunTime) + "-abcdef" }

func checksumOf(code string) string { return strings.Repeat(code, 64) }

// past is a run that began on a day.
type past struct {
	job Scope
	day int
	// code is one hexadecimal digit, or empty for a run with no origin. file is what it has saved, or empty.
	code, file  string
	took        time.Duration
	resumedFrom string
	// inWorkdir says that it has saved there.
	inWorkdir, pinned, unended bool
}

func newStore(t *testing.T, runs ...past) Store {
	t.Helper()
	s := Store{store.WithRetry(expect.Must(volume.OpenFolder(t.TempDir())), 0), "team"}
	for _, p := range runs {
		p.store(t, s)
	}
	return s
}

func (p past) store(t *testing.T, s Store) {
	ctx, id, began := t.Context(), idOf(p.day), day(p.day)
	if p.job == (Scope{}) {
		p.job = train
	}
	put := func(parts ...string) {
		expect.Error(t, s.PutBytes(ctx, s.key(parts...), []byte("x"), store.Unconditional), "")
	}
	j := record.Job{Version: record.Version, Namespace: p.job.Namespace, Name: p.job.Name, Run: id, Created: began, Size: 1, Together: true}
	j.Attempts = []record.Attempt{{Attempt: protocol.Attempt{Started: began, Launched: began}}}
	if !p.unended {
		j.Attempts[0].Ended = began.Add(p.took)
		j.Verdict = &protocol.Verdict{}
	}
	if p.code != "" {
		j.Origin = &protocol.Origin{ID: id, Command: []string{"train", fmt.Sprint("day ", p.day)}, Folder: checksumOf(p.code), ResumedFrom: p.resumedFrom}
		expect.Error(t, s.Hold(ctx, p.job, *j.Origin, began), "")
		put(CodeKey(j.Origin.Folder))
	}
	expect.Error(t, recordstore.Place{Retrying: s.Retrying, Path: s.key(Records, p.job.Namespace, p.job.Name, id)}.UpdateJob(ctx, j, began.Add(p.took)), "")
	put(Outputs, p.job.Namespace, p.job.Name, id, "worker-0", "model")
	place := checkpoint.Place{Retrying: s.Retrying, Path: s.key(Checkpoints, p.job.Namespace, p.job.Name, id)}
	if p.inWorkdir {
		place = place.Workdir()
	}
	if p.file != "" {
		expect.Error(t, place.Commit(ctx, &checkpoint.Generation{Number: 1, SnapshotID: "s", Entries: []checkpoint.Entry{{Path: p.file, Kind: checkpoint.File}}}), "")
	}
	if p.pinned {
		_, _, err := place.Pin(ctx, "best", location.Choice{})
		expect.Error(t, err, "")
	}
}

func TestWhichRunIsResumed(t *testing.T) {
	long := past{day: 1, code: "a", file: "model.pt", took: 10 * time.Hour}
	short := past{day: 3, code: "a", file: "model.pt", took: time.Minute}
	resumed := past{day: 2, code: "a", file: "model.pt", took: time.Second, resumedFrom: idOf(1)}
	both := func(other int, took string) string {
		return fmt.Sprintf("the newest run with a save began afresh, and an earlier one has got further; choose one:\n"+
			"--resume=%s   1m0s of useful time   train 'day 3'\n--resume=%s   %s of useful time   train 'day %d'", idOf(3), idOf(other), took, other)
	}
	for name, c := range map[string]struct {
		runs     []past
		id, want string
	}{
		"the newest":                        {[]past{{day: 0, file: "model.pt", took: time.Second}, long}, "", idOf(1)},
		"not one that has saved nothing":    {[]past{long, {day: 2}}, "", idOf(1)},
		"not one that has only a log":       {[]past{long, {day: 2, file: "train.log"}}, "", idOf(1)},
		"one with a log, if that is all":    {[]past{{day: 2, file: "train.log"}}, "", idOf(2)},
		"one that saves to its own folder":  {[]past{{day: 2, file: "model.pt", inWorkdir: true}}, "", idOf(2)},
		"a short one that has resumed":      {[]past{long, resumed}, "", idOf(2)},
		"not one that has forgotten to":     {[]past{long, short}, "", both(1, "10h0m0s")},
		"the end of the longer line counts": {[]past{long, resumed, short}, "", both(2, "10h0m1s")},
		"the one that is named":             {[]past{long, short}, idOf(3), idOf(3)},
		"one that does not exist":           {[]past{long}, idOf(9), "this name has no run " + idOf(9) + "; jobwire runs lists them"},
		"not another name's":                {[]past{{job: Scope{"ml", "train-2"}, file: "model.pt"}}, "", ErrNothingToResume.Error()},
	} {
		t.Run(name, func(t *testing.T) {
			if run, err := newStore(t, c.runs...).ToResume(t.Context(), train, c.id); err != nil {
				expect.Error(t, err, c.want)
			} else {
				expect.Equal(t, run.ID, c.want)
			}
		})
	}
}

func remove(ctx context.Context, s Store, choice Choice, cluster Cluster) (spared []string, _ error) {
	removal, err := s.PlanRemoval(ctx, choice, cluster, day(100))
	if err != nil {
		return nil, err
	}
	return removal.Spared, s.Remove(ctx, removal, func(int, int) {})
}

// left returns the days of a store's runs, and the first digits of its archives.
func left(t *testing.T, s Store) (text string) {
	t.Helper()
	for _, run := range slices.Backward(expect.Must(s.Runs(t.Context(), Scope{}))) {
		text += fmt.Sprint(protocol.RunStart(run.ID).YearDay()-1, " ")
	}
	for _, o := range expect.Must(s.list(t.Context(), code)) {
		text += s.below(code, o.Key)[:1]
	}
	return text
}

func TestWhatIsDeleted(t *testing.T) {
	other := Scope{"other", "train"}
	runs := []past{{day: 1, code: "a"}, {day: 2, code: "b", file: "m", pinned: true}, {day: 3, code: "c", unended: true}, {job: other, day: 4, code: "d"}, {day: 5, code: "d"}, {day: 9, code: "e"}}
	live := func(j LiveJob) Cluster { return Cluster{Live: map[string]LiveJob{"train": j}} }
	namespace := Scope{Namespace: "ml"}
	for name, c := range map[string]struct {
		choice     Choice
		cluster    Cluster
		left, says string
	}{
		"a name":                     {Choice{Scope: train}, Cluster{}, "2 3 4 bcd", "has pins"},
		"a run with pins":            {Choice{Scope: train, ID: idOf(2)}, Cluster{}, "1 3 4 5 9 acde", ""},
		"a run with no end":          {Choice{Scope: train, ID: idOf(3)}, Cluster{}, "1 2 4 5 9 abde", ""},
		"the old ones":               {Choice{Scope: namespace, Before: day(6)}, Cluster{}, "2 3 4 9 bcde", "has no recorded end"},
		"the old ones, but the live": {Choice{Scope: namespace, Before: day(6)}, live(LiveJob{Run: idOf(1)}), "1 2 3 4 9 abcde", "is live or suspended"},
		"not a live one":             {Choice{Scope: train}, live(LiveJob{Run: idOf(3)}), "1 2 3 4 5 9 abcde", "jobwire cancel train"},
		"not one that is needed":     {Choice{Scope: train, ID: idOf(1)}, live(LiveJob{Needs: idOf(1)}), "1 2 3 4 5 9 abcde", "about to resume from"},
		"not one that may be live":   {Choice{Scope: train, ID: idOf(3)}, Cluster{Err: errors.New("away")}, "1 2 3 4 5 9 abcde", "cannot be asked"},
		"one that has ended":         {Choice{Scope: train, ID: idOf(1)}, Cluster{Err: errors.New("away")}, "2 3 4 5 9 bcde", ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t, runs...)
			spared, err := remove(t.Context(), s, c.choice, c.cluster)
			expect.Equal(t, left(t, s), c.left)
			if said := fmt.Sprint(spared, err); !strings.Contains(said, c.says) || (c.says == "" && said != "[] <nil>") {
				t.Error(said)
			}
		})
	}
}

func TestAFolderStaysWhileAJobMayYetFetchIt(t *testing.T) {
	ctx, everything := t.Context(), Choice{Scope: Scope{Namespace: "ml"}, Before: day(99)}
	queued := func(s Store, job Scope) {
		expect.Error(t, s.Hold(ctx, job, protocol.Origin{ID: "queued", Folder: checksumOf("a")}, day(2)), "")
	}
	for name, c := range map[string]struct {
		prepare func(Store)
		live    map[string]LiveJob
		left    string
	}{
		"queued":                      {func(s Store) { queued(s, train) }, map[string]LiveJob{"train": {}}, "a"},
		"queued in another namespace": {func(s Store) { queued(s, Scope{"other", "x"}) }, nil, "a"},
		"deleted in the queue":        {func(s Store) { queued(s, train) }, nil, ""},
		"made by an earlier release":  {func(s Store) { past{day: 2, unended: true}.store(t, s) }, nil, "2 a"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t, past{day: 1, code: "a"})
			c.prepare(s)
			expect.Must(remove(ctx, s, everything, Cluster{Live: c.live}))
			expect.Equal(t, left(t, s), c.left)
		})
	}
	s := newStore(t, past{day: 1, code: "a"})
	removal := expect.Must(s.PlanRemoval(ctx, everything, Cluster{}, day(100)))
	queued(s, Scope{"ml", "while-it-asks"})
	expect.Error(t, s.Remove(ctx, removal, func(int, int) {}), "")
	expect.Equal(t, left(t, s), "a")
}

func TestNothingIsDeletedOnARecordsWord(t *testing.T) {
	s, ctx := newStore(t, past{day: 1, code: "a"}), t.Context()
	others := []string{"precious/" + checksumOf("f") + ".tar.gz", "team-2/records/ml/train/" + idOf(1) + "/job.json", "team/code/notes.txt", "team/outputs/ml/train/best/model"}
	for _, key := range others {
		expect.Error(t, s.PutBytes(ctx, key, nil, store.Unconditional), "")
	}
	forged := record.Job{Version: 1, Namespace: "../..", Name: "precious", Run: "../../../precious", Together: true, Verdict: &protocol.Verdict{}, Origin: &protocol.Origin{Folder: "../../precious/" + checksumOf("f")}}
	expect.Error(t, s.PutBytes(ctx, s.key(Records, "ml/train", idOf(1), record.JobFile), recordstore.Document(forged), store.Unconditional), "")
	expect.Must(remove(ctx, s, Choice{Scope: train}, Cluster{}))
	var keys []string
	for _, o := range expect.Must(s.List(ctx, "")) {
		keys = append(keys, o.Key)
	}
	expect.Equal(t, keys, others)
}

// failing lets some writes through, one object at a time, and fails all that follow.
type failing struct {
	store.Store
	left atomic.Int32
}

var errInterrupted = retry.Permanent(errors.New("interrupted"))

func (f *failing) Put(ctx context.Context, key string, content *io.SectionReader, expected store.Version) error {
	if f.left.Add(-1) < 0 {
		return errInterrupted
	}
	return f.Store.Put(ctx, key, content, expected)
}

func (f *failing) DeleteAll(ctx context.Context, keys []string) error {
	// A store may delete those of a batch in any order.
	for _, key := range slices.Backward(keys) {
		if f.left.Add(-1) < 0 {
			return errInterrupted
		}
		if err := f.Delete(ctx, key, store.Unconditional); err != nil {
			return err
		}
	}
	return nil
}

func TestARemovalThatIsInterruptedLeavesEachRunWholeOrGoneAndCanBeRepeated(t *testing.T) {
	for _, choice := range []Choice{{Scope: train}, {Scope: Scope{Namespace: "ml"}, Before: day(50)}} {
		for writes, isInterrupted := int32(0), true; isInterrupted; writes++ {
			s, ctx := newStore(t, past{day: 1, code: "a", file: "m"}, past{day: 2, code: "b", file: "m", inWorkdir: true}), t.Context()
			sizes := map[string]int64{}
			for _, run := range expect.Must(s.Runs(ctx, train)) {
				sizes[run.ID] = run.Bytes()
			}
			broken := &failing{Store: s.Store}
			broken.left.Store(writes)
			_, err := remove(ctx, Store{store.WithRetry(broken, 0), s.Path}, choice, Cluster{})
			isInterrupted = err != nil
			for _, run := range expect.Must(s.Runs(ctx, train)) {
				_, _, noCode := s.GetBytes(ctx, s.key(CodeKey(run.Origin.Folder)))
				if !run.IsRemoved && (run.Bytes() != sizes[run.ID] || noCode != nil) {
					t.Errorf("after %d writes, %s is listed and not whole", writes, run)
				}
			}
			if resumed, err := s.ToResume(ctx, train, ""); err == nil && resumed.Bytes() != sizes[resumed.ID] {
				t.Errorf("after %d writes, %s would be resumed", writes, resumed)
			}
			expect.Must(remove(ctx, s, choice, Cluster{}))
			expect.Equal(t, expect.Must(s.List(ctx, "")), nil)
		}
	}
}
