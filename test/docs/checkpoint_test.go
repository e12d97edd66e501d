package docs

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"testing/fstest"

	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/volume"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/servers"
)

// The manual's manifest is also the test of format 1, so it must never need a change.
func TestTheManualsCheckpointOpensWithAndWithoutJobwire(t *testing.T) {
	page := read(t, "../../docs/formats.md")
	folder := t.TempDir()
	restored := t.TempDir()
	stored := filepath.Join(folder, ".jobwire-checkpoint")
	expect.Error(t, os.CopyFS(stored, fstest.MapFS{
		"generations/00000007.json": {Data: []byte(found("(?s)```json\n(.*?)```", page)[0])}, "data/7-a1": {Data: []byte("....weights..")},
	}), "")
	place := checkpoint.Place{Retrying: store.WithRetry(expect.Must(volume.OpenFolder(folder)), 0)}
	_, _, err := place.Newest(t.Context(), func(g *checkpoint.Generation) error {
		return place.Download(t.Context(), expect.Must(os.OpenRoot(restored)), g.View(checkpoint.Nobody, false))
	})
	expect.Error(t, err, "")
	info := expect.Must(os.Stat(restored + "/last/model"))
	expect.Equal(t, fmt.Sprint(read(t, restored+"/last/model"), " ", info.Mode(), " ", info.ModTime().UTC()), "weights -rw-r--r-- 2026-01-01 11:59:50 +0000 UTC")

	recovery := exec.Command("sh", "-ec", found("(?s)```sh\n(jq .*?)```", page)[0])
	recovery.Dir, recovery.Env = stored, []string{"PATH=" + expect.Must(servers.Tool("jq")) + "/bin:" + os.Getenv("PATH")}
	expect.Error(t, recovery.Run(), "")
	expect.Equal(t, read(t, stored+"/model"), "weights")
}
