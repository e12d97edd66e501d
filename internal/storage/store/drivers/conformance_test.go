package drivers_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/internal/storage/result"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/bucket"
	"jobwire.io/jobwire/internal/storage/store/volume"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/servers"
)

// subject is a store that the suite is run on.
type subject struct {
	name  string
	quirk servers.Quirk
	// lack is what the probe must say that the store does with conditions.
	lack string
	// losesReplies allows a write to have its effect and lose to its own repetition.
	losesReplies bool
	// large also tries objects that are sent in parts.
	large bool
	// keepsDeleting is for a store that ignores a condition on a deletion.
	keepsDeleting bool
	region        string
}

// quirksOfAny returns new ones each time, since some count requests.
func quirksOfAny() []subject {
	return []subject{
		{name: "as it is", large: true},
		{name: "conditions refused", quirk: servers.RefusesConditions(http.StatusNotImplemented, "NotImplemented", ""), lack: "refuses"},
		{name: "conditions ignored", quirk: servers.IgnoresConditions, lack: "ignores"},
		{name: "throttling", quirk: servers.Throttles()},
		{name: "lost replies", quirk: servers.LosesReplies(), losesReplies: true},
		{name: "short pages", quirk: servers.GivesShortPages},
	}
}

var quirksOfS3 = []subject{
	{name: "quoted ETags refused", quirk: servers.MatchesOnlyBareETags, large: true},
	{name: "conditions never met", quirk: servers.RefusesConditions(http.StatusPreconditionFailed, "PreconditionFailed", ""), lack: "refuses"},
	{name: "conditions unknown", quirk: servers.RefusesConditions(http.StatusBadRequest, "InvalidArgument", "unsupported header If-None-Match"), lack: "refuses"},
	{name: "a place for a region", quirk: servers.ReportsAPlaceForARegion, region: "auto"},
	{name: "a directory bucket", quirk: servers.ListsOnlyFolders},
	{name: "Object Lock", quirk: servers.DemandsMD5, large: true},
	{name: "Cloud Storage's endpoint", quirk: servers.IsCloudStoragesS3Endpoint},
}

func TestConformance(t *testing.T) {
	const host = "127.0.0.1"
	// Each driver reads its variables as it is opened, one after another, and then all run side by side.
	opened := map[*subject]store.Store{{name: "volume"}: expect.Must(volume.OpenFolder(t.TempDir()))}
	add := func(name string, server *servers.Store, subjects ...subject) {
		for _, s := range subjects {
			s.name = name + "/" + s.name
			s.keepsDeleting = name == "fake-gcs-server" && s.lack == ""
			through := server
			if s.quirk != nil {
				through = server.Behind(t, s.quirk)
			}
			t.Setenv("AWS_REGION", s.region)
			opened[&s] = through.Open(t)
		}
	}
	add("MinIO", servers.S3(t, host), append(quirksOfAny(), quirksOfS3...)...)
	add("SeaweedFS", servers.SeaweedFS(t), quirksOfAny()[0])
	add("fake-gcs-server", servers.GCS(t, host), quirksOfAny()...)
	add("Azurite", servers.Azure(t, host), quirksOfAny()...)
	var running sync.WaitGroup
	for s, driver := range opened {
		running.Go(func() { t.Run(s.name, func(t *testing.T) { s.conform(t, driver) }) })
	}
	running.Wait()
}

// trial is one run of the suite, in a folder of its own.
type trial struct {
	*testing.T
	*subject
	store  store.Retrying
	folder string
}

