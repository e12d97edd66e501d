package stackview

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/protocol/stacks"
	"jobwire.io/jobwire/test/expect"
)

var now = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)

func report(size int, framesOf func(rank int) stacks.Frames) *stacks.Report {
	var c stacks.Collector
	for rank := range size {
		summary := stacks.Summarize([]stacks.Process{{PID: 2, State: stacks.Idle, Threads: []stacks.Thread{{Frames: framesOf(rank)}}}})
		summary.LastOutput = now.Add(-10 * time.Minute)
		c.Add(stacks.Member{Rank: rank, Name: fmt.Sprint("worker-", rank), Node: "node-c"}, summary)
	}
	return c.Report(3, now)
}

var (
	allReduce = stacks.Frame{File: "torch/distributed/distributed_c10d.py", Line: 2900, Function: "all_reduce", Library: true}
	library   = stacks.Frame{File: "torch/nn/modules/module.py", Line: 1750, Function: "_call_impl", Library: true}
	step      = stacks.Frame{File: "/code/train.py", Line: 88, Function: "step"}
)

func TestTheUsersFramesAreShownAndTheLibrariesFolded(t *testing.T) {
	r := report(64, func(rank int) stacks.Frames {
		if rank == 17 {
			return stacks.Frames{{File: "/code/data.py", Line: 41, Function: "next_shard"}, library, library, step}
		}
		return stacks.Frames{allReduce, step}
	})
	expect.Equal(t, View{}.Report(r), `63 ranks (0-16, 18-63) wait in all_reduce, from train.py:88 step
 1 rank  (17, on node-c, last output 10m ago) is in data.py:41 next_shard

Rank 17 (worker-17 on node node-c) differs: it is in data.py:41 next_shard.

Rank 17, innermost call first:
  /code/data.py:41 next_shard
    [torch/nn/modules/module.py:1750 _call_impl, and 1 more in libraries]
  /code/train.py:88 step
`)
}

func TestAnyJobFitsOneScreenAndCannotSteerIt(t *testing.T) {
	text := View{Past: true}.Report(report(10_000, func(rank int) (frames stacks.Frames) {
		for range 40 {
			frames = append(frames, stacks.Frame{File: "/code/train.py", Line: rank % 100, Function: "\x1b[2J"})
		}
		return frames
	}))
	if strings.Count(text, "\n") > 24 || strings.Contains(text, "\x1b") || !strings.Contains(text, "smaller groups") {
		t.Error(text)
	}
}
