// Package objects is the step of a plan that builds the ConfigMaps, Services, NetworkPolicies and key that a roster needs.
package objects

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/framework"
	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/plan/ranks"
	"jobwire.io/jobwire/internal/protocol"
)

// Set is a job's objects. It is empty if they should stay as they are, and then no pod may be ungated.
type Set struct {
	Objects []workload.Object
	// State is what the first of them stores.
	State facts.State
	// Owners are the workloads that they must outlive.
	Owners []*workload.Workload
}

type step struct {
	*ranks.Roster
	note.Sheet
}

// Build returns the job's objects. The set is empty if the job has no members, or its files do not fit in a ConfigMap.
func Build(j *facts.Job, roster *ranks.Roster, moves []protocol.Move) (set Set, _ note.Sheet) {
	p := &step{roster, note.Sheet{Job: j}}
	if len(p.Members) == 0 && (len(j.State.Roles) == 0 || len(p.Live()) == 0) {
		return Set{}, p.Sheet
	}
	files, variables := p.ownConfigMaps()
	for _, f := range framework.Named(p.Frameworks) {
		shared := f.Shared(p.peers(f))
		if f.FilesDir == protocol.HostsDir {
			shared.Files = p.asRanges(shared.Files)
		}
		// Copies of variables give way to the host files, which have no other source.
		if size(shared.Files) > maxConfigMap {
			maps.DeleteFunc(shared.Files, func(name, _ string) bool { return shared.Env[name] != "" })
		}
		variables = append(variables, p.configMap(job.Part(job.Env(j.ID), f.Name), p.fitting(shared.Env)))
		if f.FilesDir != "" {
			files = append(files, p.configMap(job.Part(job.Hosts(j.ID), f.Name), shared.Files))
		}
	}

	set.State = p.state(files)
	set.State.Moves = moves
	for _, c := range slices.Concat([]*corev1.ConfigMap{p.configMap(facts.StateName(j.ID), set.State.Data())}, files, variables) {
		hasTooManyMembers := len(p.Members) > job.MaxMembers || (len(p.Members) > job.MaxListed && !p.takesRanges())
		if size(c.Data) > maxConfigMap || hasTooManyMembers {
			p.refuseGrowth(c)
			return Set{}, p.Sheet
		}
		set.Objects = append(set.Objects, c)
	}
	// It is kept once the group has gone, for "jobwire status".
	if attempts := p.Group.Attempts; attempts.Epoch != "" {
		stacks := j.Stacks
		if attempts.Epoch != j.Attempts.Epoch {
			stacks = nil
		}
		set.Objects = append(set.Objects, p.configMap(job.Attempts(j.ID), attempts.Data(stacks)))
	}
	if framework.NeedKey(p.Frameworks) || len(p.Group.Roles) > 0 {
		set.Objects = append(set.Objects, &corev1.Secret{ObjectMeta: p.meta(job.Key(j.ID)), Type: corev1.SecretTypeOpaque})
	}
	set.Objects = slices.Concat(set.Objects, p.services(), p.policies())
	for _, r := range p.Live() {
		if r.Owner.Kind != "" {
			set.Owners = append(set.Owners, r.Owner)
		}
	}
	return set, p.Sheet
}

func (p *step) refuseGrowth(c *corev1.ConfigMap) {
	for _, pod := range p.Pods {
		if pod.Active() && !pod.Told && !pod.Held {
			p.Hold(pod, note.RosterTooLarge, fmt.Sprintf(
				"the roster of %d members does not fit: a job has at most %d, or %d if every pod has the roles' sizes in jobwire.io/roles, and ConfigMap %s would take %d of %d bytes; use shorter names, or split the job",
				len(p.Members), job.MaxListed, job.MaxMembers, c.Name, size(c.Data), maxConfigMap))
		}
	}
}
