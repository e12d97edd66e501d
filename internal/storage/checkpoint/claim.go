package checkpoint

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/store"
)

const (
	// RenewEvery is how often a claim must be written again.
	RenewEvery = 30 * time.Second
	// claimLifetime allows for a missed renewal, and for clocks that disagree.
	claimLifetime = 3 * RenewEvery
	claimName     = "claim.json"
	claimFormat   = 1
)

// Claim says who writes generations to a place.
type Claim struct {
	Version   int    `json:"v"`
	Namespace string `json:"namespace"`
	Job       string `json:"job"`
	// Holder is one pod. The pods of one Run take over from each other at once, in order of their Turn.
	Holder string `json:"holder"`
	Run    string `json:"run"`
	Turn   int64  `json:"turn"`
	// Workloads are the UIDs of the job's. While one of them is unfinished, the place stays the job's, even with no pod to renew it.
	Workloads []string `json:"workloads,omitempty"`
	// Succeeded is the last run that has succeeded here. Each claim takes it over from the one before.
	Succeeded string `json:"succeeded,omitempty"`
	// Renewed is zero once the holder has left.
	Renewed time.Time `json:"renewed,omitzero"`
}

// TakenError says that a place is another's.
type TakenError string

func (e TakenError) Error() string { return string(e) }

// IsTaken reports whether an error says so.
func IsTaken(err error) bool {
	_, isTaken := errors.AsType[TakenError](err)
	return isTaken
}

func (p Place) kind() string {
	if p.InFolder {
		return "folder"
	}
	return "URL"
}

// Unfinished reports whether the job of a claim exists in this cluster and has not finished.
type Unfinished func(context.Context, Claim) (bool, error)

// Claim takes a place for an attempt, unless another job has it.
func (p Place) Claim(ctx context.Context, mine Claim, unfinished Unfinished) (Claim, error) {
	return p.writeClaim(ctx, mine, func(present Claim) error { return p.obstacle(ctx, mine, present, unfinished) })
}

// ClaimUnlessReplaced is Claim for an attempt that has already run. A later pod of the same run keeps the place, even if its claim has lapsed.
func (p Place) ClaimUnlessReplaced(ctx context.Context, mine Claim, unfinished Unfinished) (Claim, error) {
	return p.writeClaim(ctx, mine, func(present Claim) error {
		if present.Run == mine.Run && present.Turn > mine.Turn {
			return p.takenOverBy(present)
		}
		return p.obstacle(ctx, mine, present, unfinished)
	})
}

// obstacle returns why another's claim cannot be taken over, or nil.
func (p Place) obstacle(ctx context.Context, mine, present Claim, unfinished Unfinished) error {
	if isSuccessor := present.Run == mine.Run && present.Turn <= mine.Turn; isSuccessor {
		return nil
	}
	if present.Run == borrower && mine.Renewed.Sub(present.Renewed) <= claimLifetime {
		return TakenError("the checkpoint is being rolled back")
	}
	taken := TakenError(fmt.Sprintf("the live job %s/%s has this %s; give each job its own, or end that one, which frees it within %s", present.Namespace, present.Job, p.kind(), claimLifetime))
	if mine.Renewed.Sub(present.Renewed) <= claimLifetime {
		return taken
	}
	if isOwn := present.Namespace == mine.Namespace && present.Job == mine.Job; isOwn || len(present.Workloads) == 0 {
		return nil
	}
	live, err := unfinished(ctx, present)
	if err != nil {
		return fmt.Errorf("asking jobwire's manager whether the job %s/%s still has this %s: %w", present.Namespace, present.Job, p.kind(), err)
	}
	if live {
		return taken
	}
	return nil
}

// Renew fails if anybody else has claimed the place since.
func (p Place) Renew(ctx context.Context, mine Claim) (Claim, error) {
	return p.writeClaim(ctx, mine, p.takenOverBy)
}

// IsClaimed reports whether some pod has renewed its claim lately.
func (p Place) IsClaimed(ctx context.Context, now time.Time) (bool, error) {
	text, _, err := p.GetBytes(ctx, p.key(claimName))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	var present Claim
	return json.Unmarshal(text, &present) == nil && now.Sub(present.Renewed) <= claimLifetime, err
}

// CheckHolder fails if the place is another's. It writes nothing.
func (p Place) CheckHolder(ctx context.Context, mine Claim) error {
	var present Claim
	if text, _, err := p.GetBytes(ctx, p.key(claimName)); err == nil && json.Unmarshal(text, &present) == nil && present.Holder != mine.Holder {
		return p.takenOverBy(present)
	}
	return nil
}

func (p Place) takenOverBy(present Claim) error {
	return TakenError(fmt.Sprintf("another pod, of the job %s/%s, has taken this %s over", present.Namespace, present.Job, p.kind()))
}

func (p Place) writeClaim(ctx context.Context, mine Claim, whenAnothers func(Claim) error) (Claim, error) {
	mine.Version = claimFormat
	err := store.Contend(ctx, func() error {
		var present Claim
		text, read, err := p.GetBytes(ctx, p.key(claimName))
		// A damaged claim is nobody's.
		if errors.Is(err, fs.ErrNotExist) {
			read = store.IfNotExists
			err = nil
		} else if err == nil && json.Unmarshal(text, &present) == nil && present.Holder != mine.Holder {
			err = whenAnothers(present)
		}
		mine.Succeeded = cmp.Or(mine.Succeeded, present.Succeeded)
		if err != nil {
			return err
		}
		return p.PutBytes(ctx, p.key(claimName), []byte(protocol.Encode(mine)+"\n"), read)
	})
	return mine, err
}

// Probe notes in guard what the store lacks. holder tells its file from those of other pods.
func (p Place) Probe(ctx context.Context, holder string, guard *store.Guard) error {
	written, err := guard.Probe(ctx, p.Retrying, p.key("probe-"+checksum([]byte(holder))[:16]))
	if err != nil {
		return err
	}
	// A checkpoint can be saved without the right to delete. Pruning tells users of that.
	_ = p.Delete(ctx, written.Key, store.Unconditional)
	return nil
}

// borrower holds a place for a user's command, and starts its Holder.
const borrower = "jobwire checkpoint rollback"

// Borrow takes a place at which no job is live, and leaves it that job's. Renew keeps it, and with a zero Renewed gives it back.
// holder must be random.
func (p Place) Borrow(ctx context.Context, holder string, now time.Time) (mine Claim, err error) {
	err = store.Contend(ctx, func() error {
		text, read, err := p.GetBytes(ctx, p.key(claimName))
		if errors.Is(err, fs.ErrNotExist) {
			read = store.IfNotExists
		} else if err != nil {
			return err
		}
		mine = Claim{}
		_ = json.Unmarshal(text, &mine) // a damaged claim is nobody's
		// A command that was interrupted may be repeated at once.
		if now.Sub(mine.Renewed) <= claimLifetime && mine.Run != borrower {
			return fmt.Errorf("the job %s/%s is live there; name that job in place of the URL, or if its pods have just gone, wait %s", mine.Namespace, mine.Job, claimLifetime)
		}
		mine.Version = claimFormat
		mine.Holder = borrower + " " + holder
		mine.Run = borrower
		mine.Renewed = now
		return p.PutBytes(ctx, p.key(claimName), []byte(protocol.Encode(mine)+"\n"), read)
	})
	return mine, err
}
