package keeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

const (
	// worryAfter is how long files may be in no generation before users hear why. A large save may take as long.
	worryAfter = time.Minute
	// giveUpAfter is how long programs that have ended wait for a store that is away.
	giveUpAfter = 10 * time.Minute
)

// Leader decides when generations are taken, and which one is restored.
type Leader struct {
	Surroundings
	// Claim has all but the Run and Turn of a group, which come with each attempt.
	Claim checkpoint.Claim

	// claiming is for Renew, which runs beside Step.
	claiming sync.Mutex
	claimed  protocol.AttemptID

	base   *checkpoint.Generation
	report protocol.CheckpointReport
	// hindrance is why the last take came to nothing, and voids counts those in a row that changed before they were sent.
	hindrance string
	voids     int
	// refused has the folders' versions at a take that would be refused again. notBefore paces the others.
	refused   []int
	notBefore time.Time
	// notice is a warning that stands for the rest of the attempt.
	notice       string
	failingSince time.Time
}

// round is one step of the leader's, with all members there.
type round struct {
	*Leader
	peers  []Peer
	states []State
	// offsets turn each member's clock into the leader's, to within slack.
	offsets []time.Duration
	slack   time.Duration
}

// Step does what is due. missing says who is not among the peers, if anybody. It returns what users should know.
func (l *Leader) Step(ctx context.Context, peers []Peer, missing string) (_ protocol.CheckpointReport, trouble string) {
	r := &round{Leader: l, peers: peers}
	err := r.look(ctx, missing != "")
	if err == nil && missing == "" {
		err = r.run(ctx)
	}
	if err == nil && missing == "" {
		l.failingSince = time.Time{}
	} else {
		l.failingSince = cmp.Or(l.failingSince, l.Now())
	}
	report, waiting := l.report, wanted(r.states).Epoch != ""
	_, cut := errors.AsType[unreachable](err)
	switch lasting := l.Now().Sub(l.failingSince) > worryAfter/4; {
	case missing != "" && waiting && lasting:
		report.Waiting, trouble = true, fmt.Sprintf("the attempt waits for the checkpoint sidecar of %s, which needs to reach port %d of the lowest rank", missing, protocol.CheckpointPort)
	case err == nil || (cut && !lasting):
		trouble = cmp.Or(r.worry(), l.notice)
	case waiting:
		report.Waiting, trouble = true, "the attempt waits, since the checkpoint cannot be restored: "+err.Error()
	default:
		trouble = "the checkpoint cannot be saved: " + err.Error()
	}
	return report, trouble
}

func (r *round) run(ctx context.Context) error {
	err := r.catchUp(ctx)
	now := momentOf(r.states)
	// No member can catch up with a damaged generation, but a restore passes over it.
	if next := wanted(r.states); errors.Is(err, checkpoint.ErrDamaged) && now == over && next.Epoch != "" {
		return r.restore(ctx, next)
	} else if err != nil {
		return err
	}
	err = r.takeIfDue(ctx, now)
	if t := pending(r.states); t.Name != "" {
		err = errors.Join(err, r.commit(ctx, t))
	}
	switch next := wanted(r.states); {
	case err != nil && now.isLast() && next.Epoch == "" && !r.failingSince.IsZero() && r.Now().Sub(r.failingSince) >= giveUpAfter:
		return errors.Join(err, r.settle(ctx, err.Error()))
	case err != nil:
		return err
	case next.Epoch != "" && (now.isLast() || !slices.ContainsFunc(r.states, func(s State) bool { return slices.ContainsFunc(s.Programs, isAlive) })):
		return r.restore(ctx, next)
	case now.isLast():
		return r.settle(ctx, "")
	}
	return nil
}

// settle is for members that have had the same attempt. One that has gone ahead of a newcomer is still at work.
func (r *round) settle(ctx context.Context, unsaved string) error {
	_, err := r.call(ctx, Request{Step: settle, Unsaved: unsaved}, func(s State) bool {
		return !s.Settled && s.Released.Epoch != "" && (s.Until || !slices.ContainsFunc(s.Programs, isAlive))
	})
	return err
}

