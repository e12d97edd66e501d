package tasks

import (
	"context"
	"encoding/json"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/record/recorder"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/record"
	"jobwire.io/jobwire/internal/record/recordstore"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/store"
)

const (
	// recordRetryTimeout is short, since the next round tries again, and a pod that is ending holds up its replacement.
	recordRetryTimeout = 2 * time.Second
	// lastRoundTimeout is for a store that is slow, and not away.
	lastRoundTimeout = 5 * time.Second

	storedLogsFile       = "record"
	checkpointReportFile = "checkpoint-report"
)

type sidecarTask = func(stopping context.Context, task protocol.Task) container.Exit

// idle is the task of a sidecar that only records.
func idle(stopping context.Context, _ protocol.Task) container.Exit {
	unix.Umask(0o002) // members with different users share a volume's folders through its group
	<-stopping.Done()
	return container.Exit{}
}

// recording has a sidecar upload the record beside its own work, if its task says so. Nothing of that changes how it exits.
func recording(own sidecarTask) sidecarTask {
	return func(stopping context.Context, task protocol.Task) container.Exit {
		if task.Record == nil {
			return own(stopping, task)
		}
		ownEnded := make(chan struct{})
		recorded := make(chan struct{})
		go func() {
			defer close(recorded)
			keepRecord(stopping, ownEnded, task)
		}()
		exit := own(stopping, task)
		close(ownEnded)
		// A sidecar that ends by itself is started again, and goes on from there.
		if stopping.Err() != nil {
			<-recorded
		}
		return exit
	}
}

func keepRecord(stopping context.Context, ownEnded <-chan struct{}, task protocol.Task) {
	id, writer, ok := awaitRun(stopping)
	if !ok {
		return
	}
	task.Container = protocol.RecordContainer
	_, reporter := startReporter(stopping, task)
	trouble := &recordTrouble{reporter: reporter, at: withoutQuery(task.Record.To.Expand(task.Placeholders(id, "")))}
	r := newRecorder(task, id, writer)
	quietly := func(ctx context.Context) context.Context { return retry.Watched(ctx, func(error) {}) }
	for rounds := time.Tick(recorder.Interval); stopping.Err() == nil; {
		if err := r.Round(quietly(stopping), time.Now(), time.Time{}); stopping.Err() == nil {
			trouble.note(err)
		}
		select {
		case <-stopping.Done():
		case <-rounds:
		}
	}

	ended := time.Now()
	lastRound := func() error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(stopping), lastRoundTimeout)
		defer cancel()
		return r.Round(quietly(ctx), time.Now(), ended)
	}
	// The first of the two does not wait for a last save, which may outlast the grace period.
	err := lastRound()
	tried := time.Now()
	<-ownEnded
	if err == nil || time.Since(tried) > lastRoundTimeout {
		err = lastRound()
	}
	if err != nil {
		reporter.warn(protocol.RecordTrouble, "the record "+trouble.at+" lacks this pod's end: "+err.Error())
		reporter.flush(context.WithoutCancel(stopping), task.Manager)
	}
}

func newRecorder(task protocol.Task, id protocol.Identity, writer protocol.Writer) *recorder.Recorder {
	rank, _ := strconv.Atoi(id.Rank) // the controller wrote it
	pod := record.Pod{Rank: rank, Member: id.Role + "-" + id.Index, Ungated: writer.Ungated.UnixMilli()}
	opener := &storeOpener{to: task.Record.To.Expand(task.Placeholders(id, ""))}
	r := &recorder.Recorder{
		Logs: recorder.Logs{Spool: protocol.SpoolDir, Pod: pod, Containers: task.Record.Containers, Remember: func(logs []*recorder.StoredLog) {
			_ = writeState(storedLogsFile, []byte(protocol.Encode(logs))) // it matters only if the sidecar restarts
		}},
		Open: func(ctx context.Context) (recordstore.Place, error) {
			opened, err := opener.openStore(ctx)
			return recordstore.Place{Retrying: store.WithRetry(opened, recordRetryTimeout), Path: opener.to.Path}, err
		},
		Describe: func() record.Member { return describePod(task, id, pod) },
		Ask: func(ctx context.Context, question protocol.RecordQuestion) (answer record.Answer, _ error) {
			text, err := container.Post(ctx, protocol.TokenDir, task.Route(protocol.RecordPath), protocol.Encode(question))
			if err == nil {
				err = json.Unmarshal(text, &answer)
			}
			answer.Job.Origin = task.Record.Origin
			return answer, err
		},
		Scribe: container.Signal().Scribe,
	}
	_ = json.Unmarshal(readState(storedLogsFile), &r.Stored) // a new pod has none
	return r
}

func describePod(task protocol.Task, id protocol.Identity, pod record.Pod) record.Member {
	m := record.Member{
		Version: record.Version, Namespace: task.Namespace, Job: id.Job, Run: id.Run, Rank: pod.Rank, Role: id.Role, Name: pod.Member, Host: task.Record.Host,
		Pod: id.Pod, Node: os.Getenv(protocol.NodeVariable), IP: os.Getenv(protocol.IPVariable), Ungated: time.UnixMilli(pod.Ungated).UTC(),
	}
	task.Output = task.Record.Output
	saves := task.Output != nil
	if saves && task.Output.IsSized {
		id, saves = container.Signal().Save.Saver(id)
	}
	if saves {
		m.Outputs = map[string]string{}
		for name, to := range task.Destinations(id) {
			m.Outputs[name] = withoutQuery(to)
		}
		outcome, _ := readOutcome()
		m.Outcome = outcome.Sentence
		m.Unsaved = outcome.Code != 0 && !outcome.PassedOn
	}
	m.Checkpoint = task.Record.Folder
	if to := task.Record.Checkpoint; to.Scheme != "" {
		m.Checkpoint = withoutQuery(to.Expand(task.Placeholders(id, "")))
	}
	if m.Checkpoint != "" {
		_ = json.Unmarshal(readState(checkpointReportFile), &m.Report) // only the committer has one
	}
	return m
}

func withoutQuery(at location.Location) string {
	at.Query = ""
	return at.String()
}

// recordTrouble warns when rounds begin to fail, and takes that back when one works.
type recordTrouble struct {
	reporter *reporter
	at       string
	failures int
}

func (t *recordTrouble) note(err error) {
	// One failure may be no more than a manager or a store that is restarting.
	const usual = 1
	if err == nil {
		if t.failures > usual {
			t.reporter.warn(protocol.RecordTrouble)
		}
		t.failures = 0
		return
	}
	t.failures++
	if t.failures == usual+1 {
		t.reporter.warn(protocol.RecordTrouble, "the record "+t.at+" is behind, and the programs go on: "+err.Error())
	}
}
