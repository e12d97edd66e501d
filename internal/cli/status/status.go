// Package status tells what a job is doing, and for a stuck one, why.
package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/cli/advice"
	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/observe"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/lifecycle"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/plan/outline"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/record"
)

// The states of a job.
const (
	Stuck     = "Stuck"
	Starting  = "Starting"
	Running   = "Running"
	Silent    = "Silent"
	Succeeded = "Succeeded"
	Failed    = "Failed"
	Suspended = "Suspended"
	Idle      = "Idle"
	// Deleted is only ever in a record.
	Deleted = "Deleted"
)

// Job is one job's status. Its JSON is the output of "jobwire status -o json".
type Job struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	State     string `json:"state"`
	// Problem says why the job is stuck or has failed, and what to do.
	Problem   string    `json:"problem,omitempty"`
	Created   time.Time `json:"created"`
	Workloads []string  `json:"workloads,omitempty"`
	Members   []Member  `json:"members"`
	Warnings  []string  `json:"warnings,omitempty"`
	// Attempts are the last ones, under jobwire.io/max-restarts. RestartsUsed counts against that.
	Attempts     []Attempt    `json:"attempts,omitempty"`
	RestartsUsed int          `json:"restartsUsed,omitempty"`
	Checkpoints  []Checkpoint `json:"checkpoints,omitempty"`
	// Size says why a job with jobwire.io/size has its present one.
	Size string `json:"size,omitempty"`
	// Moves are the times that members have left a node.
	Moves []Move `json:"moves,omitempty"`
	// Record is the URL of its record, and RecordedAt is set if this status comes from there.
	Record     string    `json:"record,omitempty"`
	RecordedAt time.Time `json:"recordedAt,omitzero"`
	// Origin is set for a job that "jobwire run" has made.
	Origin *protocol.Origin `json:"origin,omitempty"`
	// Endless says that none of its workloads can finish.
	Endless bool `json:"endless,omitempty"`
	// LogsLag says that it has failed, and that some program's log cannot be read for a moment yet.
	LogsLag bool `json:"-"`

	// setUnfinished says that a JobSet has not finished, and mayRestart that it makes its Jobs again if they fail.
	setUnfinished, mayRestart bool
	// seen is nil if the status comes from a record.
	seen *observe.Observation
}

// Over reports whether the job has ended.
func (j Job) Over() bool { return j.State == Succeeded || j.State == Failed }

// HasLivePods reports whether any has yet to end.
func (j Job) HasLivePods() bool {
	return slices.ContainsFunc(j.seen.Pods, func(pod *facts.Pod) bool { return !pod.Stopped() })
}

// adviseFlags adds the flags of "jobwire run" to the advice for a job that it has made.
func (j *Job) adviseFlags() {
	if j.Origin == nil {
		return
	}
	j.Problem = advice.WithFlags(j.Problem)
	for i, warning := range j.Warnings {
		j.Warnings[i] = advice.WithFlags(warning)
	}
}

// Outline describes a live job as its record does.
func (j Job) Outline() record.Run { return outline.Run(j.seen.Plan) }

// RecordLocation returns where a live job keeps its record, which is not to be trusted. It reports whether it has one.
func (j Job) RecordLocation() (location.Location, bool) { return outline.RecordOf(j.seen.Job) }

// Checkpoint is one that the job keeps. Its Generation is the newest, or zero.
type Checkpoint struct {
	// URL is the folder's path if OnlyOnVolume.
	URL          string    `json:"url"`
	OnlyOnVolume bool      `json:"onlyOnVolume,omitempty"`
	Generation   int       `json:"generation,omitempty"`
	Taken        time.Time `json:"taken,omitzero"`
	// Previous is an earlier generation that is kept, or zero.
	Previous int `json:"previous,omitempty"`
	// InWorkdir says that its files are those of the programs' working folder.
	InWorkdir bool `json:"inWorkdir,omitempty"`
	// Resumed says what the last attempt began from.
	Resumed string `json:"resumed,omitempty"`
	// Aside is the folder with the files that were set aside, which the user may delete.
	Aside      string `json:"aside,omitempty"`
	AsideBytes int64  `json:"asideBytes,omitempty"`
}

// Attempt is one run of all programs. Its State is Running, Succeeded, Failed or Interrupted.
type Attempt struct {
	Number  int       `json:"number"`
	State   string    `json:"state"`
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	Cause   string    `json:"cause,omitempty"`
	// These are the cause's, if it has them.
	Member    string `json:"member,omitempty"`
	Node      string `json:"node,omitempty"`
	Pod       string `json:"pod,omitempty"`
	Container string `json:"container,omitempty"`
	ExitCode  int    `json:"exitCode,omitempty"`
}

// Move is one time that members have left a node.
type Move struct {
	At   time.Time `json:"at"`
	Node string    `json:"node"`
	Why  string    `json:"why"`
}

