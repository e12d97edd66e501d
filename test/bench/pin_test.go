package bench

import (
	"encoding/binary"
	"net/http"
	"sync/atomic"
	"testing"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/test/servers"
)

// countingWriter counts the bytes of a response's body.
type countingWriter struct {
	http.ResponseWriter
	bytes *atomic.Int64
}

func (w countingWriter) Write(data []byte) (int, error) {
	w.bytes.Add(int64(len(data)))
	return w.ResponseWriter.Write(data)
}

// The client reaches the store through a proxy that counts the bodies of all requests and responses.
func BenchmarkCheckpointPin(b *testing.B) {
	const size = 2 << 30
	server := servers.S3(b, "127.0.0.1")
	place := checkpoint.Place{Retrying: store.WithRetry(server.Open(b), 0), Path: "p"}
	g := &checkpoint.Generation{Number: 1, SnapshotID: "s", Entries: []checkpoint.Entry{{Path: "model", Kind: checkpoint.File, Mode: 0o644, Size: size}}}
	check(place.Upload(b.Context(), checkpoint.Upload{Number: 1, Entries: g.Entries, Known: &checkpoint.Known{}, Read: func(_ int, buffer []byte, offset int64) error {
		// No two pieces are alike.
		clear(buffer)
		if offset%protocol.PieceSize == 0 {
			binary.BigEndian.PutUint64(buffer, uint64(offset))
		}
		return nil
	}}))
	check(place.Commit(b.Context(), g))

	var bytes atomic.Int64
	place.Retrying = store.WithRetry(server.Behind(b, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		bytes.Add(r.ContentLength)
		store.ServeHTTP(countingWriter{w, &bytes}, r)
	}).Open(b), 0)
	b.ResetTimer()
	_, _, err := place.Pin(b.Context(), "best", location.Choice{})
	check(err)
	b.StopTimer()
	b.ReportMetric(float64(bytes.Load())/1024, "KiB-through-the-client")
	if bytes.Load() >= protocol.PieceSize {
		b.Errorf("%d bytes went through the client", bytes.Load())
	}
	copied := int64(0)
	check(place.Scan(b.Context(), "p/.jobwire-checkpoint/pins/best/data/", func(o store.Object) { copied += o.Size }))
	b.ReportMetric(float64(copied)/(1<<20), "MiB-copied")
}
