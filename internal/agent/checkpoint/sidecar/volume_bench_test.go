package sidecar

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/servers"
)

// BenchmarkSharedVolume has rank 0 write one file, which all members then save and restore. Each has a link of its own to MinIO.
func BenchmarkSharedVolume(b *testing.B) {
	const bytes, rate = 512 << 20, 8 << 20
	var aloneToSave, aloneToRestore time.Duration
	for _, size := range []int{1, 2, 4, 8, 16} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			s3 := servers.S3(b, "127.0.0.1")
			var all gauges
			j := newJob(b, size, shared, func(j *job) { j.Quiet = time.Hour }, all.on(size, func(*job) store.Store {
				return s3.At(servers.Link{TotalRate: rate}.To(b, s3.Address)).Open(b)
			}))
			model := expect.Must(os.Create(j.pods[0].file("model")))
			expect.Must(io.CopyN(model, rand.NewChaCha8([32]byte{}), bytes))
			expect.Must(0, model.Close())
			measure := func(what string, do func()) time.Duration {
				began := time.Now()
				do()
				up, down, _ := all.take()
				b.ReportMetric(float64(up+down)/bytes, "copies-"+what)
				b.ReportMetric(time.Since(began).Seconds(), "s-"+what)
				return time.Since(began)
			}
			toSave := measure("save", j.succeed)
			j.resize(size)
			measure("restart", func() { j.start() })
			j.home = b.TempDir()
			j.resize(size)
			toRestore := measure("restore", func() { j.start() })
			if size == 1 {
				aloneToSave, aloneToRestore = toSave, toRestore
			}
			b.ReportMetric(aloneToSave.Seconds()/toSave.Seconds(), "x-faster-save")
			b.ReportMetric(aloneToRestore.Seconds()/toRestore.Seconds(), "x-faster-restore")
			expect.Equal(b, expect.Must(os.Stat(j.pods[0].file("model"))).Size(), bytes)
		})
	}
}
