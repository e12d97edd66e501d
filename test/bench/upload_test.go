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
	"testing/fstest"
	"time"

	"jobwire.io/jobwire/internal/job/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/result"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/test/servers"
)

// BenchmarkUpload runs the real agent, in a chroot laid out as its container is, and then rclone on the same files.
func BenchmarkUpload(b *testing.B) {
	s3 := servers.S3(b, "127.0.0.1")
	for _, c := range []struct{ files, size int }{{1, 205 << 20}, {1, 2 << 30}, {1000, 4 << 10}, {10000, 4 << 10}} {
		b.Run(fmt.Sprint(c.files, "x", c.size), func(b *testing.B) {
			root := container(b, c.files, c.size)
			for b.Loop() {
				took, peak := persist(b, root, s3)
				b.ReportMetric(took.Seconds(), "s-jobwire")
				b.ReportMetric(peak, "MiB-jobwire")

				rclone := exec.Command(filepath.Join(must(servers.Tool("s3")), "bin/rclone"), "copy", filepath.Join(root, protocol.SavedDir, "main"),
					fmt.Sprintf(":s3,provider=Minio,env_auth,endpoint='%s':%s/rclone/%d", s3.Env["AWS_ENDPOINT_URL"], servers.Bucket, rand.Int()),
					fmt.Sprint("--transfers=", result.FilesAtOnce), fmt.Sprint("--s3-upload-concurrency=", store.PartsAtOnce), "--config=", "--s3-no-check-bucket")
				rclone.Env = s3.Environ()
				start := time.Now()
				if out, err := rclone.CombinedOutput(); err != nil {
					b.Fatal(err, string(out))
				}
				b.ReportMetric(time.Since(start).Seconds(), "s-rclone")
			}
		})
	}
}

func container(b *testing.B, files, size int) string {
	root := b.TempDir()
	layout := fstest.MapFS{protocol.ImageAgent[1:]: {Data: must(os.ReadFile(program("agent"))), Mode: 0o755}}
	for name, value := range map[string]string{
		protocol.JobFile: "j", protocol.RoleFile: "r", protocol.PodFile: "p", protocol.IndexFile: "0", protocol.RankFile: "0", protocol.SignalFile: `{"save":{"exitCodes":{"main":0}}}`,
	} {
		layout[filepath.Join(protocol.SignalDir[1:], name)] = &fstest.MapFile{Data: []byte(value)}
	}
	random := rand.NewChaCha8([32]byte{})
	for i := range files {
		data := make([]byte, size)
		_, _ = random.Read(data)
		layout[fmt.Sprint(protocol.SavedDir[1:], "/main/", i)] = &fstest.MapFile{Data: data}
	}
	check(os.CopyFS(root, layout))
	syscall.Sync()
	return root
}

func persist(b *testing.B, root string, s3 *servers.Store) (took time.Duration, peakMiB float64) {
	state := filepath.Join(root, protocol.StateDir)
	check(os.RemoveAll(state))
	check(os.Mkdir(state, 0o755))
	to := location.Location{Scheme: location.S3, Bucket: servers.Bucket, Path: strconv.Itoa(rand.Int())}
	agent := exec.Command(protocol.ImageAgent, protocol.Persist, protocol.Task{Output: &protocol.Output{To: to, Containers: []string{"main"}, Timeout: time.Minute}}.Arg())
	agent.Env, agent.SysProcAttr = s3.Environ(), &syscall.SysProcAttr{Chroot: root}
	start := time.Now()
	check(agent.Start())
	defer func() { _, _ = agent.Process.Kill(), agent.Wait() }()
	for ; time.Since(start) < 10*time.Minute; time.Sleep(10 * time.Millisecond) {
		if outcome, err := os.ReadFile(filepath.Join(state, "outcome")); err == nil && strings.Contains(string(outcome), `"saved `) {
			return time.Since(start), memory(agent.Process.Pid, "VmHWM")
		} else if err == nil {
			b.Fatal(string(outcome))
		}
	}
	b.Fatal("the agent did not finish")
	return 0, 0
}
