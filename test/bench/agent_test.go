package bench

import (
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/download"
	"jobwire.io/jobwire/internal/storage/store"
	s3driver "jobwire.io/jobwire/internal/storage/store/s3"
	"jobwire.io/jobwire/test/servers"
)

// container returns a folder that is laid out as the agent's container is.
func container(b *testing.B, save *protocol.Save) string {
	root := b.TempDir()
	signal := protocol.Encode(protocol.Signal{Writer: &protocol.Writer{RunID: "r"}, Save: save})
	layout := fstest.MapFS{protocol.ImageAgent[1:]: {Data: must(os.ReadFile(program("agent"))), Mode: 0o755}}
	for name, value := range map[string]string{
		protocol.JobFile: "j", protocol.RoleFile: "r", protocol.PodFile: "p", protocol.IndexFile: "0", protocol.RankFile: "0", protocol.SignalFile: signal,
	} {
		layout[filepath.Join(protocol.SignalDir[1:], name)] = &fstest.MapFile{Data: []byte(value)}
	}
	for _, folder := range []string{protocol.StateDir, protocol.RunDir, protocol.CheckpointsDir, protocol.InputsDir} {
		layout[folder[1:]] = &fstest.MapFile{Mode: fs.ModeDir}
	}
	check(os.CopyFS(root, layout))
	return root
}

// succeeded tells an agent to save its outputs.
var succeeded = &protocol.Save{ExitCodes: map[string]int32{"main": 0}}

// fill writes files of random bytes, named by number.
func fill(folder string, files, size int) {
	check(os.MkdirAll(folder, 0o755))
	random := rand.NewChaCha8([32]byte{})
	for i := range files {
		file := must(os.Create(filepath.Join(folder, strconv.Itoa(i))))
		must(io.CopyN(file, random, int64(size)))
		check(file.Close())
	}
	syscall.Sync()
}

func inBucket(s3 *servers.Store, path string) string {
	return fmt.Sprintf(":s3,provider=Minio,env_auth,endpoint='%s':%s/%s", s3.Env["AWS_ENDPOINT_URL"], servers.Bucket, path)
}

// rclone copies with the agent's own parallelism, and returns how long that took. It checks each file's MD5.
func rclone(b *testing.B, s3 *servers.Store, from, to string) time.Duration {
	copying := exec.Command(filepath.Join(must(servers.Tool("s3")), "bin/rclone"), "copy", from, to, "--config=", "--s3-no-check-bucket",
		fmt.Sprint("--transfers=", store.ObjectsAtOnce), fmt.Sprint("--multi-thread-streams=", download.Streams), fmt.Sprint("--s3-upload-concurrency=", s3driver.PartsAtOnce))
	copying.Env = s3.Environ()
	syscall.Sync()
	start := time.Now()
	if out, err := copying.CombinedOutput(); err != nil {
		b.Fatal(err, string(out))
	}
	return time.Since(start)
}

// medians gathers each figure over a benchmark's rounds.
type medians map[string][]float64

func (m medians) add(unit string, value float64) { m[unit] = append(m[unit], value) }

func (m medians) report(b *testing.B) {
	for unit, values := range m {
		slices.Sort(values)
		b.ReportMetric(values[len(values)/2], unit)
	}
}
