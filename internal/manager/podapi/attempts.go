package podapi

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
)

// maxAttemptsReport is above the longest report that is valid.
const maxAttemptsReport = 256 << 10

// Attempts returns the handler for protocol.AttemptsPath. It answers only once the report is stored.
func Attempts(live client.Client, cached client.Reader) http.Handler {
	return forPods(live, cached, protocol.AttemptsAudience, func(ctx context.Context, pod *corev1.Pod, body io.Reader) (verdict *protocol.Verdict, err error) {
		report, err := decode[protocol.AttemptsReport](body, maxAttemptsReport, "the report is too long")
		if err != nil {
			return nil, err
		}
		if !report.Valid() {
			return nil, refusal{http.StatusBadRequest, errors.New("the report has an unknown cause, or passes a limit")}
		}
		err = changeAttempts(ctx, live, pod, report.Epoch, func(attempts *protocol.Attempts, stacks protocol.StoredStacks) {
			*attempts = attempts.With(report, time.Now())
			stacks.Add(report.Stacks)
			verdict = attempts.Verdict
		})
		return verdict, err
	})
}

// changeAttempts stores what a pod changes in the attempts of its own group.
func changeAttempts(ctx context.Context, live client.Client, pod *corev1.Pod, epoch string, change func(*protocol.Attempts, protocol.StoredStacks)) error {
	if group := facts.NewPod(pod, nil, "").Signal().Group; group == nil || group.Epoch != epoch {
		return refusal{http.StatusForbidden, errors.New("the pod is not of that group")}
	}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		var stored corev1.ConfigMap
		if err := live.Get(ctx, types.NamespacedName{Namespace: pod.Namespace, Name: job.Attempts(pod.Labels[job.IDLabel])}, &stored); err != nil {
			return err
		}
		attempts := protocol.ParseAttempts(stored.Data[protocol.AttemptsKey])
		if attempts.Epoch == "" || attempts.Epoch != epoch {
			return refusal{http.StatusConflict, errors.New("the job's group is made of other workloads by now")}
		}
		stacks := protocol.StacksIn(stored.Data)
		change(&attempts, stacks)
		data := attempts.Data(stacks)
		if maps.Equal(data, stored.Data) {
			return nil
		}
		stored.Data = data
		return live.Update(ctx, &stored)
	})
}
