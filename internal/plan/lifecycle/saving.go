package lifecycle

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/ranks"
	"jobwire.io/jobwire/internal/protocol"
)

// signalSave tells a sidecar that its containers have exited. That holds for a pod that has left the job, too.
func (p *step) signalSave() {
	for _, pod := range p.Pods {
		if len(pod.Settings.Saved) == 0 {
			continue
		}
		codes := pod.FinalExitCodes()
		if codes == nil || !pod.Active() {
			continue
		}
		save := protocol.Save{ExitCodes: codes}
		isSized := pod.Settings.Restarts != nil && pod.Settings.Restarts.Sizes != nil
		if isSized && !p.addLastRank(&save, pod) {
			continue
		}
		if strings.HasPrefix(pod.Settings.SavedTo, location.Secret) {
			save.CA = p.Job.CA
			p.Poll(time.Time{}, 0) // for a new CA
		}
		if sent := pod.Signal().Save; sent != nil && sent.CA == save.CA && maps.Equal(sent.ExitCodes, codes) {
			continue
		}
		signal := p.tell(pod, "save, since its containers have exited")
		signal.Save = &save
		if signal.Writer != nil {
			p.describeRun(signal.Writer, pod)
		}
		if signal.Writer != nil && save.Rank != nil {
			signal.Writer.Member = pod.Role + "-" + strconv.Itoa(*save.Rank)
			signal.Writer.Roles[0].Members = len(p.Group.Attempts.Seats())
		}
	}
}

// addLastRank gives a pod of a job with jobwire.io/size the rank under which it saves. It reports false if that is not known yet.
func (p *step) addLastRank(save *protocol.Save, pod *facts.Pod) bool {
	attempts := &p.Group.Attempts
	if attempts.Verdict == nil {
		// No program exits 0 before the verdict is stored, so the cache is behind.
		return slices.ContainsFunc(slices.Collect(maps.Values(save.ExitCodes)), func(code int32) bool { return code != 0 })
	}
	if rank := slices.Index(attempts.Seats(), pod.Rank); rank >= 0 {
		save.Rank = &rank
	}
	return true
}

func (p *step) writer(r *ranks.Role, pod *facts.Pod, ungated time.Time) *protocol.Writer {
	member := r.Name + "-" + strconv.Itoa(pod.Index)
	if r.Owner.Kind == "" {
		member = pod.Name
	} else if turn := r.Seats[pod.Index].Turn; turn > 0 {
		member += "." + strconv.Itoa(turn)
	}
	w := &protocol.Writer{Author: protocol.Author{Workload: string(r.Owner.UID), Member: member}, Ungated: ungated.UTC().Truncate(time.Millisecond), RunID: r.Run}
	p.describeRun(w, pod)
	return w
}

// describeRun adds to what a pod knows of its run: the roles that are live, or have ended in its time.
func (p *step) describeRun(w *protocol.Writer, pod *facts.Pod) {
	add := func(role protocol.RunRole) {
		if i := slices.IndexFunc(w.Roles, func(known protocol.RunRole) bool { return known.Name == role.Name }); i < 0 {
			w.Roles = append(w.Roles, role)
		} else if w.Roles[i].Workload != role.Workload || role.Members > 0 {
			w.Roles[i] = role
		}
		if !slices.Contains(w.Run, role.Workload) {
			w.Run = append(w.Run, role.Workload)
		}
	}
	own := p.Role(pod.Role)
	// A pod whose workload has left the job knows all of its run already.
	if own == nil || own.Owner == nil || string(own.Owner.UID) != w.Workload {
		return
	}
	for _, r := range p.Live() {
		role := protocol.RunRole{Name: r.Name, Workload: string(r.Owner.UID)}
		if r.Settings.SavedTo == pod.Settings.SavedTo && !r.Owner.EndsEarly {
			role.Members = cmp.Or(r.Owner.Completions, r.Size)
		}
		add(role)
	}
	for _, name := range slices.Sorted(maps.Keys(own.Ended)) {
		add(protocol.RunRole{Name: name, Workload: string(own.Ended[name].Workload)})
	}
}

// repairWriters is for pods whose signal was damaged.
func (p *step) repairWriters() {
	for _, r := range p.Live() {
		for _, pod := range r.Occupants {
			if pod == nil || !pod.Told {
				continue
			}
			if pod.Settings.Writes() && pod.Signal().Writer == nil {
				p.tell(pod, "learn of its run").Writer = p.writer(r, pod, pod.Created())
			}
		}
	}
}
