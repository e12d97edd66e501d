package bench

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/agent/peer"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/servers"
)

// sidecar is the real sidecar, to which the benchmark is the wrapper.
type sidecar struct {
	folder  string
	pid     int
	socket  net.Conn
	program protocol.Program
}

// onlyAtTheEnd leaves it to the benchmark to say when a save has ended.
var onlyAtTheEnd = protocol.Checkpoint{Quiet: time.Hour}

func startSidecar(b *testing.B, s3 *servers.Store, path string, settings protocol.Checkpoint) *sidecar {
	return startSidecarWithin(b, nil, s3, path, settings)
}

func startSidecarWithin(b *testing.B, limits corev1.ResourceList, s3 *servers.Store, path string, settings protocol.Checkpoint) *sidecar {
	settings.To = location.Location{Scheme: location.S3, Bucket: servers.Bucket, Path: path + "/{rank}"}
	settings.Containers = []string{"main"}
	settings.Keep = 2
	root := container(b, nil)
	agent := exec.CommandContext(b.Context(), protocol.ImageAgent, protocol.Keep, protocol.Task{Checkpoint: &settings, Memory: protocol.MemoryLimit(limits.Memory().Value())}.Arg())
	agent.Env, agent.SysProcAttr = s3.Environ(), &syscall.SysProcAttr{Chroot: root}
	check(agent.Start())
	confine(b, agent, limits)
	s := &sidecar{folder: root + protocol.CheckpointsDir, pid: agent.Process.Pid, program: protocol.Program{Container: "main"}}
	for ; s.socket == nil; time.Sleep(10 * time.Millisecond) {
		s.socket, _ = net.Dial("unix", root+protocol.CheckpointSocket)
	}
	check(s.socket.SetDeadline(time.Now().Add(20 * time.Minute)))
	return s
}

func (s *sidecar) say(state protocol.ProgramState, until func(protocol.Notice) bool) float64 {
	syscall.Sync()
	start := time.Now()
	s.program.State = state
	check(peer.Write(s.socket, s.program))
	for notice := (protocol.Notice{}); until != nil && (notice.Attempt != s.program.Attempt || !until(notice)); {
		notice = expect.Must(peer.Read[protocol.Notice](s.socket))
		if notice.Unsaved != "" {
			panic(notice.Unsaved)
		}
	}
	return time.Since(start).Seconds()
}

func (s *sidecar) restore() float64 {
	s.program.Attempt = protocol.AttemptID{Epoch: strconv.Itoa(rand.Int())}
	defer s.say(protocol.ProgramRunning, nil)
	return s.say(protocol.ProgramWaiting, func(protocol.Notice) bool { return true })
}

func (s *sidecar) save() float64 {
	return s.say(protocol.ProgramSucceeded, func(n protocol.Notice) bool { return n.Finished })
}

func (s *sidecar) remove() {
	check(errors.Join(syscall.Kill(s.pid, syscall.SIGKILL), os.RemoveAll(s.folder)))
}

// change rewrites one byte in a hundred: whole files if there are many, and else one stretch.
func (s *sidecar) change(files, size int) {
	length := size
	if files == 1 {
		length /= 100
	}
	for i := 0; i < files; i += 100 {
		file := must(os.OpenFile(filepath.Join(s.folder, strconv.Itoa(i)), os.O_WRONLY, 0))
		must(io.CopyN(io.NewOffsetWriter(file, int64(size-length)/3), rand.NewChaCha8([32]byte{1, byte(i / 100)}), int64(length)))
		check(file.Close())
	}
}

func BenchmarkCheckpoint(b *testing.B) {
	s3 := servers.S3(b, "127.0.0.1")
	opened := s3.Open(b)
	for _, c := range []struct{ files, size int }{{1, 2 << 30}, {10000, 4 << 10}} {
		b.Run(fmt.Sprint(c.files, "x", c.size), func(b *testing.B) {
			seen := medians{}
			for b.Loop() {
				path := strconv.Itoa(rand.Int())
				stored := func() (bytes float64) {
					for _, o := range must(store.WithRetry(opened, 0).List(b.Context(), path+"/0/"+protocol.CheckpointFolder+"/data/")) {
						bytes += float64(o.Size)
					}
					return bytes
				}
				unlimited := startSidecar(b, s3, path+"-unlimited", onlyAtTheEnd)
				unlimited.restore()
				fill(unlimited.folder, c.files, c.size)
				seen.add("s-save-no-limits", unlimited.save())
				unlimited.remove()

				first := startSidecarWithin(b, defaultLimits(withRequests), s3, path, onlyAtTheEnd)
				first.restore()
				fill(first.folder, c.files, c.size)
				seen.add("s-save", first.save())
				seen.add("s-save-rclone", rclone(b, s3, first.folder, inBucket(s3, "rclone/"+path)).Seconds())
				copied := b.TempDir()
				seen.add("s-restore-rclone", rclone(b, s3, inBucket(s3, "rclone/"+path), copied).Seconds())

				const received, idle = 1, 20
				before := counter(first.pid, "io", received)
				seen.add("s-in-place", first.restore())
				seen.add("%-read-in-place", 100*(counter(first.pid, "io", received)-before)/stored())
				before = cpuSeconds(first.pid)
				time.Sleep(idle * time.Second)
				seen.add("millicores-idle", (cpuSeconds(first.pid)-before)*1000/idle)

				before = stored()
				first.change(c.files, c.size)
				first.save()
				seen.add("%-sent-again", 100*(stored()-before)/before)
				peak := memory(first.pid, "VmHWM")
				first.remove()
				check(os.RemoveAll(copied))

				// Both restores read the same objects.
				unlimited = startSidecar(b, s3, path, onlyAtTheEnd)
				seen.add("s-restore-no-limits", unlimited.restore())
				unlimited.remove()
				second := startSidecarWithin(b, defaultLimits(withRequests), s3, path, onlyAtTheEnd)
				seen.add("s-restore", second.restore())
				seen.add("MiB", max(peak, memory(second.pid, "VmHWM")))
				second.remove()
			}
			seen.report(b)
		})
	}
}
