package cli

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/job"
)

// lateWebhook is an API server that cannot call the webhook for its first pods.
type lateWebhook struct {
	client.Client
	failures int
}

func (l *lateWebhook) Create(_ context.Context, pod client.Object, _ ...client.CreateOption) error {
	if l.failures > 0 {
		l.failures--
		return apierrors.NewInternalError(errors.New(`failed calling webhook "pods.jobwire.io": connection refused`))
	}
	pod.GetLabels()[job.IDLabel] = "train"
	return nil
}

func TestRunWaitsBrieflyForAManagerThatHasJustStarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		check := func(failures int) error {
			var r runner
			r.api.Client = &lateWebhook{failures: failures}
			return r.checkInstalled(t.Context(), &batchv1.Job{})
		}
		if err := check(4); err != nil {
			t.Errorf("a late manager: %v", err)
		}
		if err := check(1000); err == nil || !strings.Contains(err.Error(), "manager does not answer") {
			t.Errorf("a manager that is down: %v", err)
		}
	})
}
