package bench

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/record"
	"jobwire.io/jobwire/internal/record/recordstore"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/test/servers"
)

// BenchmarkRecordOf1000Runs lists them with the real CLI. Each has the objects of a small run of one pod.
func BenchmarkRecordOf1000Runs(b *testing.B) {
	const runs, names = 1000, 20
	server, ctx := servers.S3(b, "127.0.0.1"), b.Context()
	direct := store.WithRetry(server.Open(b), time.Minute)
	concurrently(runs, creators, func(i int) error {
		began := time.Now().Add(-time.Duration(i+1) * time.Hour).UTC()
		j := record.Job{
			Version: 1, Namespace: "default", Name: fmt.Sprint("job-", i%names), Run: began.Format(protocol.RunTime) + "-abcdef", Created: began, Size: 1, Together: true,
			Attempts: []record.Attempt{{Attempt: protocol.Attempt{Started: began, Launched: began, Ended: began.Add(time.Minute)}}}, Verdict: &protocol.Verdict{},
			Origin: &protocol.Origin{Command: []string{"python", "train.py", fmt.Sprint("--seed=", i)}},
		}
		run := path.Join(j.Namespace, j.Name, j.Run)
		pod := record.Pod{Member: "worker-0", Ungated: began.UnixMilli()}
		for _, key := range []string{
			"records/" + run + "/" + pod.File(), "records/" + run + "/" + record.Part{Pod: pod, Container: "main"}.File(),
			"checkpoints/" + run + "/.jobwire-checkpoint/generations/00000001.json", "checkpoints/" + run + "/.jobwire-checkpoint/data/1-a", "checkpoints/" + run + "/.jobwire-checkpoint/claim.json",
			"outputs/" + run + "/worker-0/model", "outputs/" + run + "/worker-0/.jobwire-manifest.json",
		} {
			check(direct.PutBytes(ctx, key, []byte("{}"), store.Unconditional))
		}
		return recordstore.Place{Retrying: direct, Path: "records/" + run}.UpdateJob(ctx, j, began)
	})
	far := server.At(servers.Link{RoundTrip: 25 * time.Millisecond}.To(b, server.Address))
	for b.Loop() {
		cmd := exec.Command(filepath.Join(servers.Root(), "dist/jobwire"), "runs", "-n", "default", "--store", "s3://results")
		cmd.Env = append(os.Environ(), far.Environ()...)
		if listed := bytes.Count(must(cmd.Output()), []byte("Succeeded")); listed != runs {
			b.Fatal(listed)
		}
	}
}
