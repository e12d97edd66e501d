package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"jobwire.io/jobwire/internal/cli/stackview"
	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/protocol/stacks"
)

const haveStacks = "have their stacks read"

// stacksQuery is one call of "jobwire stacks". A negative rank or attempt is none.
type stacksQuery struct {
	cluster       cluster
	rank, attempt int
	format        *format
	records       *recordReader
	out           io.Writer
}

func stacksCommand(cluster cluster) *cobra.Command {
	q := &stacksQuery{cluster: cluster}
	cmd := &cobra.Command{
		Use: "stacks JOB|URL", Short: "Show where a job's processes are, and which rank differs", Args: cobra.ExactArgs(1), ValidArgsFunction: completeJobs(cluster),
		Long: `Show where all processes of a running job are, with equal stacks grouped. No process is stopped for that.
If no attempt is running, or for the URL of a record, show the stacks that were taken at the last stall.
The job needs jobwire.io/max-restarts, and for a running one you need the right to pods/exec.`,
		Example: `  jobwire stacks train
  jobwire stacks train --rank 17
  jobwire stacks train --attempt 2 -o json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			q.out = cmd.OutOrStdout()
			return q.show(cmd.Context(), args[0])
		},
	}
	q.records = addRecordReader(cmd)
	q.format = addFormat(cmd, "", "wide", "json")
	cmd.Flags().IntVar(&q.rank, "rank", -1, "show every process and thread of this rank")
	cmd.Flags().IntVar(&q.attempt, "attempt", -1, "show the stacks that were taken when this attempt stalled, or fell silent")
	return cmd
}

func (q *stacksQuery) show(ctx context.Context, name string) error {
	if q.attempt < 0 && !isURL(name) {
		if err := q.showLive(ctx, name); !errors.Is(err, errNoAttempt) {
			return err
		}
	}
	stored, err := q.storedStacks(ctx, name)
	if err != nil {
		return err
	}
	return q.showStored(stored)
}

func (q *stacksQuery) showLive(ctx context.Context, name string) error {
	api, namespace, err := q.cluster.connect()
	if err != nil {
		return err
	}
	pods, err := podsIn(ctx, api, namespace, name)
	if err != nil {
		return err
	}
	if len(pods) == 0 {
		return errNoAttempt
	}
	coordinator, container, err := findCoordinator(pods, haveStacks)
	if err != nil {
		return err
	}
	if q.rank >= 0 {
		return q.showProcesses(ctx, pods)
	}
	answer, err := q.cluster.askWrapper(ctx, coordinator, container, protocol.Stacks)
	if err != nil {
		return err
	}
	report, err := stacks.Parse(answer)
	if err != nil {
		return err
	}
	return q.print(report, q.view().Report(report))
}

func (q *stacksQuery) showProcesses(ctx context.Context, pods []corev1.Pod) error {
	members, err := restarting(pods, haveStacks)
	if err != nil {
		return err
	}
	pod, err := withRank(members, q.rank)
	if err != nil {
		return err
	}
	member := stackview.Member{Rank: q.rank, Pod: pod.Name, Node: pod.Spec.NodeName}
	for _, name := range pod.Settings.Restarts.Containers {
		answer, err := q.cluster.askWrapper(ctx, pod.Pod, name, protocol.Processes, name)
		if err != nil {
			return err
		}
		container := stackview.Container{Name: name}
		if err := json.Unmarshal(answer, &container.Processes); err != nil {
			return fmt.Errorf("reading the answer of pod %s: %w", pod.Name, err)
		}
		member.Containers = append(member.Containers, container)
	}
	return printAs(q.out, q.format, member, q.view().Member(member))
}

func (q *stacksQuery) storedStacks(ctx context.Context, name string) (protocol.StoredStacks, error) {
	if isURL(name) {
		runs, err := q.records.runsAt(ctx, name)
		if err != nil {
			return nil, err
		}
		return runs[0].Stacks(ctx)
	}
	api, namespace, err := q.cluster.connect()
	if err != nil {
		return nil, err
	}
	var attempts corev1.ConfigMap
	err = api.Get(ctx, types.NamespacedName{Namespace: namespace, Name: job.Attempts(job.ID(name, name))}, &attempts)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("the namespace %q has no job %q with jobwire.io/max-restarts; jobwire status lists the jobs, and one that has gone is named by the URL of its record", namespace, name)
	}
	return protocol.StacksIn(attempts.Data), err
}

func (q *stacksQuery) showStored(stored protocol.StoredStacks) error {
	var reports []*stacks.Report
	var numbers []string
	for _, key := range slices.Sorted(maps.Keys(stored)) {
		report, err := stacks.Parse([]byte(stored[key]))
		if err != nil {
			return err
		}
		numbers = append(numbers, strconv.Itoa(report.Attempt))
		if q.attempt < 0 || q.attempt == report.Attempt {
			reports = append(reports, report)
		}
	}
	switch {
	case len(numbers) == 0 && q.attempt < 0:
		return errors.New("there is no running attempt to look at, and none has stalled; jobwire status says what has happened")
	case len(numbers) == 0:
		return errors.New("no attempt has stalled, and stacks are kept only of those that fall silent, or stall under jobwire.io/stall-timeout")
	case len(reports) == 0:
		return fmt.Errorf("stacks are kept only of the attempts that stalled, which are: %s", strings.Join(numbers, ", "))
	}
	report := reports[len(reports)-1]
	view := q.view()
	view.Past = true
	if q.rank < 0 {
		return q.print(report, view.Report(report))
	}
	report.Groups = slices.DeleteFunc(report.Groups, func(g stacks.Group) bool { return !protocol.InSpans(g.Ranks, q.rank) })
	if len(report.Groups) == 0 {
		return fmt.Errorf("the stacks of attempt %d have nothing of rank %d", report.Attempt, q.rank)
	}
	return q.print(report, view.Groups(report))
}

func (q *stacksQuery) view() stackview.View { return stackview.View{Wide: q.format.value == "wide"} }

func (q *stacksQuery) print(report *stacks.Report, text string) error {
	return printAs(q.out, q.format, report, text)
}
