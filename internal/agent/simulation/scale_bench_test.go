package simulation

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"runtime"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/peer"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/test/expect"
)

// traffic counts the bytes between the committer and the members, as their codec writes them.
type traffic struct{ bytes, largest int }

func countMessage[Message commit.Request | commit.Answer](t *traffic, rank int, message Message) {
	// The committer's own member gets its messages without the network.
	if t != nil && rank > 0 {
		var encoded bytes.Buffer
		expect.Must(0, peer.Write(&encoded, message))
		t.bytes += encoded.Len()
		t.largest = max(t.largest, encoded.Len())
	}
}

// sendSizes plays a member's upload to a store that keeps only sizes.
func (s *memoryStore) sendSizes(work commit.Send) (r commit.Result) {
	for _, part := range work.Parts {
		pieces := checkpoint.Cut(part.Length, work.PieceSize)
		for i := range pieces {
			pieces[i].SHA256 = fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, len(s.sizes))))
			pieces[i].Object = fmt.Sprintf("%08d-%.26s", work.Number, pieces[i].SHA256)
			key := checkpointKey + "data/" + pieces[i].Object
			s.objects[key], s.sizes[key] = nil, pieces[i].Size
		}
		r.Pieces = append(r.Pieces, pieces)
	}
	return r
}

// stopwatch adds the simulated time, which has the waits and the store's latency, to the real one, which has all members' work.
type stopwatch struct {
	*world
	real, simulated time.Time
}

func (w *world) stopwatch() stopwatch { return stopwatch{w, time.Now(), w.now} }

func (s stopwatch) seconds() float64 { return (time.Since(s.real) + s.now.Sub(s.simulated)).Seconds() }

func heapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// BenchmarkManyMembers has each member of a shared volume write a shard of 5 GiB, twice.
func BenchmarkManyMembers(b *testing.B) {
	const shardSize, span = 5 << 30, time.Minute
	fewBytes := 0
	for _, size := range []int{100, 1024} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			s := newScript(b, size, withMarker, func(j *job) { j.checkpoint.Volume = protocol.SharedVolume })
			s.store.sizes = map[string]int64{}
			s.hardware.Weight = 1
			s.hardware.LinkRate = 1 << 30
			s.traffic = &traffic{}
			var sinceLastByte stopwatch
			seconds := 0.0
			s.onSent = func() { sinceLastByte = s.stopwatch() }
			s.onCommit = func() { seconds = max(seconds, sinceLastByte.seconds()) }
			for step := 1; step <= 2; step++ {
				for rank := range size {
					name := fmt.Sprint("step-", step, "/shard-", rank)
					s.disk(rank).write(name, fmt.Sprint(step, "\x00", rank), false, false)
					s.disk(rank).files.Values()[name].stamp.Size = shardSize
				}
				s.write(0, fmt.Sprint("DONE=", step))
				s.pass(span)
			}
			s.expectGenerations(2, 1)
			b.ReportMetric(seconds, "s-commit")
			if fewBytes == 0 {
				fewBytes = s.traffic.bytes
			}
			b.ReportMetric(float64(s.traffic.bytes)/(1<<20), "MiB-traffic")
			b.ReportMetric(float64(s.traffic.bytes)/float64(fewBytes), "x-traffic")
			b.ReportMetric(float64(s.traffic.largest)/(1<<10), "KiB-largest-message")

			watch := s.stopwatch()
			_, _, err := s.store.inspect().Pin(b.Context(), "first", location.Choice{Generation: 1})
			expect.Error(b, err, "")
			b.ReportMetric(watch.seconds(), "s-pin")

			watch, s.onCommit = s.stopwatch(), nil
			var news protocol.RollbackNews
			s.requestRollback(location.Choice{Pin: "first"}, func(ended protocol.RollbackNews) { news = ended })
			s.runUntil(span, func() bool { return news != protocol.RollbackNews{} })
			expect.Equal(b, news.Failure, "")
			b.ReportMetric(watch.seconds(), "s-rollback")

			before := heapInUse()
			for _, p := range s.pods[1:] {
				p.sidecar.member, p.sidecar.performer = nil, nil
			}
			b.ReportMetric(float64(before-heapInUse())/float64(size-1)/(1<<10), "KiB-each-member")
			before = heapInUse()
			s.pods[0].sidecar.member, s.pods[0].sidecar.committer = nil, nil
			b.ReportMetric(float64(before-heapInUse())/(1<<20), "MiB-committer")
			runtime.KeepAlive(s)
		})
	}
}
