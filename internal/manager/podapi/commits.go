package podapi

import (
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
)

// maxHubCommit is above the longest URL of an input.
const maxHubCommit = 8 << 10

var commitPattern = regexp.MustCompile(`^[0-9a-f]{40}$`)

// Commits returns the handler for protocol.CommitsPath. It answers only once the commit is stored.
func Commits(live client.Client, cached client.Reader) http.Handler {
	return forPods(live, cached, protocol.TokenAudience, func(ctx context.Context, pod *corev1.Pod, body io.Reader) (agreed string, err error) {
		found, err := decode[protocol.HubCommit](body, maxHubCommit, "the revision is too long")
		if err != nil {
			return "", err
		}
		if !commitPattern.MatchString(found.Commit) {
			return "", refusal{http.StatusBadRequest, errors.New("a commit has 40 hexadecimal digits")}
		}
		err = retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
			agreed, err = storeCommit(ctx, live, pod, found)
			return err
		})
		return agreed, err
	})
}

func storeCommit(ctx context.Context, live client.Client, pod *corev1.Pod, found protocol.HubCommit) (string, error) {
	var stored corev1.ConfigMap
	if err := live.Get(ctx, types.NamespacedName{Namespace: pod.Namespace, Name: facts.StateName(pod.Labels[job.IDLabel])}, &stored); err != nil {
		return "", err
	}
	state, err := facts.ParseState(&stored)
	if err != nil {
		return "", err
	}
	agreed, isNew := state.Agree(pod, found)
	if !isNew {
		return agreed, nil
	}
	stored.Data = state.Data()
	return agreed, live.Update(ctx, &stored)
}
