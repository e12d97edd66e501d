// Package bench measures what "make dist" built, against a real API server and a real store.
package bench

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	crlog "sigs.k8s.io/controller-runtime/pkg/log"

	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/plane"
	"jobwire.io/jobwire/test/servers"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func program(name string) string {
	return filepath.Join(servers.Root(), "bin", "linux-"+runtime.GOARCH, "jobwire-"+name)
}

// memory returns a line of a process's status, in MiB, or zero once it has ended.
func memory(pid int, field string) (mebibytes float64) {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	_, rest, _ := strings.Cut(string(status), field+":")
	_, _ = fmt.Sscan(rest, &mebibytes)
	return mebibytes / 1024
}

// counter reads a number from one of a process's files in /proc.
func counter(pid int, file string, field int) float64 {
	return must(strconv.ParseFloat(strings.Fields(string(must(os.ReadFile(fmt.Sprint("/proc/", pid, "/", file)))))[field], 64))
}

func cpuSeconds(pid int) float64 {
	const userTicks, systemTicks, ticksASecond = 13, 14, 100
	return (counter(pid, "stat", userTicks) + counter(pid, "stat", systemTicks)) / ticksASecond
}

func startPlane(b *testing.B) *plane.Plane {
	crlog.SetLogger(logr.Discard())
	p := must(plane.Start("1.34.3"))
	b.Cleanup(func() { _ = p.Stop() })
	return p
}

// install starts a control plane and a manager for one benchmark.
func install(b *testing.B) (*plane.Manager, *kube.Namespace) {
	p := startPlane(b)
	m := must(p.StartManager(program("manager"), p.Address, io.Discard, "--lease=2m", "--memory-limit=1Gi"))
	b.Cleanup(m.Stop)
	n := kube.New(b, p.Config)
	n.Eventually(n.Probe)
	return m, n
}

// concurrently does something count times, from some clients at once.
func concurrently(count, clients int, do func(i int) error) {
	var group errgroup.Group
	group.SetLimit(clients)
	for i := range count {
		group.Go(func() error { return do(i) })
	}
	check(group.Wait())
}
