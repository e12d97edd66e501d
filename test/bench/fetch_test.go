package bench

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/servers"
)

// fetch runs the real agent on one input.
func fetch(b *testing.B, url string, env []string, seen medians) {
	root, peak := container(b, nil), 0.0
	defer os.RemoveAll(root)
	agent := exec.Command(protocol.ImageAgent, protocol.Prepare, protocol.Task{Inputs: []location.Input{must(location.ParseInput("data", url))}}.Arg())
	var said bytes.Buffer
	agent.Env = env
	agent.SysProcAttr = &syscall.SysProcAttr{Chroot: root}
	agent.Stderr = &said
	syscall.Sync()
	start, ended := time.Now(), make(chan error)
	check(agent.Start())
	go func() { ended <- agent.Wait() }()
	for {
		select {
		case err := <-ended:
			if err != nil {
				b.Fatal(err, said.String())
			}
			seen.add("s-jobwire", time.Since(start).Seconds())
			seen.add("s-cpu-jobwire", (agent.ProcessState.UserTime() + agent.ProcessState.SystemTime()).Seconds())
			seen.add("MiB-jobwire", peak)
			return
		case <-time.After(50 * time.Millisecond):
			peak = max(peak, memory(agent.Process.Pid, "VmHWM"))
		}
	}
}

// BenchmarkFetch reads a saved result, so that each file's SHA-256 is checked.
func BenchmarkFetch(b *testing.B) {
	s3 := servers.S3(b, "127.0.0.1")
	for _, c := range []struct{ files, size int }{{1, 2 << 30}, {10000, 4 << 10}} {
		b.Run(fmt.Sprint(c.files, "x", c.size), func(b *testing.B) {
			root, seen := container(b, succeeded), medians{}
			outputs := filepath.Join(root, protocol.SavedDir, "main")
			ours := fmt.Sprint("ours", c.files)
			theirs := fmt.Sprint("theirs", c.files)
			fill(outputs, c.files, c.size)
			persist(b, root, s3, ours)
			rclone(b, s3, outputs, inBucket(s3, theirs))
			check(os.RemoveAll(root))
			for b.Loop() {
				before := cpuSeconds(s3.PID())
				fetch(b, "s3://"+servers.Bucket+"/"+ours, s3.Environ(), seen)
				seen.add("s-cpu-store", cpuSeconds(s3.PID())-before)
				copied := b.TempDir()
				seen.add("s-rclone", rclone(b, s3, inBucket(s3, theirs), copied).Seconds())
				check(os.RemoveAll(copied))
			}
			seen.report(b)
		})
	}
}

// capped sends at most 16 MiB a second.
type capped struct {
	http.ResponseWriter
	due time.Time
}

func (c *capped) Write(p []byte) (int, error) {
	c.due = c.due.Add(time.Duration(len(p)) * time.Second / (16 << 20))
	time.Sleep(time.Until(c.due))
	return c.ResponseWriter.Write(p)
}

func BenchmarkFetchFromACappedServer(b *testing.B) {
	data, seen := make([]byte, 256<<20), medians{}
	url := servers.Serve(b, "127.0.0.1", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(50 * time.Millisecond)
		http.ServeContent(&capped{w, time.Now()}, r, "", time.Unix(1e9, 0), bytes.NewReader(data))
	}))
	for b.Loop() {
		start, sum := time.Now(), sha256.Sum256(data)
		seen.add("s-sha256", time.Since(start).Seconds())
		fetch(b, fmt.Sprintf("%s/f#sha256=%x", url, sum), nil, seen)
		start = time.Now()
		response, err := http.Get(url)
		check(err)
		must(io.Copy(io.Discard, response.Body))
		check(response.Body.Close())
		seen.add("s-one-stream", time.Since(start).Seconds())
	}
	seen.report(b)
}
