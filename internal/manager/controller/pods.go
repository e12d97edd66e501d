package controller

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"jobwire.io/jobwire/internal/observe"
	"jobwire.io/jobwire/internal/plan/lifecycle"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/protocol"
)

const (
	// podWriters lets one job's ungatings keep up with the controller that creates its pods. More would delay other jobs.
	podWriters = 32
	// allPodWriters is for all jobs together. The lease is renewed through the same queue of the API server.
	allPodWriters = 8 * podWriters
)

// podPatch is a strategic merge patch. The UID keeps it from a new pod of the same name.
type podPatch struct {
	Metadata struct {
		UID         types.UID         `json:"uid"`
		Annotations map[string]string `json:"annotations,omitempty"`
		Labels      map[string]string `json:"labels,omitempty"`
		// Finished has the finalizers to remove.
		Finished []string `json:"$deleteFromPrimitiveList/finalizers,omitempty"`
	} `json:"metadata"`
	Spec struct {
		SchedulingGates       []map[string]string `json:"schedulingGates,omitempty"`
		Affinity              *corev1.Affinity    `json:"affinity,omitempty"`
		ActiveDeadlineSeconds int                 `json:"activeDeadlineSeconds,omitempty"`
	} `json:"spec,omitzero"`
}

func patchFor(u *lifecycle.Update) client.Patch {
	var p podPatch
	p.Metadata.UID = u.Pod.UID
	p.Metadata.Annotations = u.Annotations
	p.Metadata.Labels = u.Labels
	if u.Ungate && len(u.Pod.Spec.SchedulingGates) > 0 {
		p.Spec.SchedulingGates = []map[string]string{{"$patch": "delete", "name": protocol.Gate}}
	}
	if u.Affinity != nil {
		p.Spec.Affinity = &corev1.Affinity{NodeAffinity: u.Affinity}
	}
	if u.Uncount {
		p.Metadata.Finished = []string{batchv1.JobTrackingFinalizer}
	}
	if u.Fail {
		p.Spec.ActiveDeadlineSeconds = 1
	}
	return client.RawPatch(types.StrategicMergePatchType, []byte(protocol.Encode(p)))
}

// applyUpdates writes to each pod once. One pod's failure becomes a note, and keeps nothing else waiting.
func (r *reconciler) applyUpdates(ctx context.Context, seen *observe.Observation, writes *writes) (failed bool) {
	var group errgroup.Group
	group.SetLimit(podWriters)
	failures := make([]error, len(seen.Plan.Updates))
	for i, u := range seen.Plan.Updates {
		group.Go(func() error {
			failures[i] = client.IgnoreNotFound(r.applyUpdate(ctx, u, writes))
			return failures[i]
		})
	}
	failed = group.Wait() != nil
	told := map[string][]string{}
	defer logTold(ctx, told)
	for i, err := range failures {
		if u := seen.Plan.Updates[i]; err == nil {
			for _, why := range u.Why {
				told[why] = append(told[why], u.Pod.Name)
			}
		} else if ctx.Err() == nil {
			message := fmt.Sprintf("jobwire cannot write to pod %s, and keeps trying: %v", u.Pod.Name, err)
			seen.Plan.On(u.Pod, note.Note{Reason: note.UpdateRefused, Message: message, Waiting: u.Ungate})
		}
	}
	return failed
}

// logTold writes one line for each thing that pods were told, however many they were.
func logTold(ctx context.Context, told map[string][]string) {
	const named = 4
	for _, why := range slices.Sorted(maps.Keys(told)) {
		pods := told[why]
		log.FromContext(ctx).Info("told pods", "to", why, "count", len(pods), "pods", pods[:min(len(pods), named)])
	}
}

func (r *reconciler) applyUpdate(ctx context.Context, u *lifecycle.Update, writes *writes) error {
	r.writing <- struct{}{}
	defer func() { <-r.writing }()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: u.Pod.Namespace, Name: u.Pod.Name}}
	if u.Remove {
		return r.remove(ctx, u)
	}
	if u.Disrupt != "" {
		return r.disrupt(ctx, u.Pod, u.Disrupt)
	}
	if err := r.client.Patch(ctx, pod, patchFor(u)); err != nil {
		return err
	}
	writes.add(pod, false)
	if u.Ungate {
		r.metrics.Ungating.Observe(time.Since(pod.CreationTimestamp.Time).Seconds())
	}
	return nil
}
