package observe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"jobwire.io/jobwire/mutate"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/preview"
	"jobwire.io/jobwire/internal/protocol"
)

// setKey names a JobSet, or a replica of a LeaderWorkerSet.
type setKey struct{ kind, name, replica string }

func keyOf(m protocol.Membership) setKey { return setKey{m.Kind, m.Name, m.Replica} }

// readSets finds the workloads of the pods whose scope is the group. A set is read from the API server at each pass, and
// not watched, so its CRD may come and go. What matters of its changes shows in its pods and Jobs, which are watched.
func (o *owners) readSets(ctx context.Context, seen *Observation) error {
	newest := map[setKey]protocol.Membership{}
	hasPods := map[setKey]bool{}
	for _, role := range seen.State.Roles {
		if role.Settings != nil && role.Settings.Membership.Kind != "" {
			newest[keyOf(role.Settings.Membership)] = role.Settings.Membership
		}
	}
	// A terminating pod may be of an earlier revision, so it is used only if there is no other.
	for _, leaving := range []bool{true, false} {
		for _, pod := range seen.Pods {
			if m := pod.Settings.Membership; m.Kind != "" && (pod.DeletionTimestamp != nil) == leaving {
				newest[keyOf(m)] = m
				hasPods[keyOf(m)] = true
			}
		}
	}
	uids := map[setKey]types.UID{}
	for key, m := range newest {
		set, err := o.readSet(ctx, m)
		if err != nil {
			return fmt.Errorf("reading %s %s: %w", m.Kind, m.Name, err)
		} else if set == nil || (set.Surplus && !hasPods[key]) {
			continue
		}
		uids[key] = set.UID
		if !set.Gone {
			if err := o.addParts(ctx, seen, set); err != nil {
				return err
			}
		}
	}
	for _, pod := range seen.Pods {
		if m := pod.Settings.Membership; m.Kind != "" {
			pod.Owner = workload.PartUID(uids[keyOf(m)], m)
			if o.workloads[pod.Owner] == nil {
				o.workloads[pod.Owner] = &workload.Workload{Ref: workload.Ref{Kind: m.Kind, Name: m.Name, UID: pod.Owner}, Gone: true}
			}
		}
	}
	slices.SortStableFunc(seen.Expected, func(a, b facts.Expected) int { return strings.Compare(string(a.Owner), string(b.Owner)) })
	return nil
}

// readSet returns nil if there is none.
func (o *owners) readSet(ctx context.Context, m protocol.Membership) (*workload.Set, error) {
	kind := workload.SetKindOf(m.Kind)
	if kind == nil {
		return nil, errors.New("this release of jobwire does not know that kind")
	}
	object := kind.Empty()
	if err := o.Live.Get(ctx, types.NamespacedName{Namespace: o.job.Namespace, Name: m.Name}, object); apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return workload.SetOf(object, m)
}

func (o *owners) addParts(ctx context.Context, seen *Observation, set *workload.Set) error {
	for _, part := range set.Parts {
		role, id := set.Role(part)
		if id != o.job.Name || part.Count == 0 {
			continue
		}
		made, err := o.jobsOf(ctx, set, part)
		if err != nil {
			return err
		}
		w := set.Workload(part, made)
		o.workloads[w.UID] = w
		// Without the namespace's profiles, a part that names one is known only once it has a pod.
		if first, err := preview.AdmitPart(set, part, mutate.Options{}, mutate.Namespace{}); err == nil {
			seen.Expected = append(seen.Expected, facts.Expected{Role: role, Owner: w.UID, Settings: first.Settings, Subdomain: first.Pod.Spec.Subdomain})
		}
	}
	return nil
}

// jobsOf returns a part's Jobs of the set's present revision, by their number.
func (o *owners) jobsOf(ctx context.Context, set *workload.Set, part workload.Part) ([]*workload.Workload, error) {
	made := make([]*workload.Workload, part.Count)
	for i := 0; i < part.Count && part.Stem != ""; i++ {
		var j batchv1.Job
		if err := o.Cached.Get(ctx, types.NamespacedName{Namespace: o.job.Namespace, Name: fmt.Sprint(part.Stem, "-", i)}, &j); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if m, _ := workload.Locate(&j.Spec.Template.ObjectMeta); m == set.Membership(part) {
			made[i] = workload.Of(&j)
		}
	}
	return made, nil
}
