package inputs

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/servers"
)

var model = map[string][]byte{
	"config.json": []byte("{}"), "empty": nil, "a b#%.txt": []byte("odd"),
	"onnx/model.onnx": bytes.Repeat([]byte("o"), 2000), "onnx/deep/notes": []byte("n"), "model.safetensors": bytes.Repeat([]byte("weights"), 4<<20),
}

func startHub(t *testing.T) *servers.Hub {
	hub := servers.StartHub(t, "127.0.0.1")
	t.Setenv("HF_ENDPOINT", hub.URL+"/")
	t.Setenv("HF_TOKEN", hub.Token)
	return hub
}

// sums returns each file's checksum, but for what the Hub's own client keeps for itself.
func sums(folder string) map[string]string {
	found := map[string]string{}
	_ = fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() && !strings.HasPrefix(name, ".cache/") {
			found[name] = sum(string(expect.Must(os.ReadFile(filepath.Join(folder, name)))))
		}
		return nil
	})
	return found
}

func fetched(t *testing.T, url, known string) (map[string]string, Fetched, error) {
	folder := t.TempDir()
	got, err := Input(t.Context(), expect.Must(location.ParseInput("name", url)), known, expect.Must(os.OpenRoot(folder)))
	return sums(folder), got, err
}

func TestTheHubsOwnClientGetsTheSameFiles(t *testing.T) {
	commit, theirs := startHub(t).Push(model), t.TempDir()
	ours, got, err := fetched(t, "hf://team/model", "")
	expect.Error(t, err, "")
	expect.Equal(t, fmt.Sprint(got.Commit, len(ours)), fmt.Sprint(commit, len(model)))

	client := exec.CommandContext(t.Context(), filepath.Join(expect.Must(servers.Tool("hub")), "bin/python"), "-c", `
import sys, huggingface_hub as hub
hub.snapshot_download("team/model", local_dir=sys.argv[1])
print(len(list(hub.list_repo_tree("team/model", recursive=True))), hub.model_info("team/model", revision="main").sha)`, theirs)
	client.Env, client.Stderr = append(os.Environ(), "HF_HOME="+t.TempDir(), "HF_HUB_DISABLE_TELEMETRY=1", "HF_HUB_DISABLE_PROGRESS_BARS=1", "HF_ENDPOINT="+strings.TrimSuffix(os.Getenv("HF_ENDPOINT"), "/")), os.Stderr
	expect.Equal(t, string(expect.Must(client.Output())), fmt.Sprintln(len(model), commit))
	expect.Equal(t, ours, sums(theirs))
}

func TestFromTheHub(t *testing.T) {
	hub := startHub(t)
	old := hub.Push(map[string][]byte{"old": nil, "damaged": []byte("small"), "sub/damaged": make([]byte, 2000)})
	commit := hub.Push(model)
	for _, c := range []struct{ url, known, want string }{
		{"team/model@refs/pr/1/onnx/", "", "deep/notes model.onnx"},
		{"datasets/team/model/onnx/deep", old, "notes"},
		{"team/model/onnx/model.onnx#sha256=" + sum(string(model["onnx/model.onnx"])), "", "model.onnx"},
		{"team/model#include=*.{json,onnx},empty&exclude=onnx/", "", "config.json empty"},
		{"team/model@" + old + "/old", "", "old"},
		{"team/model", commit, ""},
		{"team/model#include=*.bin", "", "error: leave no file"},
		{"team/model/config.json#sha256=" + sum("other"), "", "error: config.json has the checksum " + sum("{}")},
		{"team/model/onnx#unpack", "", "error: is a folder"},
		{"team/model/absent", "", "error: there is nothing there"},
		{"team/model@v9", "", "error: correct the name, the revision or the path"},
		{"team/model@" + old + "/damaged", "", "error: damaged has the checksum"},
		{"team/model@" + old + "/sub", "", "error: damaged has the checksum"},
	} {
		files, _, err := fetched(t, "hf://"+c.url, c.known)
		if words, fails := strings.CutPrefix(c.want, "error: "); !fails {
			expect.Error(t, err, "")
			expect.Equal(t, strings.Join(slices.Sorted(maps.Keys(files)), " "), c.want)
		} else if !strings.Contains(fmt.Sprint(err), words) {
			t.Errorf("%s: got %v", c.url, err)
		}
	}
	t.Setenv("HF_TOKEN", "")
	_, _, err := fetched(t, "hf://team/model", "")
	expect.Error(t, err, "hf://team/model@main: "+hub.URL+"/api/models/team/model/revision/main answered 401 Unauthorized; correct the name, or if the repository is private, put HF_TOKEN in jobwire.io/storage-secret")
}
