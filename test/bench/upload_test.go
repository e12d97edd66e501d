package bench

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/servers"
)

// BenchmarkUpload runs the real agent, in a chroot laid out as its container is, and then rclone on the same files.
func BenchmarkUpload(b *testing.B) {
	s3 := servers.S3(b, "127.0.0.1")
	for _, c := range []struct{ files, size int }{{1, 205 << 20}, {1, 2 << 30}, {1000, 4 << 10}, {10000, 4 << 10}} {
		b.Run(fmt.Sprint(c.files, "x", c.size), func(b *testing.B) {
			root := container(b, succeeded)
			outputs := filepath.Join(root, protocol.SavedDir, "main")
			fill(outputs, c.files, c.size)
			for b.Loop() {
				took, peak := persist(b, root, s3, strconv.Itoa(rand.Int()))
				b.ReportMetric(took.Seconds(), "s-jobwire")
				b.ReportMetric(peak, "MiB-jobwire")

				b.ReportMetric(rclone(b, s3, outputs, inBucket(s3, fmt.Sprint("rclone/", rand.Int()))).Seconds(), "s-rclone")
			}
		})
	}
}

func persist(b *testing.B, root string, s3 *servers.Store, path string) (took time.Duration, peakMiB float64) {
	state := filepath.Join(root, protocol.StateDir)
	check(os.RemoveAll(state))
	check(os.Mkdir(state, 0o755))
	to := location.Location{Scheme: location.S3, Bucket: servers.Bucket, Path: path}
	agent := exec.Command(protocol.ImageAgent, protocol.Persist, protocol.Task{Output: &protocol.Output{To: to, Containers: []string{"main"}, Timeout: time.Minute}}.Arg())
	agent.Env, agent.SysProcAttr = s3.Environ(), &syscall.SysProcAttr{Chroot: root}
	start := time.Now()
	check(agent.Start())
	defer func() { _, _ = agent.Process.Kill(), agent.Wait() }()
	for ; time.Since(start) < 2*time.Minute; time.Sleep(10 * time.Millisecond) {
		if outcome, err := os.ReadFile(filepath.Join(state, "outcome")); err == nil && strings.Contains(string(outcome), `"saved `) {
			return time.Since(start), memory(agent.Process.Pid, "VmHWM")
		} else if err == nil {
			b.Fatal(string(outcome))
		}
	}
	b.Fatal("the agent did not finish")
	return 0, 0
}
