package controller

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/roster"
	"jobwire.io/jobwire/internal/wire"
)

const (
	// podWriters lets one job's releases keep up with the controller that creates its pods. More would delay other jobs.
	podWriters = 32
	// allPodWriters is for all jobs together. The lease is renewed through the same queue of the API server.
	allPodWriters = 8 * podWriters
)

// podPatch is a strategic merge patch. The UID keeps it from a new pod of the same name.
type podPatch struct {
	Metadata struct {
		UID         types.UID         `json:"uid"`
		Annotations map[string]string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		SchedulingGates       []map[string]string `json:"schedulingGates,omitempty"`
		ActiveDeadlineSeconds int                 `json:"activeDeadlineSeconds,omitempty"`
	} `json:"spec,omitzero"`
}

func patchFor(u *roster.Update) client.Patch {
	var p podPatch
	p.Metadata.UID, p.Metadata.Annotations = u.Pod.UID, u.Annotations
	if u.Release && len(u.Pod.Spec.SchedulingGates) > 0 {
		p.Spec.SchedulingGates = []map[string]string{{"$patch": "delete", "name": job.Gate}}
	}
	if u.Fail {
		p.Spec.ActiveDeadlineSeconds = 1
	}
	return client.RawPatch(types.StrategicMergePatchType, []byte(wire.Encode(p)))
}

// applyUpdates writes to each pod once. One pod's failure does not keep the others waiting.
func (r *reconciler) applyUpdates(ctx context.Context, updates []*roster.Update, writes *writes) error {
	var group errgroup.Group
	group.SetLimit(podWriters)
	for _, u := range updates {
		group.Go(func() error {
			r.writing <- struct{}{}
			defer func() { <-r.writing }()
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: u.Pod.Namespace, Name: u.Pod.Name}}
			if err := r.client.Patch(ctx, pod, patchFor(u)); apierrors.IsNotFound(err) {
				return nil
			} else if err != nil {
				return fmt.Errorf("patching pod %s: %w", pod.Name, err)
			}
			if writes.add(pod, false); u.Release {
				r.metrics.Release.Observe(time.Since(pod.CreationTimestamp.Time).Seconds())
			}
			return nil
		})
	}
	return group.Wait()
}
