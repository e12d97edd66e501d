package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/cli/logs"
	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/plan/facts"
)

// exitDetached is a shell's code for Ctrl-C. It keeps a script from taking a job that goes on for one that has succeeded.
const exitDetached = 130

// follow shows the job's output until it has ended, and returns its result.
func (r *runner) follow(ctx context.Context, j *batchv1.Job) error {
	r.say(fmt.Sprintf("Job %s is starting. Ctrl-C leaves it running.", r.Name))
	watching, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan struct{})
	var last status.Job
	var result error
	go func() {
		defer close(ended)
		last, result = await(watching, r.cmd.ErrOrStderr(), func() ([]status.Job, error) { return r.statusOfOwn(watching, j) })
	}()
	if obstacle := r.awaitStart(ctx, j, ended); obstacle != nil {
		stop()
		if err := deleteJob(context.WithoutCancel(ctx), r.api, j); err != nil {
			return errors.Join(obstacle, err)
		}
		return fmt.Errorf("%w; the Job has been deleted again", obstacle)
	}
	if err := r.showLogs(ctx, j, ended); err != nil && ctx.Err() == nil {
		r.say("Warning: the output cannot be shown: " + err.Error())
	}
	<-ended
	if ctx.Err() != nil {
		return ExitError{fmt.Errorf("detached from job %s, which goes on; follow it again with: %s", r.Name, r.advised("logs", "-f")), exitDetached}
	}
	for _, warning := range last.Warnings {
		r.say("Warning: " + warning)
	}
	if failure, hasFailed := errors.AsType[ExitError](result); hasFailed {
		return r.explainFailure(ctx, last, failure)
	}
	if result == nil {
		r.tellOfSuccess(last)
	}
	return result
}

var errDeleted = errors.New("was deleted before its end was seen, as by jobwire cancel or by another run of this name")

// statusOfOwn never takes another Job of the same name for this one.
func (r *runner) statusOfOwn(ctx context.Context, own *batchv1.Job) ([]status.Job, error) {
	jobs, listErr := status.List(ctx, r.api, r.namespace, r.Name)
	present := &batchv1.Job{}
	if err := r.api.Get(ctx, client.ObjectKeyFromObject(own), present); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	isCutShort := present.DeletionTimestamp != nil && workload.Of(present).Finished.IsZero()
	if present.UID != own.UID || isCutShort {
		return nil, fmt.Errorf("job %s %w", r.Name, errDeleted)
	}
	return jobs, listErr
}

func (r *runner) podsOf(ctx context.Context, own *batchv1.Job) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := r.api.List(ctx, &pods, client.InNamespace(r.namespace), client.MatchingLabels{batchv1.ControllerUidLabel: string(own.UID)})
	return pods.Items, err
}

// awaitStart returns once a program's container has started, or the job has ended. Its error is why none ever will.
func (r *runner) awaitStart(ctx context.Context, j *batchv1.Job, ended <-chan struct{}) error {
	for {
		pods, _ := r.podsOf(ctx, j) // a failure to list is for the wait to report
		if slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Labels[job.IDLabel] == "" }) {
			return r.errNotInstalled()
		}
		members := membersOf(pods)
		if slices.ContainsFunc(members, func(pod *facts.Pod) bool { return pod.HasRun(pod.Spec.Containers[0].Name) }) {
			return nil
		}
		if err := r.missingImage(members); err != nil {
			return err
		}
		if len(pods) == 0 {
			if err := r.refusedPods(ctx, j); err != nil {
				return err
			}
		}
		select {
		case <-ended:
			return nil
		case <-time.After(lookInterval):
		}
	}
}

var forGood = regexp.MustCompile(`violates PodSecurity|denied the request|no PriorityClass with name|RuntimeClass "[^"]*" not found`)

// refusedPods returns an error if a policy refuses the Job's pods. A quota is no such policy, since it may have room later.
func (r *runner) refusedPods(ctx context.Context, j *batchv1.Job) error {
	var events corev1.EventList
	// A failure to list is for the wait to report.
	_ = r.api.List(ctx, &events, client.InNamespace(r.namespace), client.MatchingFields{"involvedObject.uid": string(j.UID), "reason": "FailedCreate"})
	for _, event := range events.Items {
		if forGood.MatchString(event.Message) {
			return fmt.Errorf("the cluster refuses the job's pods (%s); correct that name, or give them what it asks for with --patch or --profile", status.Plain(event.Message))
		}
	}
	return nil
}

var noSuchImage = regexp.MustCompile(`(?i)not ?found|manifest unknown|name unknown|does not exist|denied|unauthorized|forbidden|no match for platform`)

// isHopeless reports whether pulling again would not help. After any other failure, such as a rate limit, the kubelet tries again.
func isHopeless(pull *corev1.ContainerStateWaiting) bool {
	return pull.Reason == "InvalidImageName" || pull.Reason == "ErrImageNeverPull" || noSuchImage.MatchString(pull.Message)
}

// missingImage returns an error for an image that some pod cannot pull, and none has pulled.
func (r *runner) missingImage(members []*facts.Pod) error {
	for _, pod := range members {
		failed := pod.Unpulled()
		if failed == nil || !isHopeless(failed.State.Waiting) || slices.ContainsFunc(members, func(other *facts.Pod) bool { return other.HasRun(failed.Name) }) {
			continue
		}
		all := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
		image := all[slices.IndexFunc(all, func(c corev1.Container) bool { return c.Name == failed.Name })].Image
		fix := "correct --image, or name a --service-account that has a pull secret for it"
		if image != pod.Spec.Containers[0].Image {
			fix = "tell whoever has installed jobwire, or correct the annotation that names it"
		}
		return fmt.Errorf("the image %q cannot be pulled (%s: %s); %s", image, failed.State.Waiting.Reason, status.Plain(failed.State.Waiting.Message), fix)
	}
	return nil
}

func (r *runner) showLogs(ctx context.Context, own *batchv1.Job, ended <-chan struct{}) error {
	v := &logs.Viewer{Cluster: logsOf(r.api, r.namespace, r.Name)}
	v.Pods = func(ctx context.Context) ([]corev1.Pod, error) { return r.podsOf(ctx, own) }
	printTo(v, r.cmd)
	v.Over = func(context.Context) bool {
		select {
		case <-ended:
			return true
		default:
			return false
		}
	}
	// Each pod may have one predecessor that is still there.
	if 2*r.Pods() > logs.MaxFollowed {
		r.say("Only rank 0 is shown. For another, run: " + r.advised("logs", "--rank", "N"))
		v.Ranks = []int{0}
	}
	return v.Follow(ctx, lookInterval+time.Duration(r.Pods())*10*time.Millisecond)
}
