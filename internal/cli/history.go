package cli

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"jobwire.io/jobwire/internal/cli/advice"
	"jobwire.io/jobwire/internal/cli/historyview"
	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/internal/record"
	"jobwire.io/jobwire/internal/record/history"
	"jobwire.io/jobwire/internal/record/recordstore"
	"jobwire.io/jobwire/internal/storage/store"
)

func historyCommand(cluster cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use: "history JOB|URL", Short: "Draw a run along a timeline, and account for each second", Args: cobra.ExactArgs(1), ValidArgsFunction: completeJobs(cluster),
		Long: `Show how much of a run's time was useful, where the rest went, and which setting would cut the largest loss.
A URL is that of a record. One above several runs lists them all, and draws the newest.`,
		Example: `  jobwire history train
  jobwire history s3://models/records/ml/train -o json`,
	}
	format := addFormat(cmd, "", "wide", "json")
	reader := addRecordReader(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var runs []historyview.Run
		if isURL(args[0]) {
			runs, err = recordedHistories(cmd.Context(), reader, args[0])
		} else {
			runs, err = liveHistory(cmd, cluster, reader, args[0])
		}
		if err != nil {
			return withRecordAdvice(err)
		}
		view := historyview.View{Wide: format.value == "wide", Colour: usesColour(cmd.OutOrStdout())}
		return printAs(cmd.OutOrStdout(), format, historyview.Document{Runs: runs}, view.Runs(runs))
	}
	return cmd
}

func liveHistory(cmd *cobra.Command, cluster cluster, reader *recordReader, name string) ([]historyview.Run, error) {
	api, namespace, err := cluster.connect()
	if err != nil {
		return nil, err
	}
	jobs, err := status.List(cmd.Context(), api, namespace, name)
	if err != nil {
		return nil, err
	}
	j := jobs[0]
	run := j.Outline()
	if hasAll := run.Job.Together && (len(run.Job.Attempts) == 0 || run.Job.Attempts[0].Number == 0); !hasAll {
		if recorded := reader.ofJob(cmd, j, "earlier attempts and deleted pods are missing"); recorded != nil {
			run, err = withRecorded(cmd.Context(), run, *recorded)
		}
	}
	return []historyview.Run{historyOf(run, j, time.Now())}, err
}

func historyOf(run record.Run, j status.Job, now time.Time) historyview.Run {
	h := history.Of(run, now)
	if h.LargestLoss != nil && j.Origin != nil {
		h.LargestLoss.Advice = advice.WithFlags(h.LargestLoss.Advice)
	}
	return historyview.Run{History: h, State: j.State, Record: j.Record}
}

// withRecorded adds what the cluster has forgotten. Of a pod that has ended, the record's times are the more exact.
func withRecorded(ctx context.Context, live record.Run, recorded recordstore.Run) (record.Run, error) {
	run := record.Run{Job: live.Job.After(recorded.Job)}
	if run.Job.Together {
		return run, nil
	}
	members, err := recorded.Members(ctx, true)
	run.Members = members
	for _, m := range live.Members {
		switch i := slices.IndexFunc(members, func(other record.Member) bool { return other.Rank == m.Rank && other.Ungated.Equal(m.Ungated) }); {
		case i < 0:
			run.Members = append(run.Members, m)
		case members[i].Ended.IsZero():
			run.Members[i] = m
		}
	}
	return run, err
}

func recordedHistories(ctx context.Context, reader *recordReader, url string) ([]historyview.Run, error) {
	found, err := reader.runsAt(ctx, url)
	if err != nil {
		return nil, err
	}
	runs := make([]historyview.Run, len(found))
	return runs, store.Each(ctx, found, func(ctx context.Context, i int) error {
		members, err := found[i].Members(ctx, true)
		run := record.Run{Job: found[i].Job, Members: members}
		j := status.FromRecord(run.WithNewestPods(), reader.urlOf(found[i].Path))
		// A record cannot show that a quiet job is still there, so the account ends with its last news.
		runs[i] = historyOf(run, j, j.RecordedAt)
		if slices.Contains([]string{status.Starting, status.Running, status.Silent, status.Stuck}, j.State) {
			runs[i].Caveats = append(runs[i].Caveats, "the run had not ended when its record last changed; name the job for an account up to now")
		}
		return err
	})
}
