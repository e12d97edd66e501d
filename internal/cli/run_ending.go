package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"jobwire.io/jobwire/internal/cli/logs"
	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/internal/protocol"
)

// tellOfSuccess says where the result is.
func (r *runner) tellOfSuccess(j status.Job) {
	r.say(fmt.Sprintf("Job %s: %s", r.Name, status.Succeeded))
	if slices.ContainsFunc(j.Members, func(m status.Member) bool { return strings.HasPrefix(m.Outcome, protocol.SavedPrefix) }) {
		r.say("Get its result with: " + r.advised("output get"))
	}
}

// explainFailure ends a failure with the program's exception, and what to do next.
func (r *runner) explainFailure(ctx context.Context, j status.Job, failure ExitError) error {
	var next []string
	if first := j.FirstFailure(nil); first != nil && first.Pod != "" {
		words := r.lastWords(ctx, first)
		if words != "" {
			next = append(next, "  "+status.Plain(words))
		}
		if strings.Contains(words, "ModuleNotFoundError") {
			next = append(next, "Choose an --image that has that module, or install it with --setup 'pip install NAME'.")
		}
		next = append(next, "See more with: "+r.advised("logs", "--failed"))
	}
	if r.Trials > 0 {
		next = append(next, "The other trials' results stay. See them with: "+r.advised("status"))
	}
	again := "After a fix, run the same command again."
	if r.Store != nil && slices.ContainsFunc(j.Checkpoints, func(c status.Checkpoint) bool { return c.Generation > 0 }) && r.resume == "" {
		again = "After a fix, run the same command again, with --resume to go on from the last save."
	}
	return ExitError{fmt.Errorf("%w\n%s", failure.error, strings.Join(append(next, again), "\n")), failure.Code}
}

func (r *runner) lastWords(ctx context.Context, first *status.Failure) string {
	var printed strings.Builder
	v := &logs.Viewer{Cluster: logsOf(r.api, r.namespace, r.Name), Warn: func(string) {}}
	v.Choice = logs.Choice{Pod: first.Pod, Container: first.Container, Attempt: first.Attempt, Failure: true}
	v.Out = &printed
	_ = v.Show(ctx) // the failure stands without them
	return logs.LastWords(printed.String())
}