// Member is a pod of the job, or a member that has no pod.
type Member struct {
	Role string `json:"role"`
	Rank *int   `json:"rank,omitempty"`
	// AttemptRank is that of its program, under jobwire.io/size.
	AttemptRank *int   `json:"attemptRank,omitempty"`
	Host        string `json:"host"`
	Pod         string `json:"pod,omitempty"`
	Node        string `json:"node,omitempty"`
	IP          string `json:"ip,omitempty"`
	State       string `json:"state"`
	// WaitingFor is the cause of the state, which has been so since Since.
	WaitingFor string    `json:"waitingFor,omitempty"`
	Since      time.Time `json:"since,omitzero"`
	// ExitCode is that of the first container to have failed, now or before a restart, and else 0 once the pod has succeeded.
	ExitCode *int32 `json:"exitCode,omitempty"`
	// Failed is that container, and FailedAt when it ended.
	Failed   string    `json:"failed,omitempty"`
	FailedAt time.Time `json:"failedAt,omitzero"`
	Restarts int32     `json:"restarts,omitempty"`
	// Progress is that of the transfers under way.
	Progress *protocol.Progress `json:"progress,omitempty"`
	// Outputs maps containers to URLs, and Outcome says how saving ended.
	Outputs map[string]string `json:"outputs,omitempty"`
	Outcome string            `json:"outcome,omitempty"`
	// LastOutput is when its program last printed a line.
	LastOutput time.Time `json:"lastOutput,omitzero"`

	// containers are the wired ones.
	containers []string
	// name is the member's, such as worker-0.
	name string
	// isUnneeded says that the attempt does without it.
	isUnneeded bool
}

// List returns the jobs of a namespace, or of all if it is empty. A name selects one.
func List(ctx context.Context, c Cluster, namespace, name string) ([]Job, error) {
	workloads, err := findWorkloads(ctx, c, namespace)
	if err != nil {
		return nil, err
	}
	pods := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}}
	if err := c.List(ctx, pods, client.InNamespace(namespace), client.HasLabels{job.IDLabel}); err != nil {
		return nil, err
	}
	for _, pod := range pods.Items {
		key := types.NamespacedName{Namespace: pod.Namespace, Name: pod.Labels[job.IDLabel]}
		if workloads[key] == nil {
			workloads[key] = []*owner{}
		}
	}

	jobs := []Job{}
	around := &surroundings{Cluster: c, events: map[string]map[types.UID]*corev1.Event{}}
	var names []string
	for _, key := range slices.SortedFunc(maps.Keys(workloads), func(a, b types.NamespacedName) int { return cmp.Compare(a.String(), b.String()) }) {
		names = append(names, key.Name)
		if name != "" && key.Name != job.ID(name, name) {
			continue
		}
		seen, err := look(ctx, c, key)
		if err != nil {
			return nil, err
		}
		evidence, err := around.of(ctx, seen)
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, describe(seen, workloads[key], evidence))
	}
	if name == "" || len(jobs) > 0 {
		return jobs, nil
	}
	if why := whyNoJob(ctx, c, namespace, name); why != "" {
		return nil, fmt.Errorf("%w %q; %s", ErrNoJob, name, why)
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("%w %q, and no other, in the namespace %q", ErrNoJob, name, namespace)
	}
	return nil, fmt.Errorf("%w %q; %s", ErrNoJob, name, job.Suggest(name, names))
}

// ErrNoJob says that no workload and no pod has the name.
var ErrNoJob = errors.New("there is no job")

// look plans for a job as the controller would, and writes nothing.
func look(ctx context.Context, c client.Client, key types.NamespacedName) (*observe.Observation, error) {
	observer := &observe.Observer{
		Cached: c, Live: c, CA: func() string { return "" }, Clock: clock.RealClock{},
		Select: func(id string) client.ListOption { return client.MatchingLabels{job.IDLabel: id} },
	}
	seen, err := observer.Observe(ctx, key)
	if apierrors.IsForbidden(err) {
		// Those who may only view cannot see Secrets. The controller's Events then say which is missing.
		observer.NoSecrets = true
		seen, err = observer.Observe(ctx, key)
	}
	if err != nil {
		return nil, err
	}
	for _, want := range seen.Plan.Objects {
		if observe.Find(seen.Existing, want) != nil {
			continue
		}
		_, err := observer.Fetch(ctx, want, seen.ID)
		if _, clash := errors.AsType[*observe.ClashError](err); clash {
			seen.Plan.HoldAll(note.NameClash, err)
		}
	}
	return seen, explainDelays(ctx, c, seen)
}

// explainDelays accounts for pods that the controller should have ungated by now.
func explainDelays(ctx context.Context, c client.Client, seen *observe.Observation) error {
	i := slices.IndexFunc(seen.Plan.Updates, func(u *lifecycle.Update) bool {
		return u.Ungate && seen.Now.Sub(u.Pod.Created()) > 10*time.Second
	})
	if i < 0 {
		return nil
	}
	var events corev1.EventList
	fields := client.MatchingFields{"involvedObject.uid": string(seen.Plan.Updates[i].Pod.UID), "source": job.Manager, "type": corev1.EventTypeWarning}
	if err := c.List(ctx, &events, client.InNamespace(seen.Namespace), fields); err != nil {
		return err
	}
	message := "jobwire's controller has not given the pods their ranks; see whether it runs: kubectl -n jobwire-system get pods"
	if len(events.Items) > 0 {
		message = slices.MaxFunc(events.Items, byTime).Message
	}
	seen.Plan.HoldAll(note.ObjectRefused, errors.New(message))
	return nil
}

func byTime(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) }
