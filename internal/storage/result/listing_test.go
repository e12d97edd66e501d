package result

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"testing"

	"jobwire.io/jobwire/internal/storage/store/volume"
	"jobwire.io/jobwire/test/expect"
)

func TestAReaderGetsOneRun(t *testing.T) {
	// A save has a pod and a folder. Its content is the pod's number, or else it is empty or cut off.
	type save struct {
		pod
		folder, how string
	}
	indexed := func(number int, run string, members int, indexes ...int) (saves []save) {
		for _, i := range indexes {
			member := fmt.Sprint("worker-", i)
			saves = append(saves, save{pod: pod{number: number, run: run, member: member, members: members}, folder: "job/" + member + "/main"})
		}
		return saves
	}
	as := func(how string, saves []save) []save { saves[0].how = how; return saves }
	first := indexed(1, "first", 3, 0, 1, 2)
	for name, c := range map[string]struct {
		saves []save
		from  string
		want  read
	}{
		"a smaller rerun": {slices.Concat(first, indexed(2, "second", 1, 0)), "job", read{
			Files: files{"worker-0/main/f": "2"}, LeftOut: []string{"left out, as from an earlier run: job/worker-1/main, job/worker-2/main"},
		}},
		"a rerun with members missing": {slices.Concat(first, indexed(2, "second", 3, 0, 2)), "", read{
			Files:   files{"job/worker-0/main/f": "2", "job/worker-2/main/f": "2"},
			LeftOut: []string{"left out, as from an earlier run: job/worker-1/main"}, Doubts: []string{"members are missing: 2 of the 3 in role worker of job job have saved"},
		}},
		"members with nothing to save": {slices.Concat(indexed(1, "first", 2, 0), as("empty", indexed(1, "first", 2, 1))), "job", read{Files: files{"worker-0/main/f": "1"}}},
		"one member's folder":          {indexed(1, "first", 3, 0), "job/worker-0", read{Files: files{"main/f": "1"}}},
		"a rerun cut off before any member had saved": {slices.Concat(indexed(1, "first", 1, 0), as("cut", indexed(2, "second", 2, 0)), as("cut", indexed(2, "second", 2, 1))), "job", read{
			Files: files{"worker-0/main/f": "1"}, LeftOut: []string{"a later run has begun to save, and has not finished, in: job/worker-0/main, job/worker-1/main"},
		}},
		"a rerun cut off after one had":   {slices.Concat(first, indexed(2, "second", 3, 0), as("cut", indexed(2, "second", 3, 1))), "job", read{Error: unfinished("job/worker-1/main").Error()}},
		"an earlier run that was cut off": {slices.Concat(as("cut", indexed(1, "first", 2, 1)), indexed(2, "second", 1, 0)), "job", read{Files: files{"worker-0/main/f": "2"}}},
		"runs in folders of their own": {[]save{{pod{number: 1}, "monday/job/a/main", ""}, {pod{number: 2, run: "second"}, "tuesday/job/a/main", ""}}, "", read{
			Files: files{"monday/job/a/main/f": "1", "tuesday/job/a/main/f": "2"},
		}},
		"a retry that is not indexed": {[]save{
			{pod{number: 1, outcome: Failed, members: 1}, "job/a/main", ""}, {pod{number: 2, members: 1}, "job/b/main", "cut"},
			{pod{number: 3, member: "worker-1", outcome: Failed, members: 1}, "job/c/main", ""}, {pod{number: 4, members: 1}, "job/d/main", ""},
		}, "job", read{Files: files{"d/main/f": "4"}, LeftOut: []string{"left out, as from a pod that did not succeed and was replaced: job/a/main, job/c/main"}}},
		"retries that all failed": {[]save{{pod{number: 1, outcome: Interrupted}, "job/a/main", ""}, {pod{number: 2, outcome: Failed}, "job/b/main", ""}}, "job", read{
			Files: files{"b/main/f": "2"}, LeftOut: []string{"left out, as from a pod that did not succeed and was replaced: job/a/main"}, Doubts: []string{`the run ended as "failed" in pod: pod2`},
		}},
		"two successes of one member": {[]save{{pod{number: 1}, "job/a/main", ""}, {pod{number: 2}, "job/b/main", ""}}, "job", read{
			Files: files{"a/main/f": "1", "b/main/f": "2"}, Doubts: []string{"one member has succeeded twice, and both results are here, from pods: pod1 and pod2"},
		}},
		"a container that never saved": {[]save{{pod{number: 1, members: 1, places: 2}, main0, ""}}, "job", read{
			Files: files{"worker-0/main/f": "1"}, Doubts: []string{"members are missing: 0 of the 1 in role worker of job job have saved"},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMemory(nil)
			for _, s := range c.saves {
				switch content := (files{"f": fmt.Sprint(s.number)}); s.how {
				case "empty":
					expect.Error(t, m.at(s.folder).SaveNothing(t.Context(), s.about()), "")
				case "cut":
					_ = s.save(t, m.failingOn("put "+s.folder+"/"+ManifestName).at(s.folder), content)
				default:
					expect.Error(t, s.save(t, m.at(s.folder), content), "")
				}
			}
			expect.Equal(t, load(t, m.at(c.from)), c.want)
			if listing, err := m.at(c.from).List(t.Context()); err == nil {
				expect.Equal(t, listing.CheckSucceeded() == nil, c.want.Doubts == nil)
			}
		})
	}
}

