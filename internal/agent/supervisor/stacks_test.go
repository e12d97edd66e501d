package supervisor

import (
	"fmt"
	"testing"

	"jobwire.io/jobwire/internal/protocol/stacks"
	"jobwire.io/jobwire/test/expect"
)

const hangingRank = 17

// simulatedStacks has 30 frames, as under a trainer.
func simulatedStacks(rank int) stacks.Summary {
	frames := stacks.Frames{{File: "torch/distributed/distributed_c10d.py", Line: 2900, Function: "all_reduce", Library: true}, {File: "/code/train.py", Line: 88, Function: "step"}}
	if rank == hangingRank {
		frames = stacks.Frames{{File: "/code/data.py", Line: 41, Function: "next_shard"}, frames[1]}
	}
	for line := range 28 {
		frames = append(frames, stacks.Frame{File: "transformers/trainer.py", Line: line, Function: "_inner_training_loop", Library: true})
	}
	return stacks.Summary{Workers: []stacks.Workers{{Position: stacks.Position{Program: "train.py", State: stacks.Idle, Frames: frames}, Count: 1}}}
}

func surveyed(tb testing.TB, size int) func() {
	coordinator := startApart(tb, size)
	c := gather(tb.Context(), coordinator.readLine(), size)
	c.all(tb, c.starts, 0)
	return func() {
		expect.Must(fmt.Fprintln(coordinator.requests))
		var lines []string
		for _, g := range expect.Must(stacks.Parse([]byte(coordinator.readLine()))).Groups {
			lines = append(lines, fmt.Sprint(g.RankList(), " ", g.Predicate()))
		}
		expect.Equal(tb, lines, []string{fmt.Sprintf("0-16, 18-%d wait in all_reduce, from train.py:88 step", size-1), "17 is in data.py:41 next_shard"})
	}
}

func TestASurveyOverTheNetwork(t *testing.T) { surveyed(t, 20)() }

func BenchmarkStacksOf10000(b *testing.B) {
	survey := surveyed(b, 10000)
	for b.Loop() {
		survey()
	}
}
