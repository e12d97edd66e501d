package podapi

import (
	"context"
	"errors"
	"io"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/protocol"
)

// maxLineupsQuestion holds two of the largest lineups.
const maxLineupsQuestion = 96 << 10

// Lineups returns the handler for protocol.LineupsPath. It answers only once the lineups are stored.
func Lineups(live client.Client, cached client.Reader) http.Handler {
	return forPods(live, cached, protocol.AttemptsAudience, func(ctx context.Context, pod *corev1.Pod, body io.Reader) (answer protocol.LineupsAnswer, err error) {
		question, err := decode[protocol.LineupsQuestion](body, maxLineupsQuestion, "the lineups are too long")
		if err != nil {
			return answer, err
		}
		if l := question.Lineups; l != nil && max(len(l.Current), len(l.Proposed)) > protocol.MaxNamed {
			return answer, refusal{http.StatusBadRequest, errors.New("a lineup is too long")}
		}
		err = changeAttempts(ctx, live, pod, question.Epoch, func(attempts *protocol.Attempts, _ protocol.StoredStacks) {
			answer = attempts.Answer(string(pod.UID), question)
		})
		return answer, err
	})
}
