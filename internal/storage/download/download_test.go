package download_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/storage/download"
	"jobwire.io/jobwire/internal/storage/meter"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/servers"
)

func random(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func sum(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// saved returns the checksum of what arrives, and checks that the meter has counted just that.
func saved(t *testing.T, from store.Source, want string) (string, error) {
	t.Helper()
	root := expect.Must(os.OpenRoot(t.TempDir()))
	ctx, transfers := meter.New(t.Context())
	defer meter.Begin(ctx, 0)()
	if err := (download.File{Object: download.Object{From: from, Timeout: time.Second}, Path: "f", Mode: 0o644, Sum: want}).Save(ctx, root); err != nil {
		expect.Equal(t, len(expect.Must(fs.ReadDir(root.FS(), "."))), 0)
		return "", err
	}
	data := expect.Must(root.ReadFile("f"))
	expect.Equal(t, transfers.Read(-1).Bytes, int64(len(data)))
	return sum(data), nil
}

// cutting drops the connection after some bytes.
type cutting struct {
	http.ResponseWriter
	left int
	sent *atomic.Int64
}

func (c *cutting) Write(p []byte) (int, error) {
	n, err := c.ResponseWriter.Write(p[:min(len(p), c.left)])
	c.sent.Add(int64(n))
	c.left -= n
	if n < len(p) {
		_ = http.NewResponseController(c.ResponseWriter).Flush()
		panic(http.ErrAbortHandler)
	}
	return n, err
}

func TestFromServersThatMisbehave(t *testing.T) {
	const mebibyte = 1 << 20
	large := random(1, 28*mebibyte+1)
	small := random(2, 5*mebibyte)
	other := random(3, 25*mebibyte)
	type answer struct {
		data []byte
		tag  string
		// cut is after how many bytes the connection drops. plain ignores the header Range.
		cut   int
		plain bool
	}
	for name, c := range map[string]struct {
		answer   func(request int) answer
		want     []byte
		checksum bool
		// most is how many bytes may be sent, if that is known.
		most int
	}{
		"every answer is cut":         {func(int) answer { return answer{data: large, tag: `"a"`, cut: mebibyte} }, large, false, len(large) + mebibyte},
		"so for a small file":         {func(int) answer { return answer{data: small, tag: `"a"`, cut: mebibyte} }, small, false, len(small)},
		"no version, and a checksum":  {func(int) answer { return answer{data: small, cut: mebibyte} }, small, true, len(small)},
		"an empty file":               {func(int) answer { return answer{tag: `"a"`} }, nil, true, 0},
		"no ranges, and one cut":      {func(i int) answer { return answer{data: large, tag: `"a"`, plain: true, cut: max(1-i, 0) * mebibyte} }, large, true, 0},
		"ranges only at first":        {func(i int) answer { return answer{data: large, tag: `"a"`, plain: i > 0} }, large, false, 0},
		"another version each time":   {func(i int) answer { return answer{data: large, tag: fmt.Sprintf(`"%d"`, i)} }, large, false, 0},
		"it is replaced by a shorter": {func(i int) answer { return []answer{{data: large, tag: `"a"`}, {data: other, tag: `"b"`}}[min(i, 1)] }, other, false, 0},
		"replaced after a cut": {func(i int) answer {
			return []answer{{data: small, tag: `"a"`, cut: 9}, {data: large[:len(small)], tag: `"b"`}}[min(i, 1)]
		}, large[:len(small)], false, 0},
		"replaced, and has no version": {func(i int) answer { return []answer{{data: small, cut: 9}, {data: large[:len(small)]}}[min(i, 1)] }, large[:len(small)], false, 0},
		"replaced, under a weak version": {func(i int) answer {
			return []answer{{data: small, tag: `W/"a"`, cut: 9}, {data: large[:len(small)], tag: `W/"a"`}}[min(i, 1)]
		}, large[:len(small)], false, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var requests, sent atomic.Int64
			url := servers.Serve(t, "127.0.0.1", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				a := c.answer(int(requests.Add(1)) - 1)
				w.Header().Set("ETag", a.tag)
				w = (&cutting{w, cmp.Or(a.cut, math.MaxInt), &sent})
				if a.plain {
					_, _ = w.Write(a.data)
				} else {
					http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(a.data))
				}
			}))
			got, err := saved(t, download.Web{}.Source(url), map[bool]string{true: sum(c.want)}[c.checksum])
			expect.Error(t, err, "")
			expect.Equal(t, got, sum(c.want))
			if c.most > 0 && sent.Load() > int64(c.most) {
				t.Errorf("%d bytes were sent for %d", sent.Load(), len(c.want))
			}
		})
	}
}

func TestAServerWithNoRangesThatAlwaysCutsIsGivenUp(t *testing.T) {
	url := servers.Serve(t, "127.0.0.1", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = (&cutting{w, 5, &atomic.Int64{}}).Write(make([]byte, 9))
	}))
	_, err := saved(t, download.Web{}.Source(url), "")
	expect.Error(t, err, "f: gave up after 1s: unexpected EOF")
}

func TestEachStoreGivesSpansThatResume(t *testing.T) {
	data := random(4, 25<<20)
	servers.EachStore(t, func(t *testing.T, s store.Store) {
		retrying := store.WithRetry(s, 0)
		expect.Error(t, retrying.PutBytes(t.Context(), "key", data, store.Unconditional), "")
		var requests atomic.Int64
		cut := func(ctx context.Context, span store.Span) (store.Content, error) {
			requests.Add(1)
			content, err := s.Get(ctx, "key", span)
			content.ReadCloser = struct {
				io.Reader
				io.Closer
			}{io.LimitReader(content.ReadCloser, 3<<19), content.ReadCloser}
			return content, err
		}
		expect.Equal(t, expect.Must(saved(t, cut, sum(data))), sum(data))
		expect.Equal(t, requests.Load(), 2*download.Streams)
		_, err := saved(t, retrying.Source("key"), sum(nil))
		expect.Error(t, err, download.ChecksumError{Path: "f", Got: sum(data), Want: sum(nil)}.Error())
	})
}

func TestAVeryLargeFileIsAskedForInBoundedRanges(t *testing.T) {
	const most = 64 << 20
	data := random(5, most+1)
	for name, tag := range map[string]string{"in spans": `"a"`, "with no version, at once": ""} {
		url := servers.Serve(t, "127.0.0.1", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var first, last int
			if _, err := fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-%d", &first, &last); tag != "" && (err != nil || last-first >= most) {
				w.WriteHeader(http.StatusBadRequest)
				return
			}
			w.Header().Set("ETag", tag)
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
		}))
		if got, err := saved(t, download.Web{}.Source(url), ""); err != nil || got != sum(data) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
