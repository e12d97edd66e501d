package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/test/servers"
)

func shardName(step, i int) string { return fmt.Sprintf("step-%06d-shard-%06d.bin", step, i) }

// BenchmarkCheckpointFiles saves as many small files as a sidecar's memory allows, replaces some under new names, and restores them.
func BenchmarkCheckpointFiles(b *testing.B) {
	s3 := servers.S3(b, "127.0.0.1")
	for _, c := range []struct {
		name, resources string
		files, replaced int
	}{
		{"requests", withRequests, protocol.MaxEntries, protocol.MaxEntries / 2},
		{"memory-limit", withMemoryLimit, protocol.MaxEntries / 2, protocol.MaxEntries / 2},
		{"memory-limit", withMemoryLimit, protocol.MaxEntries, protocol.MaxEntries},
	} {
		b.Run(fmt.Sprint(c.name, "/", c.files), func(b *testing.B) {
			limits := defaultLimits(c.resources)
			path := strconv.Itoa(rand.Int())
			first := startSidecarWithin(b, limits, s3, path, onlyAtTheEnd)
			write := func(step, i int) {
				check(os.WriteFile(filepath.Join(first.folder, shardName(step, i)), fmt.Append(nil, step, i), 0o644))
			}
			first.restore()
			for i := range c.files {
				write(1, i)
			}
			b.ReportMetric(first.save(), "s-save")
			b.ReportMetric(memory(first.pid, "VmHWM"), "MiB-first-save")
			b.ReportMetric(first.restore(), "s-in-place")
			for i := range c.replaced {
				write(2, i)
			}
			for i := range c.replaced {
				check(os.Remove(filepath.Join(first.folder, shardName(1, i))))
			}
			b.ReportMetric(first.save(), "s-save-again")
			b.ReportMetric(memory(first.pid, "VmHWM"), "MiB-save-again")
			first.remove()

			second := startSidecarWithin(b, limits, s3, path, onlyAtTheEnd)
			b.ReportMetric(second.restore(), "s-restore")
			b.ReportMetric(memory(second.pid, "VmHWM"), "MiB-restore")
			b.ReportMetric(float64(limits.Memory().Value()>>20), "MiB-limit")
			for i := range c.files {
				step := map[bool]int{false: 1, true: 2}[i < c.replaced]
				if got := must(os.ReadFile(filepath.Join(second.folder, shardName(step, i)))); string(got) != fmt.Sprint(step, i) {
					b.Fatalf("file %d has %q", i, got)
				}
			}
			if restored := len(must(os.ReadDir(second.folder))); restored != c.files {
				b.Fatal(restored, "files were restored")
			}
			second.remove()
		})
	}
}

// BenchmarkCheckpointPruning gives a checkpoint as many unneeded objects as 100 GiB has. They are empty, since a deletion moves no bytes.
func BenchmarkCheckpointPruning(b *testing.B) {
	const objects, rounds = 100 << 30 / protocol.PieceSize, 5
	s3 := servers.S3(b, "127.0.0.1")
	direct := store.WithRetry(s3.Open(b), time.Minute)
	far := s3.At(servers.Link{RoundTrip: 25 * time.Millisecond}.To(b, s3.Address))
	s := startSidecarWithin(b, defaultLimits(withRequests), far, "pruning", onlyAtTheEnd)
	s.restore()
	seen := medians{}
	saveAndRestart := func(when string) {
		check(os.WriteFile(filepath.Join(s.folder, "model"), fmt.Append(nil, rand.Int()), 0o644))
		seen.add("s-save-"+when, s.save())
		seen.add("s-restart-"+when, s.restore())
	}
	for range rounds {
		saveAndRestart("usual")
	}

	unneeded := "pruning/0/" + protocol.CheckpointFolder + "/data/00000001-old"
	check(store.InParallel(b.Context(), store.FirstStreams, objects, func(ctx context.Context, i int) error {
		return direct.PutBytes(ctx, fmt.Sprintf("%s%05d", unneeded, i), nil, store.Unconditional)
	}))
	remains := func() bool {
		_, _, err := direct.GetBytes(b.Context(), fmt.Sprintf("%s%05d", unneeded, objects-1))
		return err == nil
	}
	began := time.Now()
	for remains() {
		saveAndRestart("pruning")
		time.Sleep(time.Second)
	}
	b.ReportMetric(time.Since(began).Seconds(), "s-pruning")
	b.ReportMetric(float64(len(seen["s-save-pruning"])), "rounds-while-pruning")
	b.ReportMetric(slices.Max(seen["s-save-pruning"]), "s-slowest-save-pruning")
	b.ReportMetric(slices.Max(seen["s-restart-pruning"]), "s-slowest-restart-pruning")
	seen.report(b)
}

func BenchmarkCheckpointOverALongLink(b *testing.B) {
	const size, streamSize = 2 << 30, 8 << 20
	s3 := servers.S3(b, "127.0.0.1")
	far := s3.At(servers.Link{RoundTrip: 50 * time.Millisecond, Rate: 2 << 20}.To(b, s3.Address))
	rate := func(bytes int, seconds float64) float64 { return float64(bytes>>20) / seconds }

	one := far.Open(b)
	began := time.Now()
	check(one.Put(b.Context(), "stream", io.NewSectionReader(bytes.NewReader(make([]byte, streamSize)), 0, streamSize), store.Unconditional))
	b.ReportMetric(rate(streamSize, time.Since(began).Seconds()), "MiB/s-one-stream-up")
	began = time.Now()
	stream := must(one.Get(b.Context(), "stream", store.Span{}))
	defer stream.Close()
	must(io.Copy(io.Discard, stream))
	b.ReportMetric(rate(streamSize, time.Since(began).Seconds()), "MiB/s-one-stream-down")

	first := startSidecarWithin(b, defaultLimits(withRequests), far, "link", onlyAtTheEnd)
	first.restore()
	fill(first.folder, 1, size)
	b.ReportMetric(rate(size, first.save()), "MiB/s-save")
	first.remove()
	second := startSidecarWithin(b, defaultLimits(withRequests), far, "link", onlyAtTheEnd)
	b.ReportMetric(rate(size, second.restore()), "MiB/s-restore")
	second.remove()
}
