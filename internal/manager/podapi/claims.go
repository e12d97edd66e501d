package podapi

import (
	"context"
	"io"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/observe"
	"jobwire.io/jobwire/internal/protocol"
)

// maxClaimQuestion leaves room for a job of hundreds of workloads.
const maxClaimQuestion = 16 << 10

// Claims returns the handler for protocol.ClaimsPath. watched has the namespaces that the manager sees, or none for all.
// A pod learns something of another namespace's job only if it knows the UID of one of its workloads, which the claim gives it.
func Claims(live client.Client, cached client.Reader, observer *observe.Observer, watched []string) http.Handler {
	return forPods(live, cached, protocol.TokenAudience, func(ctx context.Context, _ *corev1.Pod, body io.Reader) (unfinished bool, err error) {
		question, err := decode[protocol.ClaimQuestion](body, maxClaimQuestion, "the question is too long")
		isWatched := len(watched) == 0 || slices.Contains(watched, question.Namespace)
		if err != nil || question.Namespace == "" || !isWatched {
			return false, err
		}
		seen, err := observer.Observe(ctx, types.NamespacedName{Namespace: question.Namespace, Name: question.Job})
		if err != nil {
			return false, err
		}
		return slices.ContainsFunc(question.Workloads, func(uid string) bool {
			// Of a workload that jobwire cannot read, only the pods tell, and those renew the claim themselves.
			w := seen.Workloads[types.UID(uid)]
			isKnownToExist := w != nil && !w.Gone && !w.Opaque
			return isKnownToExist && w.Finished.IsZero()
		}), nil
	})
}
