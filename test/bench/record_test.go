package bench

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/record"
	"jobwire.io/jobwire/internal/record/recordstore"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/test/servers"
)

// BenchmarkRecordOf100Members reads a record of 100 attempts, in each of which each member has printed 50 lines.
func BenchmarkRecordOf100Members(b *testing.B) {
	const members, attempts = 100, 100
	server, ctx, began := servers.S3(b, "127.0.0.1"), context.Background(), time.Now().Add(-24*time.Hour)
	place := recordstore.Place{Retrying: store.WithRetry(server.Open(b), time.Minute), Path: "records/ml/train/run"}
	j := record.Job{Version: 1, Name: "train", Run: "run", Created: began, Size: members, Together: true}
	for number := range attempts {
		at := began.Add(time.Duration(number) * time.Minute)
		j.Attempts = append(j.Attempts, record.Attempt{Attempt: protocol.Attempt{
			Number: number, Started: at, Launched: at, ResumedFrom: at.Add(-9 * time.Second), Ended: at.Add(55 * time.Second), Cause: &protocol.Cause{Kind: protocol.Lost},
		}})
	}
	check(place.UpdateJob(ctx, j, time.Now()))
	concurrently(members*attempts, creators, func(i int) error {
		pod := record.Pod{Rank: i % members, Member: fmt.Sprint("worker-", i%members), Ungated: began.UnixMilli()}
		at := j.Attempts[i/members].Started
		if i < members {
			check(place.Write(ctx, pod.File(), recordstore.Document(record.Member{Version: 1, Rank: pod.Rank, Name: pod.Member})))
		}
		part := record.Part{Pod: pod, Attempt: i / members, Container: "main", Opened: at.UnixMilli()}
		return place.Write(ctx, part.File(), record.AppendLines(nil, at, bytes.Repeat([]byte("step 1, loss 0.25\n"), 50)))
	})
	for name, c := range map[string]struct {
		args  []string
		lines int
	}{"tail": {[]string{"logs", "--tail=20"}, 20 * members}, "history": {[]string{"history"}, 15}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				cmd := exec.Command(filepath.Join(servers.Root(), "dist/jobwire"), append(c.args, "s3://results/records/ml/train")...)
				cmd.Env = append(os.Environ(), server.Environ()...)
				if lines := bytes.Count(must(cmd.Output()), []byte("\n")); lines < c.lines {
					b.Fatal(lines)
				}
			}
		})
	}
}
