package logs

import (
	"slices"
	"strings"
	"testing"

	"jobwire.io/jobwire/test/expect"
)

func TestTheFailureIsTheUsersAndNotTheLaunchers(t *testing.T) {
	repeat := func(line string, count int) []string { return slices.Repeat([]string{line}, count) }
	steps := repeat("step", 500)
	own := func(frames int) []string {
		return slices.Concat([]string{"[rank1]: " + tracebackStart}, repeat("[rank1]:   File", frames), []string{"[rank1]: KeyError: 'lr'"})
	}
	const failed = "E0101 12:00:00.000000 7 site-packages/torch/distributed/elastic/multiprocessing/api.py:882] failed (exitcode: 1) local_rank: 0 (pid: 9) of binary: python"
	torchrun := slices.Concat([]string{failed, tracebackStart}, repeat("  File torch", 20), []string{"ChildFailedError:"}, repeat("===", 20))
	accelerate := slices.Concat([]string{tracebackStart}, repeat("  File", 30), []string{`  File "/lib/accelerate/commands/launch.py", line 8, in simple_launcher`, "CalledProcessError"})
	for name, c := range map[string]struct{ log, want []string }{
		"no traceback":            {steps, steps[:failureLines]},
		"nothing":                 {},
		"a deep traceback":        {slices.Concat(steps, own(80)), own(80)},
		"an old traceback":        {slices.Concat(own(2), steps), steps[:failureLines]},
		"under torchrun":          {slices.Concat(steps, own(40), torchrun), append(own(40), failed)},
		"a signal under torchrun": {slices.Concat(steps, torchrun), append(repeat("step", failureLines-1), failed)},
		"under accelerate":        {slices.Concat(steps, own(40), accelerate), own(40)},
	} {
		t.Run(name, func(t *testing.T) {
			start, end := failureIn(c.log)
			expect.Equal(t, strings.Join(c.log[start:end], "\n"), strings.Join(c.want, "\n"))
		})
	}
}
