package formats

import (
	"bytes"
	"io/fs"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/cli"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/protocol/stacks"
	"jobwire.io/jobwire/test/expect"
)

// jobwire runs a command on the volume that jobs of 80220c9 have left.
func jobwire(t *testing.T, line string, more ...string) string {
	t.Helper()
	return jobwireOn(t, "testdata/80220c9/store", line, more...)
}

func jobwireOn(t *testing.T, volume, line string, more ...string) string {
	t.Helper()
	var out bytes.Buffer
	command := cli.New("jobwire")
	command.SetArgs(append(append(strings.Fields(line), more...), "--volume", volume))
	command.SetOut(&out)
	command.SetErr(&out)
	expect.Error(t, command.ExecuteContext(t.Context()), "")
	return out.String()
}

func filesIn(folder string) map[string]string {
	files := map[string]string{}
	expect.Must(0, fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = string(expect.Must(os.ReadFile(folder + "/" + name)))
		}
		return err
	}))
	return files
}

func TestTheCheckpointsOf80220c9OpenWhole(t *testing.T) {
	for _, c := range []struct {
		arguments string
		want      map[string]string
	}{
		{"train", map[string]string{"shard-0": "step 3\n", "shard-1": "step 3\n"}},
		{"train --generation 3", map[string]string{"shard-0": "step 2\n", "shard-1": "step 2\n"}},
		{"train --pin first", map[string]string{"shard-0": "step 0\n", "shard-1": "step 0\n"}},
		{"marked --unverified c073f585-attempt-0-rank-0", map[string]string{"model": "weights\n"}},
	} {
		t.Run(c.arguments, func(t *testing.T) {
			folder := t.TempDir()
			jobwire(t, "checkpoint get pvc://store/checkpoints/"+c.arguments, folder)
			expect.Equal(t, filesIn(folder), c.want)
		})
	}
}

func TestTheResultsOf80220c9OpenWhole(t *testing.T) {
	folder := t.TempDir()
	jobwire(t, "output get pvc://store/results/train#succeeded", folder)
	expect.Equal(t, filesIn(folder), map[string]string{"worker-0/result": "result 0\n", "worker-1/result": "result 1\n"})
}

func TestTheRecordOf80220c9OpensWhole(t *testing.T) {
	for command, wanted := range map[string][]string{
		"status":  {"Job train: Succeeded", "worker-1 on node onenode exited with 137", "Job train was suspended", "saved 1 file (9 bytes) to pvc://store/results/train/worker-1"},
		"logs":    {"--- attempt 0 ---\nworker-0 | running 0\nworker-1 | running 0\n", "worker-0 | running 3\nworker-1 | running 3\n"},
		"stacks":  {"Attempt 1 stalled at 2026-12-31T14:18:47Z", `Rank 1 (worker-1 on node onenode) differs: it is stopped in "sh"`},
		"history": {"Goodput: 5.9%", "The largest loss is 19.6s, waiting for pods"},
	} {
		out := jobwire(t, command+" pvc://store/records/train")
		for _, want := range wanted {
			if !strings.Contains(out, want) {
				t.Errorf("%s lacks %q:\n%s", command, want, out)
			}
		}
	}
}

func TestAnOutputSecretOf80220c9StillVerifies(t *testing.T) {
	secret := expect.YAML[corev1.Secret](fixture("80220c9/output-secret.yaml"))
	expect.Equal(t, protocol.Digest(secret.Data), secret.Annotations[protocol.DigestAnnotation])
	expect.Equal(t, decoded[protocol.Author](secret.Annotations[protocol.AuthorAnnotation]).Member, "worker-0")
}

func TestASuspendedJobOf80220c9KeepsItsRosterAttemptsAndStacks(t *testing.T) {
	var held corev1.ConfigMapList
	expect.Error(t, yaml.Unmarshal([]byte(fixture("80220c9/suspended.yaml")), &held), "")
	roster, attempts := held.Items[0].Data, held.Items[1].Data
	for stored, rewrite := range map[string]func(string) string{
		roster["roster.json"]:              rewrittenRoster,
		attempts["attempts.json"]:          rewrittenAttempts,
		attempts["stacks-0000000001.json"]: rewritten[stacks.Report],
	} {
		expect.Equal(t, rewrite(stored), stored)
	}
}

func TestCheckpointsOfFormat2OpenWhole(t *testing.T) {
	first := map[string]string{"step-1/a": "a1", "step-1/b": "b1"}
	both := map[string]string{"step-1/a": "a1", "step-1/b": "b1", "step-2/a": "a2", "step-2/b": "b2"}
	for choice, want := range map[string]map[string]string{"": first, "--generation 2": both, "--pin first": first, "--pin before-rollback": both} {
		folder := t.TempDir()
		jobwireOn(t, "testdata/checkpoints-2/store", "checkpoint get pvc://store/ns/job "+choice, folder)
		expect.Equal(t, filesIn(folder), want)
	}
}

func TestAVolumesMemoryOfFormat1LosesNoField(t *testing.T) {
	stored := fixture("checkpoints-2/volume/.jobwire-state/memory.jsonl")
	memory := expect.Must(commit.DecodeMemory(strings.NewReader(stored)))
	lines := []string{`{"v":1,"files":3,` + protocol.Encode(memory)[1:]}
	for _, held := range memory.Held {
		lines = append(lines, protocol.Encode(held))
	}
	expect.Equal(t, strings.Join(lines, "\n"), strings.TrimSpace(stored))
}
