package controller

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"jobwire.io/jobwire/internal/manager/metrics"
	"jobwire.io/jobwire/internal/observe"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/protocol"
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
	jobs  map[types.NamespacedName]report
}

type report struct {
	said    map[subject]*saying
	waiting map[note.Reason]int
}

type subject struct {
	uid    types.UID
	reason note.Reason
	// Several doubts may hold at once, and several attempts have ended. Each is a subject of its own.
	which string
}

type saying struct {
	message     string
	first, last time.Time
}

// report sends what is new, and returns when there will be more to send, or zero.
func (r *reporter) report(ctx context.Context, seen *observe.Observation) (due time.Time) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	key := types.NamespacedName{Namespace: seen.Namespace, Name: seen.ID}
	before := r.jobs[key]
	now := report{said: map[subject]*saying{}, waiting: map[note.Reason]int{}}
	counts := map[note.Reason]int{}
	r.metrics.Checkpoints.Set(key, unsavedSince(seen))
	r.metrics.Histories.Set(key, accountedRun(seen))
	for _, n := range seen.Plan.Notes {
		if n.Waiting {
			now.waiting[n.Reason]++
		}
		counts[n.Reason]++
		if (n.At.IsZero() || n.Reason.IsDoubt()) && counts[n.Reason] > podsPerReason {
			continue
		}
		for _, object := range regarded(seen.Namespace, n) {
			s := subject{uid: object.UID, reason: n.Reason}
			if n.Reason.IsDoubt() || n.Reason == note.LostPodRemoved {
				s.which = n.Message
			} else if n.Attempt != nil || n.Move != nil || n.Reason == note.Resumed || n.Reason == note.Resized {
				s.which = n.Message + n.At.String()
			}
			if now.said[s] != nil {
				continue
			}
			now.said[s] = before.said[s]
			if now.said[s] == nil {
				now.said[s] = &saying{first: seen.Now}
			}
			due = note.Earlier(due, r.say(ctx, now.said[s], object, n, seen))
		}
	}
	for reason, count := range before.waiting {
		r.metrics.Waiting.WithLabelValues(string(reason)).Sub(float64(count))
	}
	for reason, count := range now.waiting {
		r.metrics.Waiting.WithLabelValues(string(reason)).Add(float64(count))
	}
	r.jobs[key] = now
	if len(seen.Plan.Notes) == 0 {
		delete(r.jobs, key)
	}
	return due
}

// regarded returns the objects that get a note's Events. A normal Event about one pod goes to that pod alone.
func regarded(namespace string, n note.Note) []*corev1.ObjectReference {
	var objects []*corev1.ObjectReference
	if pod := n.Pod; pod != nil {
		objects = append(objects, &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: namespace, Name: pod.Name, UID: pod.UID})
	}
	isRoutineOutcome := !n.At.IsZero() && n.Usual && n.Reason != note.Resumed && n.Reason != note.Resized
	if w := n.Workload; w.Kind != "" && !isRoutineOutcome {
		objects = append(objects, &corev1.ObjectReference{APIVersion: w.APIVersion, Kind: w.Kind, Namespace: namespace, Name: w.Name, UID: w.ObjectUID()})
	}
	if n.Node != "" {
		// "kubectl describe node" looks for Events that have its name as their UID.
		objects = append(objects, &corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: n.Node, UID: types.UID(n.Node)})
	}
	return objects
}

// say sends a note's Events if they are due, and returns when they are next due.
func (r *reporter) say(ctx context.Context, s *saying, object *corev1.ObjectReference, n note.Note, seen *observe.Observation) time.Time {
	now := seen.Now
	var due time.Time
	switch outcome := !n.At.IsZero(); {
	// An outcome is sent once. One from before this process started was sent by the replica that was active before it.
	case outcome && (s.message != "" || n.At.Before(r.started.Add(-time.Minute))):
		return time.Time{}
	case outcome:
		r.count(object, n, seen)
	case s.message == "" && n.Usual:
		due = s.first.Add(quiet)
	case s.message == n.Message:
		due = s.last.Add(repeat)
	case s.message != "":
		due = s.last.Add(quiet)
	}
	if now.Before(due) {
		return due
	}
	kind := corev1.EventTypeWarning
	if n.Usual {
		kind = corev1.EventTypeNormal
	}
	message := n.Message
	if object.Kind == "Node" {
		message = fmt.Sprintf("job %s/%s: %s", seen.Namespace, seen.ID, message)
	}
	r.events.Event(object, kind, string(n.Reason), protocol.Shorten(message, maxMessage))
	log.FromContext(ctx).Info("sent an Event", "on", object.Kind+" "+object.Name, "reason", n.Reason, "message", n.Message)
	s.message = n.Message
	s.last = now
	return now.Add(repeat)
}
