package tasks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/checkpoint/sidecar"
	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/peer"
	"jobwire.io/jobwire/internal/agent/workdir"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

const (
	// gcPercent trades some processor time for memory, since the sidecar lives as long as the program.
	gcPercent = 50
)

// keepCheckpoint is the container jobwire-checkpoint. stopping ends on SIGTERM, which comes once the programs' containers have gone.
func keepCheckpoint(stopping context.Context, task protocol.Task) container.Exit {
	debug.SetGCPercent(gcPercent)
	ctx, reporter := startReporter(context.WithoutCancel(stopping), task)
	// Retries are not reported one by one: the committer says what is failing.
	ctx = retry.Watched(ctx, func(error) {})
	id, writer, ok := awaitRun(stopping)
	if !ok {
		return container.Exit{}
	}
	if container.Signal().IsSpareAtTheEnd() {
		return idle(stopping, task)
	}
	to := task.Checkpoint.To.Expand(task.Placeholders(id, ""))
	if from := task.Checkpoint.From; from != nil {
		from.At = from.At.Expand(task.Placeholders(id, ""))
	}
	status := &checkpointStatus{reporter: reporter, name: task.Checkpoint.NameFor(task.Placeholders(id, "")), recorded: task.Record != nil, hasStore: task.Checkpoint.HasStore()}
	options, err := sidecarOptions(ctx, task, id, writer)
	if err != nil {
		return container.Fail(1, err)
	}
	options.URL = status.name
	options.MayInherit = task.Checkpoint.From != nil && withoutQuery(task.Checkpoint.From.At) == options.URL
	opener := &placeOpener{storeOpener: storeOpener{to: to}, memory: task.Memory, holder: options.Claim.Holder}
	options.Open = opener.open
	options.OpenToCommit = opener.openProbed
	options.OpenSource = opener.openSource
	options.StoreWarnings = opener.guard.Warnings
	options.Report = status.update

	switch led, err := sidecar.Run(ctx, stopping.Done(), options); {
	case errors.Is(err, sidecar.ErrNoLongerCommitter):
		return container.Say(0, err.Error())
	case err != nil:
		return container.Fail(1, err)
	case led:
		return status.ending()
	}
	return container.Exit{}
}

// awaitRun returns who the pod is, once it knows its run. It reports false if ctx ends first.
func awaitRun(ctx context.Context) (id protocol.Identity, writer protocol.Writer, ok bool) {
	id, err := container.AwaitIdentity(ctx)
	ok = err == nil && container.Await(ctx, protocol.SignalDir, container.Eager, func() bool {
		writer = container.Writer()
		return writer.RunID != ""
	})
	id.Run = writer.RunID
	return id, writer, ok
}

func sidecarOptions(ctx context.Context, task protocol.Task, id protocol.Identity, writer protocol.Writer) (options sidecar.Options, err error) {
	rank, _ := strconv.Atoi(id.Rank) // the controller wrote it
	options = sidecar.Options{
		Config: commit.Config{
			Checkpoint: *task.Checkpoint, Rank: rank, Namespace: task.Namespace, Job: id.Job, Run: id.Run, Memory: task.Memory,
			Claim: checkpoint.Claim{Namespace: task.Namespace, Job: id.Job, Holder: id.Pod + " " + writer.Ungated.Format(time.RFC3339Nano), Workloads: writer.Run},
		},
		Ungated:   writer.Ungated,
		Directory: path.Join(protocol.CheckpointsDir, task.Checkpoint.Within), State: protocol.StateDir, Socket: protocol.CheckpointSocket, OutputsFolder: protocol.SavedDir,
		Unfinished: askManagerAboutClaims(task),
	}
	if task.Workdir != nil {
		if options.Workdir, err = openWorkdir(task, writer); err != nil {
			return options, err
		}
	}
	if task.Checkpoint.IsPerMember() {
		options.Claim.Run = writer.Workload + "/" + id.Rank
		options.Claim.Turn = writer.Ungated.UnixMilli()
		options.Group = func() protocol.Sidecars { return protocol.Sidecars{CommitterRank: rank, Ranks: [][2]int{{rank, rank}}} }
		options.WorkdirGroup = options.Group
		return options, nil
	}
	options.Listen = fmt.Sprint(":", protocol.CheckpointPort)
	options.Group = func() protocol.Sidecars { return signalledGroup(protocol.CheckpointPort) }
	options.WorkdirListen = fmt.Sprint(":", protocol.WorkdirPort)
	options.WorkdirGroup = func() protocol.Sidecars { return signalledGroup(protocol.WorkdirPort) }
	options.KnownAddress = container.KnownAddress
	if group := container.Signal().Group; group != nil && group.Optional {
		options.Until = true
	}
	options.GroupChanged = func() container.Wakeup {
		changed := container.NewWakeup()
		go container.Await(ctx, protocol.SignalDir, container.Idle, func() bool {
			changed.Signal()
			return false
		})
		return changed
	}
	options.Key, err = container.JobKey(peer.NewKey)
	return options, err
}

