package status

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/plan/preview"
)

// whyNoJob says why a workload or a pod of some name is no job of that name. It returns "" if there is none.
func whyNoJob(ctx context.Context, c client.Reader, namespace, name string) string {
	candidates := []workload.Object{&batchv1.CronJob{}, &corev1.Pod{}}
	for _, kind := range slices.Backward(workload.Kinds) {
		candidates = slices.Insert(candidates, 0, kind.Empty())
	}
	for _, object := range candidates {
		if c.Get(ctx, types.NamespacedName{Namespace: namespace, Name: name}, object.(client.Object)) != nil {
			continue
		}
		subject := fmt.Sprintf("there is a %s of that name", reflect.TypeOf(object).Elem().Name())
		if why := preview.Unlabelled(object); why != "" {
			return subject + ", but " + why
		}
		if misplaced := preview.Misplaced(object); len(misplaced) > 0 {
			return subject + ", but " + misplaced[0]
		}
		if _, labelled := workload.FirstPod(object).Labels[job.NameLabel]; !labelled {
			return subject + ", but its pods have no label " + job.NameLabel
		}
	}
	return ""
}
