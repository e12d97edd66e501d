package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/preview"
)

// check finds what would keep the job from running, before anything is made or deleted.
func (r *runner) check(ctx context.Context, j *batchv1.Job, pod *preview.Admitted) error {
	var checks sync.WaitGroup
	var failures [4]error
	for i, check := range []func() error{
		func() error { return r.checkRights(ctx) },
		func() error { return r.checkInstalled(ctx, j) },
		func() error { return r.checkAdmitted(ctx, j) },
		func() error { return r.checkNeeds(ctx, pod) },
	} {
		checks.Go(func() { failures[i] = check() })
	}
	checks.Wait()
	// An earlier failure may well be the cause of a later one.
	return cmp.Or(failures[:]...)
}

// rights returns what the user must be allowed, as verbs, groups and resources.
func (r *runner) rights() [][3]string {
	rights := [][3]string{{"create", "batch", "jobs"}, {"get", "batch", "jobs"}, {"delete", "batch", "jobs"}, {"list", "", "pods"}}
	if len(r.secrets()) > 0 {
		rights = append(rights, [3]string{"create", "", "secrets"})
	}
	if !r.detach {
		rights = append(rights, [][3]string{
			{"get", "", "pods/log"}, {"list", "batch", "jobs"}, {"list", "", "configmaps"}, {"list", "", "services"}, {"list", "", "events"}, {"list", "networking.k8s.io", "networkpolicies"},
		}...)
	}
	return rights
}

func (r *runner) checkRights(ctx context.Context) error {
	rights := r.rights()
	missing := make([]string, len(rights))
	var asking errgroup.Group
	for i, right := range rights {
		asking.Go(func() error {
			resource, part, _ := strings.Cut(right[2], "/")
			review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: r.namespace, Verb: right[0], Group: right[1], Resource: resource, Subresource: part,
			}}}
			err := r.api.Create(ctx, review)
			if !review.Status.Allowed {
				missing[i] = right[0] + " " + right[2]
			}
			return err
		})
	}
	if err := asking.Wait(); err != nil {
		return fmt.Errorf("reaching the cluster: %w", err)
	}
	if missing = slices.DeleteFunc(missing, func(right string) bool { return right == "" }); len(missing) > 0 {
		return fmt.Errorf("in the namespace %q you may not %s; ask for the role edit there, or choose another namespace with -n", r.namespace, strings.Join(missing, ", "))
	}
	return nil
}

func (r *runner) errNotInstalled() error {
	return fmt.Errorf("jobwire is not installed on this cluster, or does not serve the namespace %q; install its chart, as docs/how-to/install.md shows, or choose another namespace with -n", r.namespace)
}

// checkInstalled has a pod with the label and the profiles admitted, and not stored. If something else refuses that pod, the job's own will tell.
func (r *runner) checkInstalled(ctx context.Context, j *batchv1.Job) error {
	probe := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: r.namespace, GenerateName: r.Name + "-", Labels: map[string]string{job.NameLabel: r.Name},
			Annotations: map[string]string{job.ProfileLabel: j.Spec.Template.Annotations[job.ProfileLabel]},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: r.Image}}},
	}
	// When helm's --wait ends, the nodes may not route to the manager's Service yet.
	// The limit cuts no request short, so that the last answer tells the cause.
	var err error
	_ = wait.PollUntilContextTimeout(ctx, 500*time.Millisecond, 5*time.Second, true, func(context.Context) (bool, error) {
		err = r.api.Create(ctx, probe, client.DryRunAll)
		return !isUnanswered(err), nil
	})
	switch {
	case err == nil && probe.Labels[job.IDLabel] == "":
		return r.errNotInstalled()
	case isUnanswered(err):
		return fmt.Errorf("jobwire's manager does not answer; see whether it runs, with kubectl -n jobwire-system get pods: %w", err)
	case err != nil && strings.Contains(err.Error(), job.ProfileLabel+":"):
		return err
	}
	return nil
}

// isUnanswered tells whether the API server could not call jobwire's webhook.
func isUnanswered(err error) bool {
	return apierrors.IsInternalError(err) && strings.Contains(err.Error(), "jobwire.io")
}

func (r *runner) checkAdmitted(ctx context.Context, j *batchv1.Job) error {
	err := r.api.Create(ctx, j.DeepCopy(), client.DryRunAll)
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("there is no namespace %q; create it, or choose another with -n", r.namespace)
	}
	return client.IgnoreAlreadyExists(err)
}

// checkNeeds looks for the objects that the pods would wait for. It passes over those that the user may not see.
func (r *runner) checkNeeds(ctx context.Context, pod *preview.Admitted) error {
	asJob := facts.Job{ID: job.ID(r.Name, r.Name), Pods: []*facts.Pod{facts.NewPod(pod.Pod, pod.Settings, "")}}
	var failures []error
	needs := asJob.Questions().Needs
	if name := pod.Pod.Spec.ServiceAccountName; name != "" {
		needs = append(needs, facts.Need{Kind: "ServiceAccount", Name: name})
	}
	for _, v := range pod.Pod.Spec.Volumes {
		if v.PersistentVolumeClaim != nil {
			needs = append(needs, facts.Need{Kind: "PersistentVolumeClaim", Name: v.PersistentVolumeClaim.ClaimName})
		}
	}
	for _, need := range needs {
		object := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: need.Kind}}
		isOwn := slices.ContainsFunc(r.secrets(), func(own *corev1.Secret) bool { return own.Name == need.Name })
		if !isOwn && apierrors.IsNotFound(r.api.Get(ctx, types.NamespacedName{Namespace: r.namespace, Name: need.Name}, object)) {
			failures = append(failures, fmt.Errorf("the namespace %q has no %s %q; create it, or correct the name", r.namespace, need.Kind, need.Name))
		}
	}
	return errors.Join(failures...)
}
