package workdir

import (
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
)

func shell(folder, script string) error {
	cmd := exec.Command("bash", "-ec", `put() { for name; do mkdir -p "$(dirname "$name")"; echo "$name" >"$name"; done; }; mkdir -p $0; cd $0; `+script, folder)
	return cmd.Run()
}

func TestWhichFilesAreNew(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "code")
	expect.Error(t, shell(folder, `put train.py log $'\xe9/sent' "two words"; ln -s log link`), "")
	expect.Error(t, Prepare(folder, time.Now().Add(-time.Minute)), "")
	expect.Error(t, shell(folder, `echo more >>log; put $'\xe9/new' out/model.pt src/__pycache__/a.pyc .env .venv/bin/python mine/x data/{1..9}`), "")
	f := expect.Must(Open(protocol.Workdir{Path: folder, Ignore: []string{"/mine"}}))
	f.Limit = 5
	expect.Equal(t, slices.Sorted(maps.Keys(f.NewFiles())), []string{"log", "out/model.pt", "\xe9/new"})
	expect.Equal(t, f.Crowding(), `"data/" of the working folder (more than 5 new files in all)`)
	expect.Error(t, shell(folder, "rm -r data mine"), "")
	expect.Equal(t, DescribeNew(folder), `"out/model.pt" (13 B), "log" (9 B), "\xe9/new" (6 B)`)
}

func TestMakeBuildsWhatItWouldAtHomeAndWhatAnEarlierRunHasBuilt(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "code")
	expect.Error(t, shell(folder, `echo '%.out: %.in; cp $< $@' >Makefile; touch -d @1 stale.out fresh.in restored.in; touch -d @2 stale.in fresh.out`), "")
	expect.Error(t, Prepare(folder, time.Now()), "")
	expect.Error(t, shell(folder, "touch -d '-5 seconds' restored.out"), "")
	for product, isUpToDate := range map[string]bool{"stale.out": false, "fresh.out": true, "restored.out": false} {
		expect.Equal(t, shell(folder, "make --question "+product) == nil, isUpToDate)
	}
}
