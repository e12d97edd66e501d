package podapi

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/observe"
	"jobwire.io/jobwire/internal/plan/outline"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/record"
)

// maxRecordQuestion is above the keys of all stacks that are kept.
const maxRecordQuestion = 4 << 10

// Record returns the handler for protocol.RecordPath. The manager reaches no store, so it tells a pod what to write about its own job.
func Record(live client.Client, cached client.Reader, observer *observe.Observer) http.Handler {
	return forPods(live, cached, protocol.TokenAudience, func(ctx context.Context, pod *corev1.Pod, body io.Reader) (*record.Answer, error) {
		question, err := decode[protocol.RecordQuestion](body, maxRecordQuestion, "the question is too long")
		if err != nil {
			return nil, err
		}
		seen, err := observer.Observe(ctx, types.NamespacedName{Namespace: pod.Namespace, Name: pod.Labels[job.IDLabel]})
		if err != nil {
			return nil, err
		}
		answer := &record.Answer{Job: outline.Job(seen.Plan), Stacks: maps.Clone(seen.Stacks)}
		if answer.Job.Run != pod.Annotations[protocol.RunAnnotation] {
			return nil, refusal{http.StatusConflict, errors.New("the job has gone on to another run")}
		}
		maps.DeleteFunc(answer.Stacks, func(key, _ string) bool { return slices.Contains(question.Stacks, key) })
		// A record takes each attempt's stacks once, and those of a silence may yet give way to a stall's.
		if attempt, runs := seen.Plan.Group.Attempts.Running(); runs {
			delete(answer.Stacks, protocol.StacksKey(attempt))
		}
		return answer, nil
	})
}
