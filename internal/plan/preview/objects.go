package preview

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/plan"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/protocol"
)

// Objects returns what the controller would make for these workloads, and what it would hold or warn of.
// Where a cluster would choose the pods' names, stand-ins of the same length appear.
func Objects(workloads []*Admitted, clusterDomain string) (objects []workload.Object, warnings []string) {
	var jobs []*facts.Job
	for n, a := range workloads {
		id := a.Pod.Labels[job.IDLabel]
		i := slices.IndexFunc(jobs, func(j *facts.Job) bool { return j.ID == id && j.Namespace == a.Pod.Namespace })
		if i < 0 {
			i = len(jobs)
			jobs = append(jobs, &facts.Job{
				Namespace: a.Pod.Namespace, ID: id, ClusterDomain: clusterDomain,
				// The pods are undated, so by now every wait for more of them is over.
				Now: time.Unix(0, 0), Workloads: map[types.UID]*workload.Workload{},
			})
		}
		a.join(jobs[i], n)
	}
	for _, j := range jobs {
		planned := plan.For(j)
		objects = append(objects, slices.DeleteFunc(planned.Objects, func(o workload.Object) bool { return o.GetName() == facts.StateName(j.ID) })...)
		for _, n := range planned.Notes {
			lasting := []note.Reason{note.RoleTaken, note.RoleClash, note.RosterTooLarge, note.VariableTooLong}
			if slices.Contains(lasting, n.Reason) && !slices.Contains(warnings, n.Message) {
				warnings = append(warnings, n.Message)
			}
		}
	}
	return objects, warnings
}

// join adds the pods of the nth workload to a job.
func (a *Admitted) join(j *facts.Job, n int) {
	owner := types.UID("")
	count := 1
	if a.Owner != nil {
		owner = types.UID(fmt.Sprint("workload-", n))
		fresh := *a.Owner
		fresh.UID = owner
		fresh.Gone = false
		fresh.Finished = time.Time{}
		fresh.Created = time.Unix(int64(n), 0)
		if fresh.Stem == "" {
			fresh.Name = a.Pod.OwnerReferences[0].Name
		}
		j.Workloads[owner] = &fresh
		if !fresh.Indexed {
			count = max(fresh.Size, 1)
		}
	}
	for i := range count {
		pod := &corev1.Pod{Spec: a.Pod.Spec}
		pod.Name = a.Pod.Name
		pod.Labels = a.Pod.Labels
		pod.UID = types.UID(fmt.Sprint(n, "-", i))
		if i > 0 && a.Pod.Annotations[protocol.HostnameAnnotation] != "" {
			pod.Spec.Hostname = job.Hostname(fmt.Sprintf("%s%05d", cmp.Or(a.Pod.GenerateName, a.Pod.Name), i))
		}
		j.Pods = append(j.Pods, facts.NewPod(pod, a.Settings, owner))
	}
}
