package protocol

import (
	"encoding/json"
	"testing"
	"time"

	"jobwire.io/jobwire/test/expect"
)

func readWhole[T any](t *testing.T, text string) {
	t.Helper()
	var value T
	expect.Error(t, json.Unmarshal([]byte(text), &value), "")
	expect.Equal(t, Encode(value), text)
}

// These are format 1 with every field set.
func TestWhatRestartsStoreIsReadWhole(t *testing.T) {
	const (
		at    = `"2026-01-02T03:04:05Z"`
		cause = `{"kind":"exited","member":"a-1","pod":"p","container":"main","node":"n","exitCode":3,"fatal":true}`
		tally = `{"started":3,"settled":2,"restarts":1,"quick":1}`
	)
	readWhole[Attempts](t, `{"v":1,"workloads":["u1"],"epoch":"e","tally":`+tally+`,"history":[{"number":1,"started":`+at+`,"ended":`+at+`,"cause":`+cause+`,"final":true,"recorded":`+at+`}],`+
		`"verdict":{"attempt":1,"cause":`+cause+`},"missing":[1],"lost":[1],"lostAt":`+at+`,"decided":`+at+`}`)
	readWhole[Signal](t, `{"v":1,"group":{"epoch":"e","coordinator":"a-0.j","coordinatorRank":1,"ranks":[[0,3]],"roleSize":4,"stage":1,"awaited":true,"fatal":{"main":"Aw=="},"verdict":{"attempt":1},"saved":true},`+
		`"joining":{"uid":"u","host":"a-1.j","released":`+at+`,"epoch":"e","tally":`+tally+`,"stopped":"u0","died":`+cause+`}}`)
	readWhole[Together](t, `{"max":2,"containers":["main"],"container":"main","manager":"https://m","timeout":1,"grace":2,"stall":3,"pattern":"x","port":80,"always":true,"saves":true}`)
}

func TestAttemptsWithAReport(t *testing.T) {
	now, stalled := time.Unix(100, 0).UTC(), &Cause{Kind: Stalled}
	before := now.Add(-time.Second)
	running := Attempts{AttemptsReport: AttemptsReport{Tally: Tally{Started: 2, Settled: 1}, History: []Attempt{{Number: 1, Started: before}}}}
	decided := Attempts{AttemptsReport: AttemptsReport{Verdict: &Verdict{}}}
	for name, c := range map[string]struct {
		stored Attempts
		report AttemptsReport
		want   Attempts
	}{
		"an end, from a coordinator that did not see the start": {
			running, AttemptsReport{Tally: Tally{Started: 2, Settled: 2}, History: []Attempt{{Number: 1, Ended: now, Cause: stalled}}},
			Attempts{AttemptsReport: AttemptsReport{Tally: Tally{Started: 2, Settled: 2}, History: []Attempt{{Number: 1, Started: before, Ended: now, Cause: stalled, Recorded: now}}}},
		},
		"the verdict of a coordinator that was cut off": {running, AttemptsReport{Tally: Tally{Started: 1, Settled: 1}, Verdict: &Verdict{}}, running},
		"a loss, from a member that is behind": {
			running, AttemptsReport{Lost: []int{0}},
			Attempts{AttemptsReport: AttemptsReport{Tally: running.Tally, History: running.History, Lost: []int{0}}, LostAt: now},
		},
		"a second verdict": {decided, AttemptsReport{Tally: Tally{Started: 9}, Verdict: &Verdict{Cause: stalled}}, decided},
	} {
		t.Run(name, func(t *testing.T) { expect.Equal(t, c.stored.With(c.report, now), c.want) })
	}
}
