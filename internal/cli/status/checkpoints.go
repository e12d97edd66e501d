package status

import (
	"context"
	"strconv"

	"k8s.io/apimachinery/pkg/types"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
)

// Checkpoints returns, by rank, where a job with no pods keeps its checkpoints, as while it is suspended.
func Checkpoints(ctx context.Context, c Cluster, namespace, name string) (map[int]location.Location, error) {
	key := types.NamespacedName{Namespace: namespace, Name: job.ID(name, name)}
	seen, err := look(ctx, c, key)
	if err != nil {
		return nil, err
	}
	byRank := map[int]location.Location{}
	add := func(to location.Location, role string, index, rank int) {
		id := protocol.Identity{Job: key.Name, Run: seen.State.Run.ID, Role: role, Index: strconv.Itoa(index), Rank: strconv.Itoa(rank)}
		if id.Run != "" || !to.Has("run") {
			byRank[rank] = to.Expand(protocol.Task{Indexed: true, Namespace: namespace}.Placeholders(id, ""))
		}
	}
	for _, m := range seen.Plan.Members {
		if to, err := location.Parse(m.Of.Settings.Checkpoint); err == nil {
			add(to, m.Role, m.Index, m.Rank)
		}
	}
	if len(byRank) > 0 {
		return byRank, nil
	}
	// A job that has never had a pod has no roster. Its template says where it would resume from.
	owners, err := findWorkloads(ctx, c, namespace)
	for _, o := range owners[key] {
		to, _, err := location.ParseCheckpoint(o.Template.Annotations[job.Prefix+"checkpoint"])
		for index := 0; err == nil && index < countOfPlaces(o.Workload, to, len(owners[key])); index++ {
			add(to, job.Role(o.Template.Labels[job.RoleLabel]), index, index)
		}
	}
	return byRank, err
}

// countOfPlaces is zero if the members' ranks cannot be known yet.
func countOfPlaces(w *workload.Workload, to location.Location, workloads int) int {
	switch {
	case !to.PerMember():
		return 1
	case workloads == 1:
		return w.Size
	}
	return 0
}

func checkpointOf(name string, hasStore bool, report protocol.CheckpointReport) Checkpoint {
	return Checkpoint{
		URL: name, OnlyOnVolume: !hasStore, Generation: report.Generation, Previous: report.Previous, Taken: report.Taken, Resumed: report.Resumed,
		InWorkdir: report.InWorkdir, Aside: report.Aside, AsideBytes: report.AsideBytes,
	}
}
