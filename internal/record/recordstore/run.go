package recordstore

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/protocol/stacks"
	"jobwire.io/jobwire/internal/record"
	"jobwire.io/jobwire/internal/storage/store"
)

// readAtOnce hides the round trips of a hundred members' small files.
const readAtOnce = 32

// ErrNone is for a folder with no record in it or below it.
var ErrNone = errors.New("there is no record at or below this place")

// Run is a record that has been found.
type Run struct {
	Place
	Job record.Job
}

// Find returns the records at or below a folder, newest first.
func Find(ctx context.Context, at Place) ([]Run, error) {
	if job, _, err := read[record.Job](ctx, at, record.JobFile); !errors.Is(err, fs.ErrNotExist) {
		return []Run{{at, job}}, err
	}
	folders, err := at.foldersBelow(ctx)
	if err != nil {
		return nil, err
	}
	runs := make([]Run, len(folders))
	err = store.InParallel(ctx, readAtOnce, len(folders), func(ctx context.Context, i int) (err error) {
		runs[i], err = Open(ctx, Place{at.Retrying, folders[i]})
		return err
	})
	if err != nil {
		return nil, err
	}
	runs = slices.DeleteFunc(runs, func(r Run) bool { return r.Job.Run == "" })
	if len(runs) == 0 {
		return nil, ErrNone
	}
	slices.SortFunc(runs, func(a, b Run) int {
		return cmp.Or(strings.Compare(b.Job.Run, a.Job.Run), strings.Compare(a.Path, b.Path))
	})
	return runs, nil
}

// foldersBelow lists everything only if the folder is not that of one job's runs.
func (p Place) foldersBelow(ctx context.Context) ([]string, error) {
	folders := map[string]bool{}
	err := p.Scan(ctx, p.key(record.RunsFolder), func(o store.Object) { folders[p.key(path.Base(o.Key))] = true })
	if err == nil && len(folders) == 0 {
		err = p.Scan(ctx, p.key(""), func(o store.Object) {
			if i := strings.LastIndex("/"+o.Key, "/"+record.MembersFolder); i >= 0 {
				if _, isPod := record.ParsePod(o.Key[i:]); isPod {
					folders[strings.TrimSuffix(o.Key[:i], "/")] = true
				}
			}
		})
	}
	return slices.Sorted(maps.Keys(folders)), err
}

// Open returns the record in a folder. It makes do with a member's word if the manager's never came. The result has no name if there is neither.
func Open(ctx context.Context, at Place) (Run, error) {
	job, _, err := read[record.Job](ctx, at, record.JobFile)
	run := Run{at, job}
	if !errors.Is(err, fs.ErrNotExist) {
		return run, err
	}
	members, err := run.Members(ctx, true)
	if len(members) > 0 {
		first := slices.MinFunc(members, func(a, b record.Member) int { return a.Ungated.Compare(b.Ungated) })
		run.Job = record.Job{Namespace: first.Namespace, Name: first.Job, Run: first.Run, Created: first.Ungated}
	}
	return run, err
}

// has reports whether a pod is of this run, and not of an earlier one in the same folder.
func (r Run) has(pod record.Pod) bool { return pod.Ungated >= r.Job.Created.UnixMilli() }

// Members returns each rank's newest pod, or with all its earlier ones too. They are in order of rank and then of time.
func (r Run) Members(ctx context.Context, all bool) ([]record.Member, error) {
	objects, err := r.List(ctx, r.key(record.MembersFolder))
	if err != nil {
		return nil, err
	}
	var pods []record.Pod
	for _, o := range objects {
		if pod, isPod := record.ParsePod(strings.TrimPrefix(o.Key, r.key(""))); isPod && r.has(pod) {
			pods = append(pods, pod)
		}
	}
	slices.SortFunc(pods, func(a, b record.Pod) int { return cmp.Or(b.Rank-a.Rank, cmp.Compare(b.Ungated, a.Ungated)) })
	if !all {
		pods = slices.CompactFunc(pods, func(a, b record.Pod) bool { return a.Rank == b.Rank })
	}
	slices.Reverse(pods)
	members := make([]record.Member, len(pods))
	err = store.InParallel(ctx, readAtOnce, len(pods), func(ctx context.Context, i int) (err error) {
		members[i], _, err = read[record.Member](ctx, r.Place, pods[i].File())
		return err
	})
	if err != nil {
		return nil, err
	}
	return members, nil
}

// Stacks returns those of the attempts that stalled.
func (r Run) Stacks(ctx context.Context) (protocol.StoredStacks, error) {
	objects, err := r.List(ctx, r.key(record.StacksFolder))
	if err != nil {
		return nil, err
	}
	reports := make([]stacks.Report, len(objects))
	err = store.InParallel(ctx, readAtOnce, len(objects), func(ctx context.Context, i int) (err error) {
		reports[i], _, err = read[stacks.Report](ctx, r.Place, strings.TrimPrefix(objects[i].Key, r.key("")))
		return err
	})
	stored := protocol.StoredStacks{}
	for _, report := range reports {
		if !report.Taken.Before(r.Job.Created) {
			stored[protocol.StacksKey(report.Attempt)] = protocol.Encode(report)
		}
	}
	return stored, err
}
