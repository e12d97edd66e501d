package roster

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"jobwire.io/jobwire/internal/protocol"
)

// runTime starts a run's ID, which so sorts by time and can be part of any name.
const runTime = "20060102-150405"

// joinRuns gives each workload its run, for life.
func (p *planner) joinRuns() {
	run := Run{ID: p.State.Run.ID, Workloads: maps.Collect(maps.All(p.State.Run.Workloads))}
	// If the state has been lost, the pods remember.
	for _, r := range p.live() {
		if r.Run == "" {
			if r.Run = r.toldRun(); r.Run != "" && r.Run >= run.ID {
				run.ID, run.Workloads[r.Name] = r.Run, r.owner.UID
			}
		}
	}
	for _, r := range p.live() {
		if r.Run != "" {
			continue
		}
		if holder, known := run.Workloads[r.Name]; run.ID == "" || (known && holder != r.owner.UID) {
			run = Run{ID: p.newRunID(r, run.ID), Workloads: map[string]types.UID{}}
		}
		r.Run, run.Workloads[r.Name] = run.ID, r.owner.UID
	}
	p.run = run
}

func (r *role) toldRun() string {
	for _, pod := range r.pods {
		if writer := pod.Signal().Writer; writer != nil && writer.RunID != "" {
			return writer.RunID
		}
	}
	return ""
}

func (p *planner) newRunID(r *role, last string) string {
	at := p.Now
	if len(r.pods) > 0 {
		at = r.pods[0].created()
	}
	if before, err := time.Parse(runTime, last[:min(len(last), len(runTime))]); err == nil && !at.Truncate(time.Second).After(before) {
		at = before.Add(time.Second)
	}
	return fmt.Sprintf("%s-%.3x", at.UTC().Format(runTime), sha256.Sum256([]byte(r.owner.UID)))
}

func (p *planner) writer(r *role, pod *Pod, released time.Time) *protocol.Writer {
	member := r.Name + "-" + strconv.Itoa(pod.Index)
	if r.owner.Kind == "" {
		member = pod.Name
	} else if turn := r.Seats[pod.Index].Turn; turn > 0 {
		member += "." + strconv.Itoa(turn)
	}
	w := &protocol.Writer{Author: protocol.Author{Workload: string(r.owner.UID), Member: member}, Released: released.UTC().Truncate(time.Millisecond), RunID: r.Run}
	p.describeRun(w, pod)
	return w
}

// describeRun adds to what a pod knows of its run: the roles that are live, or have ended in its time.
func (p *planner) describeRun(w *protocol.Writer, pod *Pod) {
	note := func(role protocol.RunRole) {
		if i := slices.IndexFunc(w.Roles, func(known protocol.RunRole) bool { return known.Name == role.Name }); i < 0 {
			w.Roles = append(w.Roles, role)
		} else if w.Roles[i].Workload != role.Workload || role.Members > 0 {
			w.Roles[i] = role
		}
		if !slices.Contains(w.Run, role.Workload) {
			w.Run = append(w.Run, role.Workload)
		}
	}
	own := p.role(pod.Role)
	// A pod whose workload has left the job knows all of its run already.
	if own == nil || own.owner == nil || string(own.owner.UID) != w.Workload {
		return
	}
	for _, r := range p.live() {
		role := protocol.RunRole{Name: r.Name, Workload: string(r.owner.UID)}
		if r.Settings.SavedTo == pod.Settings.SavedTo && !r.owner.EndsEarly {
			role.Members = cmp.Or(r.owner.Completions, r.size)
		}
		note(role)
	}
	for _, name := range slices.Sorted(maps.Keys(own.Ended)) {
		note(protocol.RunRole{Name: name, Workload: string(own.Ended[name].Workload)})
	}
}

// completeWriters is for pods that release 28bd219 has released, and for those whose signal was damaged.
func (p *planner) completeWriters() {
	for _, r := range p.live() {
		for _, pod := range r.occupants {
			if pod == nil || !pod.Told || len(pod.Settings.Saved) == 0 {
				continue
			}
			if told := pod.Signal().Writer; told == nil {
				p.tell(pod, "learn of its run").Writer = p.writer(r, pod, pod.created())
			} else if told.RunID == "" {
				p.tell(pod, "learn of its run").Writer.RunID, told.Released = r.Run, pod.created().UTC()
				p.describeRun(told, pod)
			}
		}
	}
}
