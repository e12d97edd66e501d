package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/spf13/cobra"

	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/internal/storage/store"
)

func checkpointCommand(cluster cluster) *cobra.Command {
	d := downloader{cluster: cluster}
	var number, rank int
	var unverified string
	list := &cobra.Command{
		Use: "list JOB|URL", Short: "List a checkpoint's generations, newest first", Args: cobra.ExactArgs(1), ValidArgsFunction: completeJobs(cluster),
		Example: `  jobwire checkpoint list train
  jobwire checkpoint list s3://models/checkpoints/default/train`,
		RunE: func(cmd *cobra.Command, args []string) error {
			return d.eachCheckpoint(cmd, args[0], d.listGenerations)
		},
	}
	get := &cobra.Command{
		Use: "get JOB|URL [DIR]", Short: "Download a generation and verify it", Args: cobra.RangeArgs(1, 2), ValidArgsFunction: completeJobs(cluster),
		Long: `Download the newest whole generation, with your own credentials, and verify it. DIR defaults to "checkpoints".
If each member has a checkpoint of its own, they go to DIR/RANK.`,
		Example: `  jobwire checkpoint get train
  jobwire checkpoint get train ./before --generation 7
  jobwire checkpoint get train ./rescued --unverified NAME`,
		RunE: func(cmd *cobra.Command, args []string) error {
			d.folder = append(args, "checkpoints")[1]
			return d.eachCheckpoint(cmd, args[0], func(ctx context.Context, s source, place checkpoint.Place) error {
				if unverified != "" {
					return d.getUnverified(ctx, s, place, unverified, rank)
				}
				return d.getGeneration(ctx, s, place, number, rank)
			})
		},
	}
	get.Flags().IntVar(&number, "generation", 0, "the generation to get, in place of the newest")
	get.Flags().IntVar(&rank, "rank", checkpoint.Nobody, "where members wrote one path differently, take this one's, in place of the lowest rank's")
	get.Flags().StringVar(&unverified, "unverified", "", "get the unverified files that \"checkpoint list\" shows under this name")
	get.MarkFlagsMutuallyExclusive("generation", "unverified")
	cmd := group("checkpoint", "Work with checkpoints")
	cmd.PersistentFlags().StringVar(&d.volume, "volume", "", volumeUsage)
	cmd.AddCommand(list, get)
	return cmd
}

// checkpointsOf returns the one that a URL names, or those of a job.
func (d *downloader) checkpointsOf(ctx context.Context, what string) (sources []source, err error) {
	if strings.Contains(what, "://") {
		parsed, _, err := location.ParseKept(what)
		if err == nil && strings.Contains(parsed.Path, "{") {
			err = errors.New("fill in the placeholders")
		}
		return []source{{from: parsed, folder: "."}}, err
	}
	api, namespace, err := d.cluster.connect()
	if err != nil {
		return nil, err
	}
	pods, err := podsIn(ctx, api, namespace, what)
	// The newest pod of each rank counts.
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	byRank := map[string]location.Location{}
	places := map[location.Location]bool{}
	for i := range pods {
		if at, known := facts.CheckpointOf(&pods[i]); known {
			byRank[pods[i].Annotations[protocol.RankAnnotation]] = at
		}
	}
	if len(byRank) == 0 && err == nil {
		byRank, err = status.Checkpoints(ctx, api, namespace, what)
	}
	for _, rank := range slices.Sorted(maps.Keys(byRank)) {
		if at := byRank[rank]; !places[at] && err == nil {
			places[at] = true
			at, err = trusted(at)
			sources = append(sources, source{from: at, folder: rank})
		}
	}
	if len(sources) == 1 {
		sources[0].folder = "."
	} else if len(sources) == 0 && err == nil {
		err = fmt.Errorf("the job %q has no jobwire.io/checkpoint, or has not run yet; once a job is gone, name the checkpoint's URL", what)
	}
	return sources, err
}

func (d *downloader) eachCheckpoint(cmd *cobra.Command, what string, use func(context.Context, source, checkpoint.Place) error) error {
	d.out = cmd.OutOrStdout()
	d.progress = cmd.ErrOrStderr()
	sources, err := d.checkpointsOf(cmd.Context(), what)
	if err != nil {
		return fmt.Errorf("%s: %w", location.Redact(what), err)
	}
	var failures []error
	for _, s := range sources {
		opened, err := d.open(cmd.Context(), s.from)
		s.from.Query = ""
		if err == nil {
			err = use(cmd.Context(), s, checkpoint.Place{Retrying: store.WithRetry(opened, timeout), Path: s.from.Path})
			opened.Close()
		}
		if errors.Is(err, checkpoint.ErrNone) && strings.Contains(what, "://") {
			err = fmt.Errorf("%w; jobwire adds /NAMESPACE/JOB to a URL that has no placeholder", err)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %s", s.from, status.Plain(location.Redact(err.Error()))))
		}
	}
	return errors.Join(failures...)
}
