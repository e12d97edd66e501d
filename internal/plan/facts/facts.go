// Package facts is all that is known of a job before it is planned for. Nothing here changes once it has been read.
package facts

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/framework"
	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/protocol"
)

// Job is a job as it was observed.
type Job struct {
	Namespace, ID, ClusterDomain string
	Now                          time.Time
	// State is what the last plan stored.
	State State
	// Attempts are those of the members that restart together, as they are stored.
	Attempts protocol.Attempts
	// Stacks are those of the attempts that stalled.
	Stacks protocol.StoredStacks
	// Pods are in order of creation.
	Pods []*Pod
	// Workloads holds the owner of every pod, and every owner in State.
	Workloads map[types.UID]*workload.Workload
	// Expected are the parts of sets, which hold their roles before they have any pod.
	Expected []Expected
	// CA has the certificates that verify the manager.
	CA string
	// RemovesLostPods and SkipsBackoff are the rights of the chart values rbac.removeLostPods and rbac.skipBackoff.
	RemovesLostPods, SkipsBackoff bool

	// These five answer the job's Questions.
	Budgets  []policyv1.PodDisruptionBudget
	Absent   map[Need]bool
	Services map[string]*corev1.Service
	// Published has, by Service and then by hostname, the addresses that DNS is about to give.
	Published map[string]map[string][]string
	// NotReady has the nodes that Kubernetes has lost.
	NotReady map[string]bool

	// MovesMembers is the right of the chart value rbac.moveMembers. Without it the next three are empty.
	MovesMembers bool
	// Marks has, for the job's nodes that are about to be removed, the taint or condition that says so.
	Marks map[string]string
	// Deleted has those of the job's nodes that exist no longer.
	Deleted map[string]bool
	// Room has an entry for each node that members are due to leave.
	Room map[string]Room
}

// Room says whether members can go elsewhere.
type Room struct {
	// Obstacle is why they cannot, or "". MayGrow says that a new node would remove it, and that an autoscaler can add one.
	Obstacle string
	MayGrow  bool
}

// Expected is a role as its first pod is going to be.
type Expected struct {
	Role, Subdomain string
	Owner           types.UID
	Settings        *protocol.PodSettings
}

// Domain returns the DNS domain of the job's Services.
func (j *Job) Domain() string { return j.Namespace + ".svc." + j.ClusterDomain }

// Questions are what a plan needs to know of objects that are not the job's, and so are in no cache.
type Questions struct {
	Needs []Need
	// Services are the user's own, and Published those whose addresses a barrier may be waiting for.
	Services, Published []string
	// Nodes are those of the pods that may be lost.
	Nodes []string
	// Budgets asks for the namespace's disruption budgets, since pods may have to be replaced.
	Budgets bool
}

// Questions returns the objects that a plan may need. It lists no others, since each costs a request to the API server.
func (j *Job) Questions() Questions {
	needs := sets.New[Need]()
	subdomains := sets.New[string]()
	waiting := false
	urgent := false
	addressed := true
	for _, pod := range j.Pods {
		if !pod.Active() {
			continue
		}
		subdomains.Insert(pod.Spec.Subdomain)
		addressed = addressed && pod.Status.PodIP != ""
		if !pod.Told {
			needs.Insert(pod.Needs()...)
		}
		if wait := pod.Settings.Wait; wait != nil {
			waiting = waiting || !pod.MayStart()
			// Neither a pod that waits for one role nor a replacement waits for all to have an address.
			urgent = urgent || wait.Ready != "" || pod.MayStart()
		}
	}
	q := Questions{Needs: slices.DeleteFunc(needs.UnsortedList(), j.provides)}
	q.Budgets = j.RemovesLostPods && MixesProtocols(j.Pods)
	nodes := sets.New[string]()
	for _, pod := range slices.Concat(j.Lost(), j.Unwitnessed()) {
		nodes.Insert(pod.Spec.NodeName)
	}
	q.Nodes = sets.List(nodes)
	if waiting && (addressed || urgent) {
		q.Published = sets.List(subdomains)
	}
	q.Services = sets.List(subdomains.Delete(job.Peers(j.ID)))
	return q
}

// provides reports whether a need is one of the job's own objects, which exist before any pod is ungated.
func (j *Job) provides(need Need) bool {
	if need.Kind == "Secret" {
		return need.Name == job.Key(j.ID) && slices.ContainsFunc(j.Pods, func(pod *Pod) bool { return framework.Keyed(pod.Settings) })
	}
	return job.IsEnv(need.Name, j.ID) || strings.HasPrefix(need.Name+".", job.Part(job.Hosts(j.ID), ""))
}
