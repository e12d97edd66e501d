package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/cli/runstore"
	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
)

// lookInterval is how often "jobwire run" looks while somebody waits for the first line.
const lookInterval = 200 * time.Millisecond

func (r *runner) connect() (err error) {
	r.api, r.namespace, err = r.cluster.connect()
	return err
}

// submit makes the Job. All that can fail beforehand does so before an earlier job is deleted.
func (r *runner) submit(ctx context.Context) (*batchv1.Job, error) {
	j, pod, err := r.admitted()
	if err == nil {
		err = r.connect()
	}
	if err != nil {
		return nil, err
	}
	j.Namespace = r.namespace
	if err := r.check(ctx, j, pod); err != nil {
		return nil, err
	}
	earlier, err := r.earlierJob(ctx)
	if err == nil {
		err = r.checkProject(ctx, earlier)
	}
	if err == nil {
		err = r.chooseResume(ctx)
	}
	if err == nil && r.reachesStore() {
		err = r.store.use(ctx, func(s runstore.Store) error { return r.sendFolder(ctx, s) })
	}
	if err == nil && earlier != nil {
		err = r.makeWay(ctx, earlier)
	}
	if err != nil {
		return nil, err
	}
	r.warn(pod.Warnings)
	return r.create(ctx)
}

// checkProject keeps two projects that happen to have one name from replacing each other's Job, and from resuming each other's work.
func (r *runner) checkProject(ctx context.Context, earlier *batchv1.Job) (err error) {
	if r.isNamed {
		return nil
	}
	var last []*protocol.Origin
	if earlier != nil {
		last = append(last, job.OriginIn(earlier.Spec.Template.Annotations))
	}
	if r.reachesStore() {
		err = r.store.use(ctx, func(s runstore.Store) error {
			holder, err := s.HolderOf(ctx, r.scope())
			if holder != nil {
				last = append(last, &holder.Origin)
			}
			return err
		})
	}
	for _, origin := range last {
		if origin != nil && origin.Project != r.Origin.Project {
			return fmt.Errorf("the name %s was last used from another folder or by somebody else (%s); choose another --name, or if those runs are yours, give --name %[1]s", r.Name, status.Plain(origin.User))
		}
	}
	return err
}

// earlierJob returns the Job that has the name and may be deleted, or nil if the name is free.
func (r *runner) earlierJob(ctx context.Context) (*batchv1.Job, error) {
	earlier := &batchv1.Job{}
	err := r.api.Get(ctx, types.NamespacedName{Namespace: r.namespace, Name: r.Name}, earlier)
	if client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	pods, err := podsIn(ctx, r.api, r.namespace, r.Name)
	if err != nil {
		return nil, err
	}
	for _, pod := range membersOf(pods) {
		if pod.Active() && !metav1.IsControlledBy(pod, earlier) {
			return nil, fmt.Errorf("pod %s of another workload is in a job of this name; choose another --name", pod.Name)
		}
	}
	_, isLabelled := earlier.Spec.Template.Labels[job.NameLabel]
	switch {
	case earlier.UID == "":
		return nil, nil
	case !isLabelled || metav1.GetControllerOf(earlier) != nil:
		return nil, fmt.Errorf("there is a Job %s that jobwire run cannot have made; choose another --name", r.Name)
	case r.replace || earlier.DeletionTimestamp != nil || r.hasEnded(ctx, earlier):
		return earlier, nil
	}
	return nil, fmt.Errorf("job %s has not ended; see it with %q, choose another --name, or give --replace to delete it", r.Name, r.advised("status"))
}

// hasEnded does not wait for Kubernetes to mark a Job whose members have failed for good.
func (r *runner) hasEnded(ctx context.Context, j *batchv1.Job) bool {
	if !workload.Of(j).Finished.IsZero() {
		return true
	}
	jobs, err := status.List(ctx, r.api, r.namespace, r.Name)
	return err == nil && jobs[0].Over()
}

// makeWay deletes an earlier Job. One that still runs may save on its way out.
func (r *runner) makeWay(ctx context.Context, earlier *batchv1.Job) (err error) {
	if workload.Of(earlier).Finished.IsZero() {
		r.say("Stopping the earlier job " + r.Name + ".")
	}
	if err := deleteJob(ctx, r.api, earlier); err != nil || !r.reachesStore() {
		return err
	}
	return r.chooseResume(ctx)
}

// deleteJob returns once a Job has gone, with its pods and its Secrets.
func deleteJob(ctx context.Context, api client.Client, j *batchv1.Job) error {
	err := api.Delete(ctx, j, client.Preconditions{UID: &j.UID}, client.PropagationPolicy(metav1.DeletePropagationForeground))
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	limit := time.Minute + time.Duration(*j.Spec.Template.Spec.TerminationGracePeriodSeconds)*time.Second
	err = wait.PollUntilContextTimeout(ctx, lookInterval, limit, true, func(ctx context.Context) (bool, error) {
		present := &batchv1.Job{}
		err := api.Get(ctx, client.ObjectKeyFromObject(j), present)
		return present.UID != j.UID, client.IgnoreNotFound(err)
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("job %s has been deleted, and its pods have not gone after %s; jobwire status says why", j.Name, limit)
	}
	return err
}

// create makes the Job first, so that no Secret exists without its owner. The pods are held until they do.
func (r *runner) create(ctx context.Context) (*batchv1.Job, error) {
	// Ctrl-C must not come between the two.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	j, err := r.Job()
	if err != nil {
		return nil, err
	}
	j.Namespace = r.namespace
	if r.ResumeFrom != "" {
		r.say("Resuming from " + location.Redact(r.ResumeFrom) + ".")
	}
	if err := r.api.Create(ctx, j); err != nil {
		return nil, err
	}
	for _, secret := range r.secrets() {
		if err := r.createSecret(ctx, secret, j); err != nil {
			return nil, errors.Join(fmt.Errorf("creating the Secret %s: %w", secret.Name, err), deleteJob(ctx, r.api, j))
		}
	}
	return j, nil
}

func (r *runner) createSecret(ctx context.Context, secret *corev1.Secret, owner *batchv1.Job) error {
	secret.Namespace = r.namespace
	secret.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: owner.Name, UID: owner.UID}}
	err := r.api.Create(ctx, secret.DeepCopy())
	// That is an earlier Job's, with the same content, which the garbage collector is about to delete.
	if apierrors.IsAlreadyExists(err) {
		err = client.IgnoreNotFound(r.api.Delete(ctx, &corev1.Secret{ObjectMeta: secret.ObjectMeta}))
		err = errors.Join(err, r.api.Create(ctx, secret.DeepCopy()))
	}
	return err
}
