package bench

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/servers"
)

var byDefault = protocol.Checkpoint{Quiet: protocol.DefaultQuiet, Auto: true}

// onCore keeps this goroutine, and the processes that it starts, on one core.
func onCore(core int) {
	var set unix.CPUSet
	set.Set(core)
	check(unix.SchedSetaffinity(0, &set))
}

// train computes for a fixed time and saves 1 GiB, six times over. It returns how many rounds of work it has done in each second.
func train(folder string, nameOf func(step int) string) float64 {
	const steps, computing, mebibytes = 6, 9 * time.Second, 1024
	piece := make([]byte, 1<<20)
	must(rand.NewChaCha8([32]byte{}).Read(piece))
	syscall.Sync()
	start := time.Now()
	rounds := 0
	for step := range steps {
		for began := time.Now(); time.Since(began) < computing; rounds++ {
			sha256.Sum256(piece)
		}
		file := must(os.Create(filepath.Join(folder, nameOf(step))))
		for i := range mebibytes {
			// No two pieces are the same, so all must be uploaded.
			copy(piece, fmt.Sprint(step, " ", i, " "))
			must(file.Write(piece))
		}
		check(file.Close())
		if old := nameOf(step - 2); step >= 2 && old != nameOf(step) {
			check(os.Remove(filepath.Join(folder, old)))
		}
	}
	return float64(rounds) / time.Since(start).Seconds()
}

// The program has one core. The sidecar and the store share another.
func BenchmarkCheckpointOverhead(b *testing.B) {
	for name, nameOf := range map[string]func(int) string{
		"rotating":    func(step int) string { return fmt.Sprint("step-", step) },
		"overwriting": func(int) string { return "model" },
	} {
		b.Run(name, func(b *testing.B) {
			// The thread ends with the goroutine, and takes its affinity with it.
			runtime.LockOSThread()
			onCore(1)
			s3 := servers.S3(b, "127.0.0.1")
			seen := medians{}
			for b.Loop() {
				onCore(0)
				plain := b.TempDir()
				alone := train(plain, nameOf)
				check(os.RemoveAll(plain))

				onCore(1)
				path := strconv.Itoa(rand.Int())
				s := startSidecar(b, s3, path, byDefault)
				s.restore()
				onCore(0)
				seen.add("%-slower", 100*(1-train(s.folder, nameOf)/alone))
				manifests := must(s3.Open(b).List(b.Context(), path+"/0/"+protocol.CheckpointFolder+"/generations/"))
				seen.add("generations", must(strconv.ParseFloat(strings.TrimSuffix(filepath.Base(manifests[len(manifests)-1].Key), ".json"), 64)))
				check(syscall.Kill(s.pid, syscall.SIGKILL))
			}
			seen.report(b)
		})
	}
}

// A save that ends with its marker is timed until the store gets the first request with its data.
func BenchmarkCheckpointStart(b *testing.B) {
	s3 := *servers.S3(b, "127.0.0.1")
	uploads := make(chan time.Time, 1)
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(s3.Env["AWS_ENDPOINT_URL"])))
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/data/") {
			uploads <- time.Now()
		}
		proxy.ServeHTTP(w, r)
	}))
	defer front.Close()
	s3.Env = maps.Clone(s3.Env)
	s3.Env["AWS_ENDPOINT_URL"] = front.URL
	settings := byDefault
	settings.Marker = "DONE"
	s := startSidecar(b, &s3, "start", settings)
	s.restore()

	seen := medians{}
	slowest := 0.0
	for b.Loop() {
		for step := range 20 {
			time.Sleep(time.Second + rand.N(time.Second))
			check(os.WriteFile(filepath.Join(s.folder, "model"), fmt.Append(nil, step, rand.Int()), 0o644))
			check(os.WriteFile(filepath.Join(s.folder, "DONE"), nil, 0o644))
			ended := time.Now()
			took := (<-uploads).Sub(ended).Seconds()
			seen.add("s-median", took)
			slowest = max(slowest, took)
		}
	}
	seen.add("s-slowest", slowest)
	seen.report(b)
}
