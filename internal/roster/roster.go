// Package roster decides everything about a job: who its members are, their ranks, its objects,
// and what each pod is told. It does no I/O.
package roster

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"jobwire.io/jobwire/internal/job/workload"
)

// Job is a job as it was observed.
type Job struct {
	Namespace, ID, ClusterDomain string
	Now                          time.Time
	// State is what the last plan stored.
	State State
	// Pods are in order of creation.
	Pods []*Pod
	// Workloads holds the owner of every pod, and every owner in State.
	Workloads map[types.UID]*workload.Workload
	Facts     Facts
}

// Facts answers the questions that only some plans have.
type Facts interface {
	Exists(need Need) bool
	// Service returns a Service of the user's, or nil.
	Service(name string) *corev1.Service
	// Addresses returns what a headless Service publishes, by hostname.
	Addresses(service string) map[string][]string
	// CA returns the certificates that verify the manager.
	CA() string
}

// Plan is what should be true of a job. Objects, among which is the State, must be stored before any pod is released.
type Plan struct {
	Members []Member
	// Objects is empty if the job's objects should stay as they are.
	Objects []workload.Object
	// Owners are the workloads that the objects must outlive.
	Owners  []*workload.Workload
	Updates []*Update
	Notes   []Note
	// Recheck is when to plan again even if nothing is heard, or zero.
	Recheck time.Time
}

// Member is one line of the hosts file.
type Member struct {
	Role                string
	Index, Rank         int
	Hostname, Subdomain string
	// Pod is nil if the member is predicted, or has succeeded and been deleted.
	Pod  *Pod
	Done bool

	role *role
}

// Host returns <hostname>.<subdomain>.
func (m *Member) Host() string { return m.Hostname + "." + m.Subdomain }

// Workload returns the member's owner.
func (m *Member) Workload() *workload.Workload { return m.role.owner }

// Update is one write to a pod.
type Update struct {
	Pod         *Pod
	Annotations map[string]string
	// Release lifts the hold. It must wait until the objects exist.
	Release bool
	// Fail ends a pod whose restart policy would repeat a failure for ever.
	Fail bool
	// Why says, for the log, what each change is for.
	Why []string
}

// planner is one pass over a job.
type planner struct {
	*Job
	Plan
	// roles are the live ones and those that are only declared, in rank order.
	roles []*role
	// leaving are the pods that are no members and may still be running.
	leaving []*Pod
	// shortfalls name the roles that have fewer pods than expected.
	shortfalls []shortfall
	// vacancies are the seats of observed roles that no pod fills.
	vacancies []Member
	run       Run
	next      State
	updates   map[*Pod]*Update
}

// Plan decides what to do.
func (j *Job) Plan() Plan {
	p := &planner{Job: j, updates: map[*Pod]*Update{}}
	p.noteUnreadable()
	p.findRoles()
	p.joinRuns()
	p.gather()
	p.seat()
	p.rank()
	p.list()
	if p.render() {
		p.release()
		p.completeWriters()
		p.refreshFiles()
	}
	p.signalStart()
	p.signalStop()
	p.signalSave()
	p.noteReports()
	p.repeatSignals()
	p.failStuck()
	p.advise()
	return p.finish()
}

func (p *planner) update(pod *Pod, why string) *Update {
	u := p.updates[pod]
	if u == nil {
		u = &Update{Pod: pod, Annotations: map[string]string{}}
		p.updates[pod] = u
		p.Updates = append(p.Updates, u)
	}
	if !slices.Contains(u.Why, why) {
		u.Why = append(u.Why, why)
	}
	return u
}

func (p *planner) finish() Plan {
	for _, u := range p.Updates {
		u.Pod.encodeSignal(u.Annotations)
	}
	return p.Plan
}

// passed reports whether a moment has come, and if not, asks to plan again when it does.
func (p *planner) passed(moment time.Time) bool {
	if !p.Now.Before(moment) {
		return true
	}
	if p.Recheck.IsZero() || moment.Before(p.Recheck) {
		p.Recheck = moment
	}
	return false
}

// poll asks to plan again for something that sends no event: soon at first, and ever less often.
func (p *planner) poll(since time.Time, least time.Duration) {
	p.passed(p.Now.Add(min(max(p.Now.Sub(since)/30, least), 5*time.Second)))
}

func (p *planner) domain() string { return fmt.Sprintf("%s.svc.%s", p.Namespace, p.ClusterDomain) }
