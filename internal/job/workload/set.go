package workload

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/protocol"
)

// SetKinds are the owners of several workloads that jobwire.io/scope can make one job of.
// They are read by their fields' names, so none of their code is linked, and their CRDs may be absent.
var SetKinds = []*SetKind{&jobSet, &leaderWorkerSet}

// SetKind is one of them.
type SetKind struct {
	Ref
	// locate reads a pod's place from what the owner's controller writes before any webhook runs.
	locate func(pod *metav1.ObjectMeta) (m protocol.Membership, found bool)
	// describe takes the membership of the job's newest pod, or none for the first job that the owner would make.
	describe func(s *Set, object *unstructured.Unstructured, newest protocol.Membership) error
}

// Set is one job's share of such an owner.
type Set struct {
	Ref
	Created           time.Time
	Replica, Revision string
	// Gone says that it is being deleted, and Surplus that it wants this replica no more.
	Gone, Surplus bool
	// Finished and Failure are as for a Workload.
	Finished  time.Time
	Failure   string
	Suspended bool
	// MayRestart is as for a Workload. RemakesJobs says that it may make a failed Job again, and leave the others alone.
	MayRestart, RemakesJobs bool
	Parts                   []Part
}

// Part is the workloads that a Set makes from one template.
type Part struct {
	Name string
	// First is the first of them, as the owner's controller makes it.
	First Object
	// Stem is set if there may be several. They are then called Stem-0 and so on, up to Count.
	Stem  string
	Count int
	// Unawaited and Decisive are as for a Workload.
	Unawaited, Decisive bool
	// Before has, by the name of each part that is made only once this one is Ready, what to change so that it is not.
	Before map[string]string
}

// Locate returns a pod's place in a set, if it is in one. A pod's template will do for a JobSet.
func Locate(pod *metav1.ObjectMeta) (protocol.Membership, bool) {
	for _, kind := range SetKinds {
		if m, found := kind.locate(pod); found {
			m.Kind = kind.Kind
			return m, true
		}
	}
	return protocol.Membership{}, false
}

// SetKindOf returns nil for any other kind.
func SetKindOf(kind string) *SetKind {
	if i := slices.IndexFunc(SetKinds, func(k *SetKind) bool { return k.Kind == kind }); i >= 0 {
		return SetKinds[i]
	}
	return nil
}

// Empty returns an object to read such an owner into.
func (k *SetKind) Empty() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetAPIVersion(k.APIVersion)
	object.SetKind(k.Kind)
	return object
}

// SetOf describes an object, or returns nil if it is no set.
func SetOf(object Object, newest protocol.Membership) (*Set, error) {
	raw, _ := object.(*unstructured.Unstructured)
	if raw == nil {
		return nil, nil
	}
	kind := SetKindOf(raw.GetKind())
	if kind == nil || raw.GetAPIVersion() != kind.APIVersion {
		return nil, nil
	}
	s := &Set{Ref: kind.Ref, Created: raw.GetCreationTimestamp().Time, Gone: raw.GetDeletionTimestamp() != nil}
	s.Name = cmp.Or(raw.GetName(), raw.GetGenerateName()+randomSuffix)
	s.UID = raw.GetUID()
	return s, kind.describe(s, raw, newest)
}

// decode goes through JSON, whose errors name the field.
func decode[T any](object *unstructured.Unstructured, into *T) error {
	return json.Unmarshal([]byte(protocol.Encode(object.Object)), into)
}

// PartUID tells apart the workloads that stand for a set's parts, and their revisions.
func PartUID(set types.UID, m protocol.Membership) types.UID {
	return types.UID(strings.Join([]string{string(set), m.Replica, m.Revision, m.Part}, "/"))
}

// ObjectUID returns the UID of the object that a workload is, or is a part of.
func (r Ref) ObjectUID() types.UID {
	uid, _, _ := strings.Cut(string(r.UID), "/")
	return types.UID(uid)
}

// Membership returns that of a part's pods.
func (s *Set) Membership(p Part) protocol.Membership {
	return protocol.Membership{Kind: s.Kind, Name: s.Name, Replica: s.Replica, Revision: s.Revision, Part: p.Name}
}

// Role returns the role of a part's pods, and the ID of their job. That is empty unless their scope is the group.
func (s *Set) Role(p Part) (role, id string) {
	template := Of(p.First).Template
	label, labelled := template.Labels[job.NameLabel]
	if !labelled || !job.IsGrouped(template.Annotations) {
		return "", ""
	}
	return job.Role(cmp.Or(template.Labels[job.RoleLabel], p.Name)), job.DefaultsFor(s.Membership(p)).ID(label)
}

// Workload returns a part as one workload. made are those of its own that exist, by their number, and may be nil.
func (s *Set) Workload(p Part, made []*Workload) *Workload {
	w := Of(p.First)
	w.Ref = s.Ref
	w.Created = s.Created
	w.Gone = s.Gone
	w.Suspended = s.Suspended
	w.Updates = false
	w.UID = PartUID(s.UID, s.Membership(p))
	w.Stem = p.First.GetName()
	w.SetUnfinished = s.Finished.IsZero()
	w.MayRestart = s.MayRestart && w.SetUnfinished
	w.Unawaited = p.Unawaited
	w.Decisive = p.Decisive
	w.Rivalled = slices.ContainsFunc(s.Parts, func(other Part) bool { return other.Decisive && other.Name != p.Name })
	if p.Stem != "" {
		w.Stem = p.Stem
		w.Each = w.Size
		w.Through = "the Jobs of "
		w.Parallelism = p.Count * min(w.Parallelism, w.Size)
		w.Size *= p.Count
		w.Completions *= p.Count
		w.addProgress(made, s.RemakesJobs)
	}
	if w.Finished.IsZero() && !s.Finished.IsZero() {
		w.Finished = s.Finished
		w.Failed = s.Failure != ""
		w.Failure = s.Failure
	}
	_, id := s.Role(p)
	for _, other := range s.Parts {
		if role, in := s.Role(other); in == id && other.Count*Of(other.First).Size > 0 {
			w.Roles = append(w.Roles, protocol.RoleSize{Name: role, Size: other.Count * Of(other.First).Size})
			if fix := p.Before[other.Name]; fix != "" {
				w.Staged = fmt.Sprintf("%s makes %s only once %s is Ready; %s", s.Ref, other.Name, p.Name, fix)
			}
		}
	}
	return w
}

// addProgress sums up a part's Jobs. It has finished once all have completed, or one has failed that will not be made again.
func (w *Workload) addProgress(made []*Workload, remade bool) {
	var last time.Time
	completed := 0
	for i, j := range made {
		if j == nil || (j.Failed && remade) {
			continue
		}
		w.FailedPods += j.FailedPods
		w.Succeeded += j.Succeeded
		for _, span := range j.Completed {
			w.Completed = append(w.Completed, [2]int{i*w.Each + span[0], i*w.Each + span[1]})
		}
		if j.Failed {
			w.Finished = j.Finished
			w.Failed = true
			w.Failure = j.Failure
		} else if !j.Finished.IsZero() {
			completed++
			last = slices.MaxFunc([]time.Time{last, j.Finished}, time.Time.Compare)
		}
	}
	if completed == len(made) && !w.Failed {
		w.Finished = last
	}
}

// withKeys returns a copy of some labels or annotations, with more.
func withKeys(own map[string]string, more map[string]string) map[string]string {
	all := maps.Collect(maps.All(own))
	maps.Copy(all, more)
	return all
}