func (s *subject) conform(t *testing.T, driver store.Store) {
	var guard store.Guard
	r := trial{t, s, store.WithRetry(guard.Around(driver), 30*time.Second), rand.Text()}
	probed := result.Place{Store: r.store.Store, Path: r.key("probed"), Timeout: r.store.Timeout}
	if _, err := probed.Probe(t.Context(), protocol.Author{}, &guard, 5*time.Minute); err != nil {
		t.Fatal(err)
	}
	switch warnings := strings.Join(guard.Warnings(), " | "); {
	case s.lack == "" && warnings != "", s.lack != "" && !strings.HasPrefix(warnings, "the store "+s.lack+" conditional writes, so jobwire cannot promise that of two pods"):
		t.Errorf("the probe says %q", warnings)
	}
	expect.Equal(t, r.keys("probed/"), nil)

	r.ofTwoWritersOneWins(0)
	if s.large {
		r.ofTwoWritersOneWins(bucket.OneRequest + 1<<20)
	}
	r.spansAreExact()
	r.listingsAreWholeAndBatchesGo()
	r.aResultIsReplaced()
	r.aCheckpointIsClaimedSavedPrunedPinnedAndRestored()
}

func (r trial) key(name string) string { return r.folder + "/" + name }

func (r trial) keys(prefix string) (names []string) {
	for _, o := range expect.Must(r.store.List(r.Context(), r.key(prefix))) {
		names = append(names, strings.TrimPrefix(o.Key, r.key("")))
	}
	return names
}

func (r trial) ofTwoWritersOneWins(padding int) {
	key := r.key(fmt.Sprint("a../b c+\n/", padding))
	write := func(key, word string, expected store.Version) error {
		return r.store.PutBytes(r.Context(), key, append([]byte(word), make([]byte, padding)...), expected)
	}
	step := func(what string, err, wantErr error, want string) store.Version {
		r.Helper()
		data, version, readErr := r.store.GetBytes(r.Context(), key)
		if r.losesReplies && wantErr == nil && (errors.Is(err, store.ErrChanged) || errors.Is(err, fs.ErrNotExist)) {
			err = nil
		}
		if got := string(bytes.TrimRight(data, "\x00")); !errors.Is(err, wantErr) || got != want || errors.Is(readErr, fs.ErrNotExist) != (want == "") {
			r.Fatalf("%s, with %d bytes more: got %q, %v and %v, want %q and %v", what, padding, got, err, readErr, want, wantErr)
		}
		return version
	}
	first := step("creating", write(key, "one", store.IfNotExists), nil, "one")
	step("creating again", write(key, "two", store.IfNotExists), store.ErrChanged, "one")
	second := step("replacing", write(key, "two", first), nil, "two")
	step("replacing again", write(key, "three", first), store.ErrChanged, "two")
	expect.Equal(r, expect.Must(r.store.List(r.Context(), key)), []store.Object{{Key: key, Size: int64(3 + padding), Version: second}})
	if !r.keepsDeleting {
		step("deleting another version", r.store.Delete(r.Context(), key, first), store.ErrChanged, "two")
	}

	from := store.Object{Key: r.key("a../staged +%"), Size: int64(4 + padding)}
	last := step("moving", errors.Join(write(from.Key, "four", store.Unconditional), r.store.Move(r.Context(), from, key)), nil, "four")
	step("moving again", r.store.Move(r.Context(), from, key), fs.ErrNotExist, "four")
	step("deleting", r.store.Delete(r.Context(), key, last), nil, "")
	step("deleting again", r.store.Delete(r.Context(), key, store.Unconditional), nil, "")
}

func (r trial) spansAreExact() {
	expect.Error(r, r.store.PutBytes(r.Context(), r.key("digits"), []byte("0123456789"), store.Unconditional), "")
	for span, want := range map[store.Span]string{{Opening: true}: "0123456789", {Offset: 7}: "789", {Offset: 2, Length: 3}: "234"} {
		content := expect.Must(r.store.Store.Get(r.Context(), r.key("digits"), span))
		expect.Equal(r, fmt.Sprint(string(expect.Must(io.ReadAll(content))), " ", content.Size), want+" 10")
		content.Close()
	}
}

func names(prefix string, count int) (all []string) {
	for i := range count {
		all = append(all, fmt.Sprint(prefix, i))
	}
	return all
}

