package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/cli/advice"
	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
)

func cancelCommand(cluster cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use: "cancel JOB", Short: "Stop a job with a last save, and wait until that is stored", Args: cobra.ExactArgs(1), ValidArgsFunction: completeJobs(cluster),
		Long: `Delete a job's Jobs. Its programs get SIGTERM, and the pods' grace period for a last save.
The command returns once the pods have gone, and fails if that save has not been stored.`,
		Example: "  jobwire cancel train",
	}
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		_, err := new(storeFlag).applyDefaults(cmd, ".")
		return err
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		api, namespace, err := cluster.connect()
		if err != nil {
			return err
		}
		jobs, err := status.List(cmd.Context(), api, namespace, args[0])
		if err != nil {
			return err
		}
		return cancelJob(cmd, api, jobs[0])
	}
	return cmd
}

func cancelJob(cmd *cobra.Command, api status.Cluster, j status.Job) error {
	if j.Over() {
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "Job %s has ended already: %s\n", j.Name, j.State)
		return err
	}
	owners, err := jobsOf(cmd.Context(), api, j)
	if err != nil {
		return err
	}
	stop := showWaiting(cmd.ErrOrStderr(), "Waiting for the last save")
	pods, err := lastStatesAfter(cmd.Context(), api, j, func() (err error) {
		for _, owner := range owners {
			err = errors.Join(err, deleteJob(cmd.Context(), api, owner))
		}
		return err
	})
	stop()
	if err != nil {
		return err
	}
	saves, lost := lastSaves(pods)
	if _, err := fmt.Fprintf(cmd.OutOrStdout(), "Job %s is cancelled.\n%s", j.Name, strings.Join(saves, "")); err != nil || lost == "" {
		return err
	}
	if j.Origin != nil {
		lost = advice.WithFlags(lost)
	}
	return errors.New(status.Plain(lost))
}

// jobsOf refuses workloads that are meant to stay, and Jobs that their owner would make again.
func jobsOf(ctx context.Context, api status.Cluster, j status.Job) (owners []*batchv1.Job, _ error) {
	for _, workload := range j.Workloads {
		kind, name, _ := strings.Cut(workload, " ")
		owner := &batchv1.Job{}
		if kind == "Job" {
			if err := api.Get(ctx, types.NamespacedName{Namespace: j.Namespace, Name: name}, owner); err != nil {
				return nil, err
			}
			if above := metav1.GetControllerOf(owner); above != nil && above.Kind != "CronJob" {
				kind, name = above.Kind, above.Name
			}
		}
		if kind != "Job" {
			return nil, fmt.Errorf("only Jobs are cancelled, and this is a %s's; its programs get the same last save from: kubectl -n %s delete %s %s --cascade=foreground", kind, j.Namespace, strings.ToLower(kind), name)
		}
		owners = append(owners, owner)
	}
	if len(owners) == 0 {
		return nil, fmt.Errorf("job %s has no Job; delete its pods with: kubectl -n %s delete pods -l %s=%[1]s", j.Name, j.Namespace, job.IDLabel)
	}
	return owners, nil
}

// lastStatesAfter calls end, and returns a job's live pods as they were when they went. A poll would miss how their containers ended.
func lastStatesAfter(ctx context.Context, api status.Cluster, j status.Job, end func() error) ([]*corev1.Pod, error) {
	watcher := api.Client.(client.WithWatch)
	ofJob := []client.ListOption{client.InNamespace(j.Namespace), client.MatchingLabels{job.IDLabel: j.Name}}
	var pods corev1.PodList
	if err := api.List(ctx, &pods, ofJob...); err != nil {
		return nil, err
	}
	last := map[types.UID]*corev1.Pod{}
	for _, pod := range membersOf(pods.Items) {
		if !pod.Stopped() {
			last[pod.UID] = pod.Pod
		}
	}
	events, err := watchtools.NewRetryWatcherWithContext(ctx, pods.ResourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return watcher.Watch(ctx, &corev1.PodList{}, append(ofJob, &client.ListOptions{Raw: &options})...)
		},
	})
	if err != nil {
		return nil, err
	}
	defer events.Stop()
	ended := make(chan error, 1)
	go func() { ended <- end() }()
	// The watch may be a moment behind.
	var caughtUp <-chan time.Time
	for left := len(last); left > 0 || ended != nil; {
		select {
		case err := <-ended:
			if err != nil {
				return nil, err
			}
			ended, caughtUp = nil, time.After(timeout)
		case <-caughtUp:
			left = 0
		case event, isOpen := <-events.ResultChan():
			if !isOpen {
				return nil, cmp.Or(ctx.Err(), errors.New("the job's pods cannot be watched, so it is not known how they end"))
			}
			if pod, isPod := event.Object.(*corev1.Pod); isPod && last[pod.UID] != nil {
				last[pod.UID] = pod
				if event.Type == watch.Deleted {
					left--
				}
			}
		}
	}
	return slices.SortedFunc(maps.Values(last), func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) }), nil
}

// lastSaves returns a line for each checkpoint of some pods that have ended, and why the last save is lost if it is.
func lastSaves(pods []*corev1.Pod) (lines []string, lost string) {
	for _, raw := range pods {
		pod := facts.NewPod(raw, nil, "")
		name, _ := facts.CheckpointName(raw)
		if name == "" || !pod.HasRun(protocol.CheckpointContainer) {
			continue
		}
		end := pod.Container(protocol.CheckpointContainer).State.Terminated
		if end == nil || end.ExitCode != 0 {
			lost = fmt.Sprintf("pod %s was killed before its last save was stored; next time, raise terminationGracePeriodSeconds", pod.Name)
			continue
		}
		ending, _ := protocol.ParseEnding(end.Message)
		if report := ending.Checkpoint; report != nil && !report.Saved.IsZero() {
			lines = append(lines, status.Plain(fmt.Sprintf("%s has generation %d, with the save of %s.", name, report.Generation, report.Saved.Local().Format(time.DateTime)))+"\n")
		} else if report != nil {
			lines = append(lines, status.Plain(name)+" has no save.\n")
		}
		for _, warning := range ending.Warnings {
			if strings.Contains(warning.Message, protocol.CannotSave) {
				lost = warning.Message
			} else {
				lines = append(lines, "Warning: "+status.Plain(warning.Message)+"\n")
			}
		}
	}
	return lines, lost
}
