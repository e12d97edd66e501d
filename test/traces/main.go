// Traces runs a Python program on two ranks, each with a directory of its own, and prints the file events that jobwire sees.
// The simulation in internal/agent/simulation replays them. "make traces" records all of programs/ again.
package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"jobwire.io/jobwire/internal/agent/checkpoint/dir"
)

const ranks = 2

// event is a line of a trace.
type event struct {
	at             time.Time
	rank           int
	kind, path, to string
	size           int64
	traits         []string
}

type recording struct {
	mutex  sync.Mutex
	events []event
}

func (r *recording) add(e event) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.events = append(r.events, e)
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: traces PROGRAM.py")
	}
	var r recording
	group, ctx := errgroup.WithContext(context.Background())
	for rank := range ranks {
		group.Go(func() error { return r.run(ctx, os.Args[1], rank) })
	}
	if err := group.Wait(); err != nil {
		log.Fatal(err)
	}
	r.print(os.Stdout)
}

// run runs one rank to its end.
func (r *recording) run(ctx context.Context, program string, rank int) error {
	folder, err := os.MkdirTemp("", "trace")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	kernel, err := dir.OpenKernel(ctx, dir.Options{Path: folder})
	if err != nil {
		return err
	}
	var watching sync.WaitGroup
	w := newWatcher(kernel, rank, r.add)
	watching.Go(func() { w.run(ctx) })

	python := exec.CommandContext(ctx, "python", "-Bu", program, folder)
	python.Env = append(os.Environ(), fmt.Sprint("RANK=", rank), fmt.Sprint("WORLD_SIZE=", ranks), fmt.Sprint("NODE_RANK=", rank), fmt.Sprint("GROUP_RANK=", rank),
		"LOCAL_RANK=0", "LOCAL_WORLD_SIZE=1", "MASTER_ADDR=127.0.0.1", "MASTER_PORT=29533", "GLOO_SOCKET_IFNAME=lo", "HF_HUB_OFFLINE=1", "MLFLOW_DISABLE_TELEMETRY=true")
	python.Stderr = os.Stderr
	output, err := python.Output()
	stop()
	watching.Wait()
	if err != nil {
		return fmt.Errorf("rank %d: %w", rank, err)
	}
	// The program says where its saves truly begin and end.
	for line := range strings.Lines(string(output)) {
		var kind string
		var nanoseconds int64
		if _, err := fmt.Sscanf(line, "trace: %s %d", &kind, &nanoseconds); err == nil {
			r.add(event{at: time.Unix(0, nanoseconds), rank: rank, kind: kind})
		}
	}
	return nil
}

// print writes the format that testdata/traces/README.md of the simulation describes.
func (r *recording) print(to io.Writer) {
	slices.SortStableFunc(r.events, func(a, b event) int { return a.at.Compare(b.at) })
	out := bufio.NewWriter(to)
	defer out.Flush()
	host, _ := os.Hostname()
	for _, e := range r.events {
		// TensorBoard puts the machine's name into that of its files.
		path := strings.ReplaceAll(cmp.Or(e.path, "-"), "."+host+".", ".host.")
		fmt.Fprintf(out, "%d\t%d\t%s\t%s\t%s\t%d\t%s\n",
			e.at.Sub(r.events[0].at).Milliseconds(), e.rank, e.kind, path, cmp.Or(e.to, "-"), e.size, cmp.Or(strings.Join(e.traits, ","), "-"))
	}
}