func (r trial) listingsAreWholeAndBatchesGo() {
	wanted := slices.Concat(names("list/ab-", 5), names("list/ab/deep/", 3))
	others := []string{"list/a", "list/b/ab"}
	var keys []string
	for _, name := range slices.Concat(wanted, others) {
		keys = append(keys, r.key(name))
		expect.Error(r, r.store.PutBytes(r.Context(), r.key(name), nil, store.Unconditional), "")
	}
	expect.Equal(r, r.keys("list/ab"), wanted)
	expect.Error(r, r.store.DeleteAll(r.Context(), slices.Concat(keys[:len(wanted)], []string{r.key("list/absent")})), "")
	expect.Equal(r, r.keys("list/"), others)
}

func (r trial) folderWith(files map[string]string) *os.Root {
	root := expect.Must(os.OpenRoot(r.TempDir()))
	for name, content := range files {
		expect.Error(r, root.WriteFile(name, []byte(content), 0o644), "")
	}
	return root
}

func (r trial) aResultIsReplaced() {
	place := result.Place{Store: r.store.Store, Path: r.key("result"), Timeout: r.store.Timeout}
	for i, files := range []map[string]string{{"kept": "1", "stale": "1"}, {"kept": "2"}} {
		tree := &result.Tree{}
		expect.Error(r, tree.Add(r.folderWith(files)), "")
		about := result.Manifest{Origin: result.Origin{Pod: fmt.Sprint("pod", i), Ungated: time.Unix(int64(i+1), 0), Outcome: result.Succeeded}}
		err := place.Save(r.Context(), tree, about, protocol.Writer{})
		expect.Error(r, err, "")
		expect.Error(r, result.Place{Store: place.Store, Path: r.key("empty"), Timeout: place.Timeout}.SaveNothing(r.Context(), about), "")
	}
	expect.Equal(r, r.keys("result/"), []string{"result/" + result.ManifestName, "result/kept"})
	to := r.folderWith(nil)
	expect.Error(r, place.Download(r.Context(), expect.Must(place.List(r.Context())), to), "")
	expect.Equal(r, string(expect.Must(to.ReadFile("kept"))), "2")
}

func (r trial) aCheckpointIsClaimedSavedPrunedPinnedAndRestored() {
	place := checkpoint.Place{Retrying: r.store, Path: r.key("checkpoint")}
	mine := checkpoint.Claim{Holder: "a", Run: "a", Renewed: time.Now()}
	expect.Must(place.Claim(r.Context(), mine, nil))
	mine.Renewed = time.Now()
	expect.Must(place.Renew(r.Context(), mine))
	if _, err := place.Claim(r.Context(), checkpoint.Claim{Holder: "b", Run: "b", Renewed: time.Now()}, nil); !strings.Contains(fmt.Sprint(err), "has this URL") {
		r.Errorf("a second job's claim: %v", err)
	}

	save := func(number int) *checkpoint.Generation {
		g := &checkpoint.Generation{Number: number, Parent: number - 1, Entries: []checkpoint.Entry{{Path: "model", Kind: checkpoint.File, Mode: 0o644, Size: 1}}}
		expect.Error(r, place.Upload(r.Context(), checkpoint.Upload{Number: number, Entries: g.Entries, Known: &checkpoint.Known{}, Read: func(_ int, buffer []byte, _ int64) error {
			buffer[0] = byte('0' + number)
			return nil
		}}), "")
		expect.Error(r, place.Commit(r.Context(), g), "")
		return g
	}
	save(1)
	save(2)
	g := save(3)
	expect.Error(r, place.Prune(r.Context(), g, location.Retention{Keep: 1}), "")
	expect.Equal(r, len(r.keys("checkpoint/")), len([]string{"claim", "manifest", "object"}))
	expect.Equal(r, expect.Must(place.Lost(r.Context(), g)), nil)
	_, _, err := place.Pin(r.Context(), "best", location.Choice{})
	expect.Error(r, errors.Join(err, place.Prune(r.Context(), save(4), location.Retention{Keep: 1})), "")
	to := r.folderWith(nil)
	_, _, err = place.Use(r.Context(), location.Choice{Pin: "best"}, func(at checkpoint.Place, g *checkpoint.Generation) error {
		return at.Download(r.Context(), to, g.Entries)
	})
	expect.Error(r, err, "")
	expect.Equal(r, string(expect.Must(to.ReadFile("model"))), "3")
}
