package recorder

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/protocol/stacks"
	"jobwire.io/jobwire/internal/record"
	"jobwire.io/jobwire/internal/record/recordstore"
)

const (
	// Interval is the time between two rounds. With an upload, a line is in the store within 10 s.
	Interval = 8 * time.Second
	// A scribe asks the manager in each round for so long after its pod has had news, and otherwise so often.
	alertFor, idleInterval = time.Minute, time.Minute
	// witnesses is how many of the lowest ranks ask why they were stopped. The scribe may have ended long before.
	witnesses = 4
)

// Opener returns the record's place. It is called only when there is something to write.
type Opener func(context.Context) (recordstore.Place, error)

// Recorder keeps the store up to date with one pod.
type Recorder struct {
	Logs
	Open Opener
	// Describe returns what the pod knows of itself, but for its lives.
	Describe func() record.Member
	// Ask puts a question to the manager. Scribe says that this pod does so throughout.
	Ask    func(context.Context, protocol.RecordQuestion) (record.Answer, error)
	Scribe bool

	// member and job are the documents as they were last stored. stacks has the keys of those that are stored.
	member, job     []byte
	stacks          []string
	newsAt, askedAt time.Time
	// restartsApart says that the job has no group whose scribe could be missed.
	restartsApart bool
}

// Round uploads what has changed. ended is when the pod's containers were all gone, or zero.
func (r *Recorder) Round(ctx context.Context, now, ended time.Time) error {
	member := r.describe(ended)
	// A lost node takes the lines with it, so they go first.
	uploaded, err := r.Upload(ctx, r.Open)
	if document := recordstore.Document(member); err == nil && !bytes.Equal(document, r.member) {
		uploaded = true
		err = r.write(ctx, r.Pod.File(), document)
		if err == nil {
			r.member = document
		}
	}
	if uploaded {
		r.newsAt = now
	}
	wasStopped := slices.ContainsFunc(member.Lives, func(l record.Life) bool { return !l.Stopped.IsZero() })
	isDue := r.Scribe && (now.Sub(r.newsAt) < alertFor || now.Sub(r.askedAt) >= idleInterval)
	standsIn := wasStopped && r.Pod.Rank < witnesses
	isWitness := !ended.IsZero() && (r.Scribe || standsIn || member.Unsaved)
	switch {
	case err != nil:
		return err
	case isDue || isWitness:
		return r.updateJob(ctx, now, member.Unsaved)
	case !r.Scribe && r.Pod.Rank < witnesses && !r.restartsApart:
		return r.standIn(ctx, now)
	}
	return nil
}

// standIn records that members are missing, since the scribe may be one of them.
func (r *Recorder) standIn(ctx context.Context, now time.Time) error {
	r.askedAt = cmp.Or(r.askedAt, now)
	if now.Sub(r.askedAt) < idleInterval {
		return nil
	}
	answer, err := r.ask(ctx)
	if err != nil {
		return err
	}
	r.askedAt = now
	r.restartsApart = !answer.Job.Together
	if len(answer.Job.Missing) == 0 {
		return nil
	}
	return r.writeJob(ctx, now, answer.Job)
}

func (r *Recorder) ask(ctx context.Context) (record.Answer, error) {
	answer, err := r.Ask(ctx, protocol.RecordQuestion{Stacks: r.stacks})
	if err != nil {
		return answer, fmt.Errorf("asking jobwire's manager about the job: %w", err)
	}
	return answer, nil
}

// describe gives an end to each life that was cut off with no word.
func (r *Recorder) describe(ended time.Time) record.Member {
	m := r.Describe()
	m.Ended = ended.UTC()
	for _, container := range r.Containers {
		lives := r.Spool.Lives(container)
		end := m.Ended
		for i := range slices.Backward(lives) {
			lives[i].Ended = cmp.Or(lives[i].Ended, end)
			end = lives[i].Started
		}
		m.Lives = append(m.Lives, lives...)
	}
	return m
}

func (r *Recorder) write(ctx context.Context, name string, data []byte) error {
	place, err := r.Open(ctx)
	if err != nil {
		return err
	}
	return place.Write(ctx, name, data)
}

func (r *Recorder) updateJob(ctx context.Context, now time.Time, unsaved bool) error {
	answer, err := r.ask(ctx)
	if err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(answer.Stacks)) {
		report, err := stacks.Parse([]byte(answer.Stacks[key]))
		if err == nil {
			err = r.write(ctx, record.StacksFile(report.Attempt), recordstore.Document(report))
			if err != nil {
				return err
			}
		}
		r.stacks = append(r.stacks[max(len(r.stacks)-protocol.MaxHistory, 0):], key)
	}
	answer.Job.Unsaved = unsaved
	if err := r.writeJob(ctx, now, answer.Job); err != nil {
		return err
	}
	r.askedAt = now
	return nil
}

func (r *Recorder) writeJob(ctx context.Context, now time.Time, job record.Job) error {
	document := recordstore.Document(job)
	if bytes.Equal(document, r.job) {
		return nil
	}
	place, err := r.Open(ctx)
	if err == nil {
		err = place.UpdateJob(ctx, job, now)
	}
	if err == nil {
		r.job = document
	}
	return err
}