func TestAPartIsCheckedAgainstTheManifestAboveIt(t *testing.T) {
	m := newMemory(files{main0 + "/theirs/note": "n"})
	expect.Error(t, pod{outcome: Failed}.save(t, m.at(main0), files{
		"a/b/good": "1", "a/b/best": "->../../top", "a/b/up": "->../../bad", "a/empty/": "", "bad/c/file": "2", "top": "3", "latest": "->a/b",
	}), "")
	m.set(main0+"/bad/c/file", "altered")
	m.set(main0+"/a/b/added", "by someone else")
	failed := []string{`the run ended as "failed" in pod: pod0`}
	altered := fmt.Sprintf("file has the checksum %x, and should have %x", sha256.Sum256([]byte("altered")), sha256.Sum256([]byte("2")))
	b := read{Files: files{"good": "1", "best": "3"}, Doubts: failed, LeftOut: []string{"left out, as a link to another part of the result: up"}}
	for part, want := range map[string]read{
		"a/b": b, "latest": b,
		"latest/good": {Files: files{"good": "1"}, Doubts: failed},
		"a/empty":     {Files: files{}, Doubts: failed},
		"bad":         {Error: "c/" + altered},
		"bad/c/file":  {Error: altered},
		"theirs":      {Files: files{"note": "n"}, Doubts: []string{"theirs is not checked: the result in " + main0 + ", around it, does not have it"}},
		"absent":      {Error: ErrNothing.Error()},
	} {
		expect.Equal(t, load(t, m.at(main0+"/"+part)), want)
	}
}

func TestKeysThatAreNoTree(t *testing.T) {
	for _, c := range []struct {
		keys files
		want read
	}{
		{files{"m": "", "m/": "", "m/sub": "", "m/sub/w": "1", "m/empty/": "", "m/zero": ""}, read{Files: files{"sub/w": "1", "empty/": "", "zero": ""}}},
		{files{"m//w": "1", "m/a//b": "2"}, read{Files: files{"w": "1", "a/b": "2"}}},
		{files{"m//w": "1", "m/w": "2"}, read{Error: `the keys "m//w" and "m/w" name the same file, since a double slash or a dot makes no folder; rename one`}},
		{files{"m/sub": "data", "m/sub/w": "1"}, read{Error: `the key "m/sub" holds data and is also the name of a folder; rename it`}},
		{files{"m/../w": "1"}, read{Error: `"../w" leads out of its folder`}},
		{files{"m": "one file"}, read{Files: files{"m": "one file"}}},
	} {
		expect.Equal(t, load(t, newMemory(c.keys).at("m")), c.want)
	}
}

func TestOneFileNeedsNoRightToList(t *testing.T) {
	m := newMemory(files{"a/b": "1"}).failingOn("list")
	expect.Equal(t, load(t, m.at("a/b")), read{Files: files{"b": "1"}})
	expect.Equal(t, load(t, m.at("a")), read{Error: "the store refused the credentials: list"})
}

func TestAManifestIsNotTrusted(t *testing.T) {
	for text, want := range map[string]string{
		`{"version": 1, "files": [{"path": "../a"}]}`:                  `"../a" leads out of its folder`,
		`{"version": 1, "files": [{"path": "a", "key": "../secret"}]}`: `the key of "a" leads out of its folder`,
		`{"version": 1, "files": [{"path": "a", "target": "/etc"}]}`:   "the link a leads out of the result",
		`{"version": 1, "links": [{"path": "a", "target": "../b"}]}`:   "the link a leads out of the result",
		`{"version": 1, "files": [{"path": "a"}]}`:                     "a: file does not exist",
		`{"version": 2, "files": 1}`:                                   "m/" + ManifestName + " has format 2 and this release reads 1; upgrade jobwire",
		"{":                                                            "m/" + ManifestName + " is damaged",
	} {
		expect.Equal(t, load(t, newMemory(files{"m/" + ManifestName: text}).at("m")), read{Error: want})
	}
}

// testdata/28bd219 was written by that release, and every later one must read it.
func TestWhatTheReleaseStoredIsReadAndReplaced(t *testing.T) {
	dir := t.TempDir()
	expect.Error(t, os.CopyFS(dir, os.DirFS("testdata/28bd219")), "")
	at := func(folder string) Place { return Place{Store: expect.Must(volume.OpenFolder(dir)), Path: folder} }
	for folder, want := range map[string]read{
		"train": {Doubts: []string{`the run ended as "failed" in pod: train-0-44444`}, Files: files{
			"launcher-0/main/step-9/model": "weights\n", "launcher-0/main/latest": "->step-9", "launcher-0/main/best": "weights\n",
			"launcher-0/main/run.sh": "true\n", "launcher-0/main/empty": "", "worker-0/main/log": "oops\n",
		}},
		"rerun": {Files: files{"worker-0/main/part": "second\n", "worker-1/main/part": "second\n"}, LeftOut: []string{"left out, as from an earlier run: rerun/worker-2/main"}},
		"cut":   {Error: unfinished("cut/worker-0/main").Error()},
	} {
		expect.Equal(t, load(t, at(folder)), want)
	}
	for _, folder := range []string{"train/launcher-0/main", "cut/worker-0/main"} {
		expect.Error(t, pod{}.save(t, at(folder), files{"x": "new"}), "")
		expect.Equal(t, load(t, at(folder)), read{Files: files{"x": "new"}})
		expect.Equal(t, len(expect.Must(at(folder).list(t.Context(), ""))), 2)
	}
}
