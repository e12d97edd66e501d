package history

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/record"
	"jobwire.io/jobwire/test/expect"
)

func at(second int) time.Time { return time.Unix(1e9+int64(second), 0).UTC() }

// attempt reads names, each with a second: "start 5 launch 7".
func attempt(number int, text string) record.Attempt {
	a := protocol.Attempt{Number: number}
	fields := map[string]*time.Time{"start": &a.Started, "launch": &a.Launched, "from": &a.ResumedFrom, "quiet": &a.Quiet, "stop": &a.Stopped, "idle": &a.Idle, "end": &a.Ended}
	for reader := strings.NewReader(text); reader.Len() > 0; {
		var name string
		var second int
		expect.Must(fmt.Fscan(reader, &name, &second))
		*fields[name] = at(second)
	}
	a.Preparing = a.Launched.IsZero()
	if !a.Stopped.IsZero() {
		a.Suspected = &protocol.Cause{Kind: protocol.Lost}
	}
	return record.Attempt{Attempt: a}
}

func secondsOf(h History) (text string) {
	for _, use := range Uses {
		if h.Seconds[use] > 0 {
			text += fmt.Sprint(" ", use, " ", h.Seconds[use])
		}
	}
	return strings.TrimSpace(text)
}

func TestWhereAGroupsSecondsGo(t *testing.T) {
	const first = "start 5 launch 7 stop 50 idle 52"
	for name, c := range map[string]struct {
		attempts []string
		saved    int
		want     string
	}{
		"before the first attempt": {nil, 0, "waiting 100"},
		"running":                  {[]string{"start 5 launch 7"}, 0, "useful 93 waiting 5 restoring 2"},
		"a crash":                  {[]string{first, "start 55 launch 56 from 40"}, 0, "useful 77 redone 10 stopping 2 waiting 8 restoring 3"},
		"with no save":             {[]string{first, "start 55 launch 56"}, 0, "useful 44 redone 43 stopping 2 waiting 8 restoring 3"},
		"a save on SIGTERM":        {[]string{first, "start 55 launch 56 from 51"}, 0, "useful 87 stopping 2 waiting 8 restoring 3"},
		"a hang":                   {[]string{"start 0 launch 0 quiet 30 stop 60 idle 60", "start 60 launch 60 from 20"}, 0, "useful 60 redone 10 hung 30"},
		"still waiting":            {[]string{first}, 40, "useful 33 redone 10 stopping 2 waiting 53 restoring 2"},
		"still restoring":          {[]string{first, "start 55"}, 40, "useful 33 redone 10 stopping 2 waiting 8 restoring 47"},
		"stopped while restoring":  {[]string{first, "start 52 stop 60", "start 60 launch 60 from 40"}, 0, "useful 73 redone 10 stopping 2 waiting 5 restoring 10"},
		"a rollback":               {[]string{"start 0 launch 0 stop 40", "start 40 launch 40 from 40 stop 80", "start 80 launch 80 from 10"}, 0, "useful 30 redone 70"},
		"a rollback that is undone": {
			[]string{"start 0 launch 0 stop 40", "start 40 launch 40 from 10 stop 50", "start 50 launch 50 from 40"}, 0, "useful 90 redone 10",
		},
		"an end that nobody saw": {[]string{"start 0 launch 0", "start 70 launch 70 from 20"}, 0, "useful 50 redone 50"},
	} {
		t.Run(name, func(t *testing.T) {
			j := record.Job{Together: true, Created: at(0)}
			if c.saved > 0 {
				j.Saved = at(c.saved)
			}
			for number, text := range c.attempts {
				j.Attempts = append(j.Attempts, attempt(number, text))
			}
			expect.Equal(t, secondsOf(Of(record.Run{Job: j}, at(100))), c.want)
		})
	}
}

func TestWorkThatWasNotResumedAndTimeHeldBackAreNoGoodput(t *testing.T) {
	j := record.Job{Together: true, Created: at(0), BeganAfresh: at(41), HeldBack: 10 * time.Second, Attempts: []record.Attempt{
		attempt(0, "start 0 launch 0 stop 40"), attempt(1, "start 40 launch 40 from 40"),
	}}
	h := Of(record.Run{Job: j}, at(100))
	expect.Equal(t, secondsOf(h), "useful 60 redone 40")
	expect.Equal(t, h.Goodput, 0.5)
}