// worry says why files have long been in no generation.
func (r *round) worry() string {
	if len(r.states) == 0 || momentOf(r.states) != working {
		return ""
	}
	busiest := slices.MinFunc(r.states, func(a, b State) int { return cmp.Compare(a.Still, b.Still) })
	switch unsaved := slices.MaxFunc(r.states, func(a, b State) int { return cmp.Compare(a.Unsaved, b.Unsaved) }).Unsaved; {
	case r.voids > 1 || (r.hindrance != "" && unsaved > max(worryAfter, 3*r.Quiet)):
		return "no generation is saved: " + r.hindrance
	case unsaved > max(worryAfter, 3*r.Quiet):
		return fmt.Sprintf("no generation is saved: rank %d: %s is never quiet for %s; name it in jobwire.io/checkpoint-ignore, or change jobwire.io/checkpoint-when",
			busiest.Rank, shown(busiest.Busy), r.Quiet)
	}
	return ""
}

// unreachable is a member that has not answered, which is usual while pods are replaced.
type unreachable struct{ error }

// damage is a member's word for checkpoint.ErrDamaged.
type damage string

func (d damage) Error() string { return string(d) }
func (damage) Unwrap() error   { return checkpoint.ErrDamaged }

func everyone(State) bool { return true }

// call asks the chosen members at once, and waits for them all. The others' answers are empty.
func (r *round) call(ctx context.Context, request Request, chosen func(State) bool) ([]Answer, error) {
	answers, failures := make([]Answer, len(r.peers)), make([]error, len(r.peers))
	var calls sync.WaitGroup
	for i, peer := range r.peers {
		if !chosen(r.states[i]) {
			continue
		}
		calls.Go(func() {
			began := time.Now()
			answer, err := peer.Call(ctx, request)
			if err != nil {
				failures[i] = unreachable{fmt.Errorf("a member's sidecar is out of touch: %w", err)}
				return
			}
			if answers[i], r.states[i] = answer, answer.State; request.Step == look {
				r.offsets[i] = began.Round(0).Sub(answer.Now)
			}
			if answer.Failure != "" {
				failures[i] = fmt.Errorf("rank %d: %s", answer.Rank, answer.Failure)
			}
		})
	}
	calls.Wait()
	if i := slices.IndexFunc(answers, func(a Answer) bool { return a.Damage != "" }); i >= 0 {
		failures = append(failures, damage(answers[i].Damage))
	}
	return answers, cmp.Or(failures...)
}

func (r *round) look(ctx context.Context, short bool) error {
	r.states, r.offsets = make([]State, len(r.peers)), make([]time.Duration, len(r.peers))
	began := time.Now()
	_, err := r.call(ctx, Request{Step: look, Short: short}, everyone)
	r.slack = time.Since(began) + clockTick
	return err
}

// refusalIn returns the first, or "".
func refusalIn(answers []Answer) string {
	if i := slices.IndexFunc(answers, func(a Answer) bool { return a.Refusal != "" }); i >= 0 {
		return fmt.Sprintf("rank %d: %s", answers[i].Rank, answers[i].Refusal)
	}
	return ""
}

// claim takes the place for an attempt, or with takeOver unset, makes sure that it is still the leader's.
func (l *Leader) claim(ctx context.Context, attempt protocol.AttemptID, takeOver bool) (checkpoint.Place, error) {
	l.claiming.Lock()
	defer l.claiming.Unlock()
	place, err := l.Open(ctx)
	if err != nil {
		return place, err
	}
	write := place.Renew
	if takeOver {
		write = place.Claim
	}
	if err = write(ctx, l.claimFor(attempt, l.Now().UTC())); err == nil {
		l.claimed = attempt
	}
	return place, err
}

func (l *Leader) claimFor(attempt protocol.AttemptID, renewed time.Time) checkpoint.Claim {
	claim := l.Claim
	if claim.Renewed = renewed; claim.Run == "" {
		claim.Run, claim.Turn = attempt.Epoch, int64(attempt.Number)
	}
	return claim
}

// Renew keeps other jobs from the place, or with leaving, frees it. The next generation tells users of any failure.
func (l *Leader) Renew(ctx context.Context, leaving bool) {
	l.claiming.Lock()
	defer l.claiming.Unlock()
	if l.claimed.Epoch == "" {
		return
	}
	claim := l.claimFor(l.claimed, l.Now().UTC())
	if leaving {
		claim.Renewed, l.claimed = time.Time{}, protocol.AttemptID{}
	}
	if place, err := l.Open(ctx); err == nil {
		_ = place.Renew(ctx, claim)
	}
}
