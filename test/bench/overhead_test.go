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
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/test/servers"
)

var byDefault = protocol.Checkpoint{Quiet: protocol.DefaultQuiet, Auto: true}

// onCore keeps this goroutine, and the processes that it starts, on one core.
func onCore(core int) {
	var set unix.CPUSet
	set.Set(core)
	check(unix.SchedSetaffinity(0, &set))
}

const steps, computing = 4, 9 * time.Second

// run is how much work a program has done, and how long that took with its saves.
type run struct {
	rounds float64
	took   time.Duration
	steps  int
}

func (r run) speed() float64          { return r.rounds / r.took.Seconds() }
func (r run) secondsForSave() float64 { return (r.took/time.Duration(r.steps) - computing).Seconds() }

// train computes for a fixed time and saves 1 GiB, in each step.
func train(folder string, steps int, nameOf func(step int) string) run {
	const mebibytes = 1024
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
	return run{float64(rounds), time.Since(start), steps}
}

// The program has one core. The sidecar and the store share another.
func BenchmarkCheckpointOverhead(b *testing.B) {
	// A thread that is locked ends with its goroutine, and takes its affinity with it.
	runtime.LockOSThread()
	onCore(1)
	// A real store does not share the program's disk.
	onDisk := os.TempDir()
	b.Setenv("TMPDIR", "/dev/shm")
	s3 := servers.S3(b, "127.0.0.1")
	b.Setenv("TMPDIR", onDisk)
	for name, nameOf := range map[string]func(int) string{
		"rotating":    func(step int) string { return fmt.Sprint("step-", step) },
		"overwriting": func(int) string { return "model" },
	} {
		b.Run(name, func(b *testing.B) {
			runtime.LockOSThread()
			seen := medians{}
			for b.Loop() {
				onCore(0)
				plain := b.TempDir()
				alone := train(plain, steps, nameOf)
				check(os.RemoveAll(plain))

				onCore(1)
				path := strconv.Itoa(rand.Int())
				s := startSidecar(b, s3, path, byDefault)
				s.restore()
				onCore(0)
				watched := train(s.folder, steps, nameOf)
				seen.add("%-slower", 100*(1-watched.speed()/alone.speed()))
				seen.add("%-slower-computing", 100*(1-watched.rounds/alone.rounds))
				seen.add("s-save-alone", alone.secondsForSave())
				seen.add("s-save", watched.secondsForSave())
				place := checkpoint.Place{Retrying: store.WithRetry(s3.Open(b), time.Minute), Path: path + "/0"}
				seen.add("generations", float64(slices.Max(append(must(place.Numbers(b.Context())), 0))))
				check(syscall.Kill(s.pid, syscall.SIGKILL))
			}
			seen.report(b)
		})
	}
}

// A program overwrites 1 GiB each 10 s, and the link to the store needs 30 s for that.
func BenchmarkCheckpointOverSlowLink(b *testing.B) {
	const rounds, bytesPerSecond = 4, (1 << 30) / 30
	onDisk := os.TempDir()
	b.Setenv("TMPDIR", "/dev/shm")
	s3 := *servers.S3(b, "127.0.0.1")
	b.Setenv("TMPDIR", onDisk)
	link := rate.NewLimiter(bytesPerSecond, protocol.PieceSize)
	commits := make(chan time.Time, 100)
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(s3.Env["AWS_ENDPOINT_URL"])))
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut && link.WaitN(r.Context(), int(min(r.ContentLength, protocol.PieceSize))) != nil {
			return
		}
		proxy.ServeHTTP(w, r)
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/generations/") {
			commits <- time.Now()
		}
	}))
	defer front.Close()
	s3.Env = maps.Clone(s3.Env)
	s3.Env["AWS_ENDPOINT_URL"] = front.URL
	sameName := func(int) string { return "model" }

	seen := medians{}
	for b.Loop() {
		plain := b.TempDir()
		alone := train(plain, steps, sameName)
		check(os.RemoveAll(plain))
		s := startSidecar(b, &s3, strconv.Itoa(rand.Int()), byDefault)
		s.restore()
		// The time to the first generation counts from the first save.
		last, longest := time.Now().Add(computing), time.Duration(0)
		watched := train(s.folder, rounds*steps, sameName)
		seen.add("generations", float64(len(commits)))
		for commits <- time.Now(); len(commits) > 0; {
			at := <-commits
			last, longest = at, max(longest, at.Sub(last))
		}
		s.remove()
		seen.add("s-longest-between", longest.Seconds())
		seen.add("%-slower", 100*(1-watched.speed()/alone.speed()))
		seen.add("s-save-alone", alone.secondsForSave())
		seen.add("s-save", watched.secondsForSave())
	}
	seen.report(b)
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
