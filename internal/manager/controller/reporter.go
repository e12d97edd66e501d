package controller

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"jobwire.io/jobwire/internal/manager/metrics"
	"jobwire.io/jobwire/internal/observe"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/roster"
)

const (
	// podsPerReason keeps a job of 10,000 from sending 10,000 Events that say the same.
	podsPerReason = 16
	// quiet is how long a usual wait goes unmentioned, and the least time between two versions of a message.
	quiet = 3 * time.Second
	// repeat is less than the hour after which the API server forgets an Event.
	repeat = 30 * time.Minute
	// maxMessage is the API server's limit.
	maxMessage = 1024
)

// reporter turns notes into Events and metrics. What it remembers only prevents repetition.
type reporter struct {
	events  record.EventRecorder
	metrics *metrics.Metrics
	started time.Time

	mutex sync.Mutex
	jobs  map[types.NamespacedName]*report
}

type report struct {
	said    map[subject]*saying
	waiting map[roster.Reason]int
}

type subject struct {
	uid    types.UID
	reason roster.Reason
	// Several doubts may hold at once, and each is a subject of its own.
	doubt string
}

type saying struct {
	message     string
	first, last time.Time
}

func newReporter(events record.EventRecorder, m *metrics.Metrics) *reporter {
	return &reporter{events: events, metrics: m, started: time.Now(), jobs: map[types.NamespacedName]*report{}}
}

// report sends what is new, and returns when there will be more to send, or zero.
func (r *reporter) report(ctx context.Context, seen *observe.Observation) (due time.Time) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	key := types.NamespacedName{Namespace: seen.Namespace, Name: seen.ID}
	before, now := r.jobs[key], &report{said: map[subject]*saying{}, waiting: map[roster.Reason]int{}}
	if before == nil {
		before = &report{}
	}
	counts := map[roster.Reason]int{}
	for _, note := range seen.Plan.Notes {
		if note.Waiting {
			now.waiting[note.Reason]++
		}
		if counts[note.Reason]++; (note.At.IsZero() || note.Reason.IsDoubt()) && counts[note.Reason] > podsPerReason {
			continue
		}
		for _, object := range regarded(seen.Namespace, note) {
			s := subject{uid: object.UID, reason: note.Reason}
			if note.Reason.IsDoubt() {
				s.doubt = note.Message
			}
			if now.said[s] != nil {
				continue
			}
			if now.said[s] = before.said[s]; now.said[s] == nil {
				now.said[s] = &saying{first: seen.Now}
			}
			due = earlier(due, r.say(ctx, now.said[s], object, note, seen.Now))
		}
	}
	for reason, count := range before.waiting {
		r.metrics.Waiting.WithLabelValues(string(reason)).Sub(float64(count))
	}
	for reason, count := range now.waiting {
		r.metrics.Waiting.WithLabelValues(string(reason)).Add(float64(count))
	}
	if r.jobs[key] = now; len(seen.Plan.Notes) == 0 {
		delete(r.jobs, key)
	}
	return due
}

// regarded returns the objects that a note's Events are about. Good news is for the pod alone.
func regarded(namespace string, note roster.Note) []*corev1.ObjectReference {
	var objects []*corev1.ObjectReference
	if pod := note.Pod; pod != nil {
		objects = append(objects, &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: namespace, Name: pod.Name, UID: pod.UID})
	}
	if w := note.Workload; w.Kind != "" && (note.At.IsZero() || !note.Usual) {
		objects = append(objects, &corev1.ObjectReference{APIVersion: w.APIVersion, Kind: w.Kind, Namespace: namespace, Name: w.Name, UID: w.UID})
	}
	return objects
}

// say sends a note if it is due, and returns when it will next be.
func (r *reporter) say(ctx context.Context, s *saying, object *corev1.ObjectReference, note roster.Note, now time.Time) time.Time {
	var due time.Time
	switch outcome := !note.At.IsZero(); {
	// The leader before this one has told of older outcomes.
	case outcome && (s.message != "" || note.At.Before(r.started.Add(-time.Minute))):
		return time.Time{}
	case outcome:
		r.countSave(object, note)
	case s.message == "" && note.Usual:
		due = s.first.Add(quiet)
	case s.message == note.Message:
		due = s.last.Add(repeat)
	case s.message != "":
		due = s.last.Add(quiet)
	}
	if now.Before(due) {
		return due
	}
	kind := corev1.EventTypeWarning
	if note.Usual {
		kind = corev1.EventTypeNormal
	}
	r.events.Event(object, kind, string(note.Reason), protocol.Shorten(note.Message, maxMessage))
	log.FromContext(ctx).Info("sent an Event", "on", object.Kind+" "+object.Name, "reason", note.Reason, "message", note.Message)
	s.message, s.last = note.Message, now
	return now.Add(repeat)
}

func (r *reporter) countSave(object *corev1.ObjectReference, note roster.Note) {
	switch {
	case object.Kind != "Pod":
	case note.Reason == roster.OutputSaved:
		r.metrics.Saves.WithLabelValues("saved").Inc()
	case note.Reason == roster.OutputNotSaved && note.Usual:
		r.metrics.Saves.WithLabelValues("nothing").Inc()
	case note.Reason == roster.OutputNotSaved:
		r.metrics.Saves.WithLabelValues("failed").Inc()
	}
}
