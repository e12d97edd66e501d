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
		if group := facts.NewPod(pod, nil, "").Signal().Group; group == nil || group.Epoch != report.Epoch {
			return nil, refusal{http.StatusForbidden, errors.New("the pod is not of that group")}
		}
		err = retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
			verdict, err = storeReport(ctx, live, types.NamespacedName{Namespace: pod.Namespace, Name: job.Attempts(pod.Labels[job.IDLabel])}, report)
			return err
		})
		return verdict, err
	})
}

func storeReport(ctx context.Context, live client.Client, key types.NamespacedName, report protocol.AttemptsReport) (*protocol.Verdict, error) {
	var stored corev1.ConfigMap
	if err := live.Get(ctx, key, &stored); err != nil {
		return nil, err
	}
	attempts := protocol.ParseAttempts(stored.Data[protocol.AttemptsKey])
	if attempts.Epoch == "" || attempts.Epoch != report.Epoch {
		return nil, refusal{http.StatusConflict, errors.New("the job's group is made of other workloads by now")}
	}
	attempts = attempts.With(report, time.Now())
	stacks := protocol.StacksIn(stored.Data)
	stacks.Add(report.Stacks)
	if data := attempts.Data(stacks); !maps.Equal(data, stored.Data) {
		stored.Data = data
		return attempts.Verdict, live.Update(ctx, &stored)
	}
	return attempts.Verdict, nil
}
