package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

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
	d := &downloader{cluster: cluster}
	cmd := group("checkpoint", "List, download, pin and roll back checkpoints")
	cmd.PersistentFlags().StringVar(&d.volume, "volume", "", volumeUsage)
	cmd.PersistentFlags().BoolVar(&d.workdir, "workdir", false, "take the new files of the working folder, although the checkpoint's folder has saves")
	cmd.AddCommand(d.listCommand(), d.getCommand(), d.pinCommand(), d.unpinCommand(), d.rollbackCommand())
	for _, sub := range cmd.Commands() {
		sub.ValidArgsFunction = completeJobs(cluster)
	}
	return cmd
}

// addChoiceFlags adds --generation and --pin.
func addChoiceFlags(cmd *cobra.Command, choice *location.Choice, purpose string) {
	cmd.Flags().Func("generation", "the `number` of the generation "+purpose, func(text string) (err error) {
		choice.Generation, err = strconv.Atoi(text)
		if err != nil || choice.Generation < 1 {
			return errors.New("write a number, 1 or more")
		}
		return nil
	})
	cmd.Flags().Func("pin", "the `name` of the pin "+purpose, func(name string) error {
		choice.Pin = name
		return location.CheckPin(name)
	})
	cmd.MarkFlagsMutuallyExclusive("generation", "pin")
}

// takeChoice moves what follows a URL's # into a choice, as inputs have it.
func takeChoice(what string, choice *location.Choice) (string, error) {
	name, options, _ := strings.Cut(what, "#")
	if !strings.Contains(options, "=") {
		return what, nil
	}
	parsed, err := location.ParseChoice(options)
	if err == nil && *choice != (location.Choice{}) {
		err = errors.New("choose the generation once, with a flag or after the #")
	}
	*choice = parsed
	return name, err
}

func isURL(what string) bool { return strings.Contains(what, "://") }

// checkpointsOf returns the one that a URL names, or those of a job.
func (d *downloader) checkpointsOf(ctx context.Context, what string) (sources []source, err error) {
	if isURL(what) {
		parsed, _, err := location.ParseKept(what)
		if err == nil && strings.Contains(parsed.Path, "{") {
			err = errors.New("fill in the placeholders")
		}
		return []source{{from: parsed, folder: "."}}, err
	}
	sources, err = d.checkpointsOfJob(ctx, what)
	for i := 0; i < len(sources) && err == nil; i++ {
		sources[i].from, err = trusted(sources[i].from)
	}
	return sources, err
}

// checkpointsOfJob returns URLs that are not to be trusted. Each has the pod of its lowest rank, if there is one.
func (d *downloader) checkpointsOfJob(ctx context.Context, name string) (sources []source, err error) {
	api, namespace, err := d.cluster.connect()
	if err != nil {
		return nil, err
	}
	pods, err := podsIn(ctx, api, namespace, name)
	if err != nil {
		return nil, err
	}
	// The newest pod of each rank counts.
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	byRank := map[int]location.Location{}
	podOf := map[int]*corev1.Pod{}
	for i := range pods {
		if name, hasStore := facts.CheckpointName(&pods[i]); name != "" && !hasStore {
			return nil, errors.New(protocol.NoGenerations)
		}
		if at, known := facts.CheckpointOf(&pods[i]); known {
			rank, _ := strconv.Atoi(pods[i].Annotations[protocol.RankAnnotation]) // the controller wrote it
			byRank[rank] = at
			podOf[rank] = &pods[i]
		}
	}
	var lastStart time.Time
	// Under jobwire.io/size any pod may be the committer, and that has reported the last start.
	for _, pod := range membersOf(pods) {
		isSized := pod.Settings.Restarts != nil && pod.Settings.Restarts.Sizes != nil
		if since := pod.Checkpoint().Since; isSized && pod.Active() && since.After(lastStart) {
			lastStart = since
			for rank := range podOf {
				podOf[rank] = pod.Pod
			}
		}
	}
	if len(byRank) == 0 {
		byRank, err = status.Checkpoints(ctx, api, namespace, name)
	}
	places := map[location.Location]bool{}
	for _, rank := range slices.Sorted(maps.Keys(byRank)) {
		if at := byRank[rank]; !places[at] {
			places[at] = true
			sources = append(sources, source{from: at, folder: strconv.Itoa(rank), committer: podOf[rank]})
		}
	}
	if len(sources) == 1 {
		sources[0].folder = "."
	} else if len(sources) == 0 && err == nil {
		err = errors.New("there is no such job with jobwire.io/checkpoint, or it has not run yet; once a job is gone, name the checkpoint's URL")
	}
	return sources, err
}

// useCheckpoint does something with one checkpoint.
type useCheckpoint func(context.Context, source, checkpoint.Place) error

func (d *downloader) eachCheckpoint(cmd *cobra.Command, what string, use useCheckpoint) error {
	d.out = cmd.OutOrStdout()
	d.progress = cmd.ErrOrStderr()
	sources, err := d.checkpointsOf(cmd.Context(), what)
	if err != nil {
		return fmt.Errorf("%s: %w", location.Redact(what), err)
	}
	var failures []error
	for _, s := range sources {
		failures = append(failures, d.withCheckpoint(cmd.Context(), s, use))
	}
	return withURLAdvice(what, errors.Join(failures...))
}

func withURLAdvice(what string, err error) error {
	if errors.Is(err, checkpoint.ErrNone) && isURL(what) {
		return fmt.Errorf("%w; jobwire adds /NAMESPACE/JOB to a URL that has no placeholder", err)
	}
	return err
}

// usePart takes the checkpoint's folder or the working folder, whichever has the saves.
func (d *downloader) usePart(ctx context.Context, s source, place checkpoint.Place, use useCheckpoint) (err error) {
	if d.workdir {
		place = place.Workdir()
	} else if place, err = place.WithSaves(ctx); err != nil {
		return err
	}
	s.from.Path = place.Path
	return use(ctx, s, place)
}

func (d *downloader) withCheckpoint(ctx context.Context, s source, use useCheckpoint) error {
	opened, err := d.open(ctx, s.from)
	s.from.Query = ""
	if err == nil {
		defer opened.Close()
		err = d.usePart(ctx, s, checkpoint.Place{Retrying: store.WithRetry(new(store.Guard).Around(opened), timeout), Path: s.from.Path}, use)
	}
	switch {
	case errors.Is(err, checkpoint.ErrNone):
		return fmt.Errorf("%s: %w", s.from, checkpoint.ErrNone)
	case err != nil:
		return fmt.Errorf("%s: %s", s.from, status.Plain(location.Redact(err.Error())))
	}
	return nil
}