func TestTheAccountEndsWithTheJobAndNamesTheLargestLoss(t *testing.T) {
	j := record.Job{Together: true, HasCheckpoint: true, Created: at(0), Verdict: &protocol.Verdict{}, Attempts: []record.Attempt{
		attempt(0, "start 0 launch 0 quiet 10 stop 40"), attempt(1, "start 40 launch 40 from 10 end 50"),
	}}
	h := Of(record.Run{Job: j}, at(1000))
	expect.Equal(t, []float64{h.Total, h.Goodput, h.LargestLoss.Seconds}, []float64{50, 0.4, 30})
	expect.Equal(t, strings.Contains(h.LargestLoss.Advice, "jobwire.io/stall-timeout"), true)
}

func TestMembersThatRestartApartAreAveraged(t *testing.T) {
	life := func(launched, from, ended, code int) []record.Life {
		l := record.Life{Container: "main", Launched: at(launched), Ended: at(ended), ExitCode: &code}
		if from > 0 {
			l.ResumedFrom = at(from)
		}
		return []record.Life{l}
	}
	run := record.Run{Members: []record.Member{
		{Rank: 0, Ungated: at(0), Ended: at(41), Lives: life(2, 0, 40, 0)},
		{Rank: 1, Ungated: at(30), Ended: at(61), Lives: life(34, 12, 60, 0)},
		{Rank: 1, Ungated: at(0), Ended: at(21), Lives: life(2, 0, 20, 3)},
	}}
	expect.Equal(t, secondsOf(Of(run, at(1000))), "useful 37 redone 4 waiting 9")
}

// Nodes' clocks differ, and a report can be forged.
func TestThePartsAddUpToTheWholeWhateverTheTimes(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 29))
		j := record.Job{Together: true, Created: at(0), Saved: at(random.IntN(100))}
		for number := range random.IntN(6) {
			var text []string
			for _, name := range []string{"start", "launch", "from", "quiet", "stop", "idle", "end"} {
				if random.IntN(4) > 0 {
					text = append(text, fmt.Sprint(name, " ", 20*number+random.IntN(60)-20))
				}
			}
			j.Attempts = append(j.Attempts, attempt(number, strings.Join(text, " ")))
		}
		h := Of(record.Run{Job: j}, at(100))
		sum, cursor := 0.0, at(0)
		for _, seconds := range h.Seconds {
			sum += seconds
		}
		for _, a := range h.Tracks[0].Attempts {
			for _, span := range a.Spans {
				if !span.Start.Equal(cursor) || !span.End.After(cursor) {
					t.Fatalf("seed %d: %v follows %v", seed, span, cursor)
				}
				cursor = span.End
			}
		}
		if math.Abs(sum-100) > 1e-6 || math.Abs(h.Total-100) > 1e-6 {
			t.Fatalf("seed %d: the parts are %v", seed, h.Seconds)
		}
	}
}

func TestASmallerAttemptCountsByItsShareOfTheLargestSize(t *testing.T) {
	whole, smaller := attempt(0, "start 0 launch 0 stop 60 idle 60"), attempt(1, "start 60 launch 60 from 60")
	whole.Size, smaller.Size = 4, 3
	h := Of(record.Run{Job: record.Job{Together: true, Created: at(0), Size: 6, Largest: 4, Attempts: []record.Attempt{whole, smaller}}}, at(100))
	expect.Equal(t, []float64{h.Shrunk, h.Goodput, h.SpareSeconds}, []float64{10, 0.9, 200})
}

func TestAdviceOnAWaitFitsItsCause(t *testing.T) {
	for _, c := range []struct {
		kind      protocol.CauseKind
		hasSpares bool
		want      string
	}{
		{protocol.Lost, false, "as a spare"},
		{protocol.Lost, true, "lost less often"},
		{protocol.Suspended, true, "suspended"},
		{protocol.Exited, false, "correct the program"},
	} {
		advice := adviceOnWaitAfter(protocol.Attempt{Ended: at(1), Cause: &protocol.Cause{Kind: c.kind}}, c.hasSpares)
		expect.Equal(t, strings.Contains(advice, c.want), true)
	}
}

func TestTheCommittersLastReportOutranksWhatTheManagerLastSaid(t *testing.T) {
	j := record.Job{Together: true, Created: at(0), Saved: at(10), Deleted: true, Attempts: []record.Attempt{attempt(0, "start 0 launch 0 stop 100")}}
	earlier := record.Member{Checkpoint: "a", Report: protocol.CheckpointReport{Generation: 1, Saved: at(10)}}
	for url, want := range map[string]string{"a": "useful 70 redone 30", "its own": "useful 10 redone 90", "": "useful 10 redone 90"} {
		later := record.Member{Checkpoint: url, Report: protocol.CheckpointReport{Generation: 2, Saved: at(70)}}
		expect.Equal(t, secondsOf(Of(record.Run{Job: j, Members: []record.Member{later, earlier}}, at(100))), want)
	}
}
