package controller

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/lifecycle"
)

var failHeld = client.RawPatch(types.MergePatchType, []byte(
	`{"status":{"phase":"Failed","reason":"JobwireUninstalled","message":"jobwire was uninstalled before it gave this pod a rank"}}`))

// FailHeldPods ends the pods that no controller will ungate any more. They are failed and not
// just let go, because they would run without a rank. No namespaces means all.
func FailHeldPods(ctx context.Context, c client.Client, namespaces []string) error {
	if len(namespaces) == 0 {
		namespaces = []string{corev1.NamespaceAll}
	}
	var failures []error
	for _, namespace := range namespaces {
		failures = append(failures, failHeldPods(ctx, c, namespace))
	}
	return errors.Join(failures...)
}

func failHeldPods(ctx context.Context, c client.Client, namespace string) error {
	var pods corev1.PodList
	if err := c.List(ctx, &pods, client.InNamespace(namespace), client.HasLabels{job.IDLabel}); err != nil {
		return fmt.Errorf("listing labelled pods: %w", err)
	}
	for i := range pods.Items {
		pod := facts.NewPod(&pods.Items[i], nil, "")
		if pod.Told || !pod.Active() {
			continue
		}
		ending := &lifecycle.Update{Pod: pod, Ungate: true, Fail: true}
		err := c.Status().Patch(ctx, pod.Pod, failHeld)
		if err == nil {
			err = c.Patch(ctx, pod.Pod, patchFor(ending))
		}
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("ending pod %s/%s: %w", pod.Namespace, pod.Name, err)
		}
	}
	return nil
}
