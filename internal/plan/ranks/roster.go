// Package ranks is a plan's first step: it decides who a job's members are, and their ranks.
package ranks

import (
	"fmt"
	"slices"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/note"
)

// Roster is a job's members.
type Roster struct {
	// Pods are copies of the job's, with what has been decided about each.
	Pods []*facts.Pod
	// Roles are the live ones and those that are only declared, in rank order.
	Roles []*Role
	// Members are in rank order. Vacancies are the seats that no pod fills, in roles whose members are not predicted.
	Members, Vacancies []Member
	// Leaving are the pods that are no members and may still be running.
	Leaving []*facts.Pod
	// Misnumbered are the pods that must be replaced, so that a framework's ranks have no gap.
	Misnumbered []*facts.Pod
	Run         facts.Run
	Group       Group
	// Frameworks are all that any member names, and Subdomains those that jobwire serves.
	Frameworks, Subdomains []string

	shortfalls []shortfall
}

type step struct {
	Roster
	note.Sheet
}

// Assign makes the roster. Roles come first, then seats within them, then ranks across them.
func Assign(job *facts.Job) (*Roster, note.Sheet) {
	p := &step{Sheet: note.Sheet{Job: job}}
	copies := make([]facts.Pod, len(job.Pods))
	for i, pod := range job.Pods {
		copies[i] = *pod
		p.Pods = append(p.Pods, &copies[i])
	}
	p.noteUnreadable()
	p.findRoles()
	p.joinRuns()
	p.gather()
	p.seat()
	p.rank()
	p.list()
	p.formGroup()
	p.findUpgrade()
	return &p.Roster, p.Sheet
}

// hold keeps a pod from being ungated.
func (p *step) hold(pod *facts.Pod, reason note.Reason, message string) {
	pod.Held = true
	p.Hold(pod, reason, message)
}

// Member is one line of the hosts file.
type Member struct {
	Role                string
	Index, Rank         int
	Hostname, Subdomain string
	// Pod is nil if the member is predicted, or has succeeded and been deleted.
	Pod  *facts.Pod
	Done bool
	Of   *Role
}

// Host returns <hostname>.<subdomain>.
func (m *Member) Host() string { return m.Hostname + "." + m.Subdomain }

// noteUnreadable holds a pod whose settings are unknown, since it would run without its barrier and unsaved.
func (p *step) noteUnreadable() {
	for _, pod := range p.Pods {
		switch {
		case pod.Unreadable == nil || !pod.Active():
		case pod.Told:
			p.On(pod, note.Note{Reason: note.UnreadableState, Message: fmt.Sprintf("pod %s keeps its rank, and will not be told to start, stop or save: %v; delete the pod", pod.Name, pod.Unreadable)})
		default:
			p.hold(pod, note.UnreadableState, fmt.Sprintf("pod %s is held: %v; delete the pod", pod.Name, pod.Unreadable))
		}
	}
	if p.Job.State.Damaged && len(p.Pods) > 0 {
		p.On(p.Pods[0], note.Note{Reason: note.UnreadableState, Message: fmt.Sprintf("the ConfigMap %s was damaged, and has been made again from what the pods hold", facts.StateName(p.Job.ID))})
	}
}

// PublishesEarly is true unless all roles agree, since one that waits for its peers would wait for ever.
func (p *Roster) PublishesEarly() bool {
	return slices.ContainsFunc(p.Live(), func(r *Role) bool { return !r.Settings.ReadyOnly })
}
