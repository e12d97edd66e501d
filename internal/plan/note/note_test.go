package note

import (
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/test/expect"
)

func TestAJournalAsksForTheEarliestMomentThatHasNotCome(t *testing.T) {
	now := time.Unix(1000, 0)
	j := &Sheet{Job: &facts.Job{Now: now}}
	expect.Equal(t, []bool{j.Passed(now), j.Passed(time.Time{}), j.Passed(now.Add(time.Minute)), j.Passed(now.Add(time.Hour))}, []bool{true, false, false, false})
	expect.Equal(t, j.Recheck.Sub(now), time.Minute)
	for _, c := range []struct{ waited, want time.Duration }{{time.Hour, 5 * time.Second}, {time.Minute, 2 * time.Second}, {0, time.Second}} {
		j.Poll(now.Add(-c.waited), time.Second)
		expect.Equal(t, j.Recheck.Sub(now), c.want)
	}
}

func TestNotesNameThePodAndItsWorkload(t *testing.T) {
	owner, pod := workload.Ref{Kind: "Job", UID: "u"}, &facts.Pod{Owner: "u"}
	j := &Sheet{Job: &facts.Job{Workloads: map[types.UID]*workload.Workload{"u": {Ref: owner}}}}
	j.Hold(pod, WaitingForRank, "usual")
	j.Hold(pod, RoleTaken, "unusual")
	j.Warn(owner, []*facts.Pod{pod}, DoubtfulSettings, "doubt")
	want := []Note{
		{Pod: pod, Workload: owner, Reason: WaitingForRank, Message: "usual", Waiting: true, Usual: true},
		{Pod: pod, Workload: owner, Reason: RoleTaken, Message: "unusual", Waiting: true}, {Pod: pod, Workload: owner, Reason: DoubtfulSettings, Message: "doubt"},
	}
	if !slices.Equal(j.Notes, want) || !want[2].Reason.IsDoubt() || want[1].Reason.IsDoubt() {
		t.Error(j.Notes)
	}
	expect.Equal(t, Some(strings.Split("abcdefghij", "")), "a; b; c; d; e; f; g; h; and 2 more")
}