// openWorkdir gives the pod its share of the files that a generation may have, and of those that its memory holds.
func openWorkdir(task protocol.Task, writer protocol.Writer) (*workdir.Folder, error) {
	folder, err := workdir.Open(*task.Workdir)
	if err != nil {
		return nil, err
	}
	members := 0
	for _, role := range writer.Roles {
		members += role.Members
	}
	if task.Checkpoint.IsPerMember() {
		members = 1
	}
	folder.Limit = min(folder.Limit/max(members, 1), task.Memory.Entries()/4)
	return folder, nil
}

// signalledGroup returns who shares the pod's checkpoint, as far as the controller has said.
func signalledGroup(port int) protocol.Sidecars {
	group := *cmp.Or(cmp.Or(container.Signal().Group, &protocol.Group{}).Sidecars, &protocol.Sidecars{CommitterRank: -1})
	if group.Committer != "" {
		group.Committer = net.JoinHostPort(group.Committer+".", strconv.Itoa(port))
	}
	return group
}

func askManagerAboutClaims(task protocol.Task) checkpoint.Unfinished {
	return func(ctx context.Context, claim checkpoint.Claim) (unfinished bool, err error) {
		if task.Manager == "" {
			return false, nil
		}
		question := protocol.ClaimQuestion{Namespace: claim.Namespace, Job: claim.Job, Workloads: claim.Workloads}
		answer, err := container.Post(ctx, protocol.TokenDir, task.Route(protocol.ClaimsPath), protocol.Encode(question))
		if err == nil {
			err = json.Unmarshal(answer, &unfinished)
		}
		return unfinished, err
	}
}

// checkpointStatus passes the sidecar's state and warnings to the reporter.
type checkpointStatus struct {
	reporter           *reporter
	name               string
	recorded, hasStore bool

	mutex    sync.Mutex
	report   protocol.CheckpointReport
	texts    []string
	warnedAt time.Time
	warnings []protocol.Warning
}

func (s *checkpointStatus) update(report protocol.CheckpointReport, texts []string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.recorded && report != s.report {
		_ = writeState(checkpointReportFile, []byte(protocol.Encode(report))) // the record then has the one before
	}
	s.report = report
	if s.areNews(texts) {
		if len(texts) == 0 {
			slog.Info("the trouble is over")
		}
		messages := slices.Clone(texts)
		for i, text := range texts {
			messages[i] = s.name + ": " + text
		}
		s.texts = texts
		s.warnedAt = time.Now()
		s.warnings = s.reporter.warn(protocol.CheckpointTrouble, messages...)
	}
	s.reporter.change(func(r *protocol.Report) { r.Checkpoint = &report })
}

// areNews keeps a warning whose words differ a little each time, such as a store's error, from costing a report each time.
func (s *checkpointStatus) areNews(texts []string) bool {
	const opening, repeatAfter = 40, 30 * time.Second
	sameKinds := slices.EqualFunc(texts, s.texts, func(a, b string) bool { return protocol.Shorten(a, opening) == protocol.Shorten(b, opening) })
	return !sameKinds || (!slices.Equal(texts, s.texts) && time.Since(s.warnedAt) >= repeatAfter)
}

// ending returns the sidecar's exit, with its last report in the termination message.
func (s *checkpointStatus) ending() container.Exit {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	sentence := "the checkpoint has no generation"
	if !s.hasStore {
		sentence = "the checkpoint's files are on its volume"
	} else if s.report.Generation > 0 {
		sentence = fmt.Sprint("the checkpoint's newest generation is ", s.report.Generation)
	}
	return container.Exit{Ending: protocol.Ending{Sentence: sentence, Checkpoint: new(s.report), Warnings: s.warnings}}
}
