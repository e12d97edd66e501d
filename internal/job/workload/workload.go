// Package workload reduces the kinds that own pods to the few facts that a job needs.
package workload

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/protocol"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// Object is any Kubernetes object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Ref names a workload. An empty Kind stands for pods with no owner.
type Ref struct {
	APIVersion string    `json:"apiVersion,omitempty"`
	Kind       string    `json:"kind,omitempty"`
	Name       string    `json:"name,omitempty"`
	UID        types.UID `json:"uid,omitempty"`
}

// RefTo returns the workload that an owner reference names.
func RefTo(owner *metav1.OwnerReference) Ref {
	return Ref{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name, UID: owner.UID}
}

func (r Ref) String() string {
	if r.Kind == "" {
		return "pods with no owner"
	}
	return r.Kind + " " + r.Name
}

// Workload is the owner of some of a job's pods.
type Workload struct {
	Ref
	// Opaque says that nothing is known of it but its pods.
	Opaque bool
	// Gone says that it has been deleted, or has left the job.
	Gone    bool
	Created time.Time
	// Template is nil if the workload is opaque.
	Template *corev1.PodTemplateSpec

	// Size is the number of members, or Uncounted.
	Size int
	// Indexed says that Hostname knows its pods' names.
	Indexed      bool
	FirstOrdinal int
	// Stem starts those names, if Name does not. If it is several Jobs, each has Each members.
	Stem string
	Each int
	// Roles are all of the job's, if its owner says. Staged says that some start only after this one, with the fix.
	Roles  []protocol.RoleSize
	Staged string
	// Parallelism is the number of pods that run together.
	Parallelism int
	// Ordered says that each pod is created only once the one before is Ready.
	Ordered bool
	// Rolls says that two revisions may run together, and Surges that there may then be more pods than Size.
	Rolls, Surges bool
	Suspended     bool
	// Through names what creates its pods for it, if anything does.
	Through string

	// Completions is the number of successes that finish it, or zero.
	Completions int
	// EndsEarly says that a successPolicy may finish it with fewer.
	EndsEarly bool
	// Quorums are that policy's, for each of its Jobs. Unawaited says that its set's policy leaves it out,
	// Decisive that any one of its Jobs finishes the set, and Rivalled that one of another part's does too.
	Quorums                       protocol.Goal
	Unawaited, Decisive, Rivalled bool
	Succeeded                     int
	// Completed has the first and last of each span of indexes that have succeeded.
	Completed [][2]int
	// Finished is when it completed or failed for good.
	Finished time.Time
	Failed   bool
	// SetUnfinished says that its set has not finished, and may make it again.
	SetUnfinished bool
	// MayRestart says that its set has a failurePolicy which is not used up.
	MayRestart bool
	// Failure is the controller's own word on why.
	Failure string
	// Batch says that it is one or more Jobs, and FailedPods counts their pods that have failed.
	Batch      bool
	FailedPods int
	// FailurePolicy is a Job's.
	FailurePolicy *batchv1.PodFailurePolicy
	// BackoffLimit is how many of a Job's pods may fail, or nil if that is unlimited or counted by index.
	BackoffLimit *int32
	// Updates says that a change of its template replaces its pods one by one.
	Updates bool
}

// Uncounted is the Size of a DaemonSet that has not yet counted its nodes.
const Uncounted = -1

// Hostname returns that of an indexed workload's member.
func (w *Workload) Hostname(index int) string {
	stem := cmp.Or(w.Stem, w.Name) + "-"
	if w.Each > 0 {
		stem = stem + strconv.Itoa(index/w.Each) + "-"
		index = index % w.Each
	}
	return stem + strconv.Itoa(w.FirstOrdinal+index)
}

// IndexOf is the reverse of Hostname. It is negative for a name that has no index.
func (w *Workload) IndexOf(hostname string) int {
	last := func(name string) (rest string, number int) {
		i := strings.LastIndexByte(name, '-')
		if number, err := strconv.Atoi(name[i+1:]); err == nil {
			return name[:max(i, 0)], number
		}
		return "", -1
	}
	rest, ordinal := last(hostname)
	if _, nth := last(rest); w.Each > 0 && ordinal >= 0 {
		return nth*w.Each + ordinal
	}
	return ordinal - w.FirstOrdinal
}
