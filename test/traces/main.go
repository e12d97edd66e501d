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

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/checkpoint/dir"
	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
)

const ranks = 2

type event struct {
	snapshotmsg.Event
	rank int
}

type recording struct {
	mutex  sync.Mutex
	events []event
}

func (r *recording) add(rank int, e snapshotmsg.Event) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.events = append(r.events, event{e, rank})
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
	checkpoints := folder + "/checkpoints"
	if err := os.Mkdir(checkpoints, 0o755); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	directory, err := dir.Open(ctx, dir.Options{Path: checkpoints, Copies: folder, Observe: func(o commit.Observed) {
		for _, observation := range o.Observations {
			if ctx.Err() == nil {
				r.add(rank, observation.Event)
			}
		}
	}})
	if err != nil {
		return err
	}
	python := exec.CommandContext(ctx, "python", "-Bu", program, checkpoints)
	python.Env = append(os.Environ(), fmt.Sprint("RANK=", rank), fmt.Sprint("WORLD_SIZE=", ranks), fmt.Sprint("NODE_RANK=", rank), fmt.Sprint("GROUP_RANK=", rank),
		"LOCAL_RANK=0", "LOCAL_WORLD_SIZE=1", "MASTER_ADDR=127.0.0.1", "MASTER_PORT=29533", "GLOO_SOCKET_IFNAME=lo", "HF_HUB_OFFLINE=1")
	python.Stderr = os.Stderr
	output, err := python.Output()
	if err != nil {
		return fmt.Errorf("rank %d: %w", rank, err)
	}
	directory.Sync(false, func(commit.Result) {})
	// The program says where its saves truly begin and end.
	for line := range strings.Lines(string(output)) {
		var kind snapshotmsg.EventKind
		var nanoseconds int64
		if _, err := fmt.Sscanf(line, "trace: %s %d", &kind, &nanoseconds); err == nil {
			r.add(rank, snapshotmsg.Event{Kind: kind, At: time.Unix(0, nanoseconds)})
		}
	}
	return nil
}

// print writes the format that testdata/traces/README.md of the simulation describes.
func (r *recording) print(to io.Writer) {
	slices.SortStableFunc(r.events, func(a, b event) int { return a.At.Compare(b.At) })
	out := bufio.NewWriter(to)
	defer out.Flush()
	host, _ := os.Hostname()
	for _, e := range r.events {
		if e.Kind == snapshotmsg.Touched {
			continue
		}
		// TensorBoard puts the machine's name into that of its files.
		path := strings.ReplaceAll(cmp.Or(e.Path, "-"), "."+host+".", ".host.")
		fmt.Fprintf(out, "%d\t%d\t%s\t%s\t%s\t%d\t%s\n", e.At.Sub(r.events[0].At).Milliseconds(), e.rank, e.Kind, path, cmp.Or(e.To, "-"), e.Size, traitsOf(e.Event))
	}
}

func traitsOf(e snapshotmsg.Event) string {
	var traits []string
	for trait, applies := range map[string]bool{
		"appended": e.Appended, "text": e.Text, "database": e.Role == snapshotmsg.Database,
		"whole": e.Integrity == snapshotmsg.Whole, "short": e.Integrity == snapshotmsg.CutShort,
	} {
		if applies {
			traits = append(traits, trait)
		}
	}
	slices.Sort(traits)
	return cmp.Or(strings.Join(traits, ","), "-")
}
