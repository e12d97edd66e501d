package checkpoint

import (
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
	// claimLasts allows for a missed renewal, and for clocks that disagree.
	claimLasts = 3 * RenewEvery
	claimName  = "claim.json"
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
	// Renewed is zero once the holder has left.
	Renewed time.Time `json:"renewed,omitzero"`
}

// Claim takes a place for an attempt, unless a live job has it.
func (p Place) Claim(ctx context.Context, mine Claim) error {
	return p.writeClaim(ctx, mine, func(present Claim) error {
		if successor := present.Run == mine.Run && present.Turn <= mine.Turn; successor || mine.Renewed.Sub(present.Renewed) > claimLasts {
			return nil
		}
		return fmt.Errorf("the live job %s/%s has this URL; give each job its own, or end that one, which frees it within %s", present.Namespace, present.Job, claimLasts)
	})
}

// Renew fails if anybody else has claimed the place since.
func (p Place) Renew(ctx context.Context, mine Claim) error {
	return p.writeClaim(ctx, mine, func(present Claim) error {
		return fmt.Errorf("another pod, of the job %s/%s, has taken this URL over", present.Namespace, present.Job)
	})
}

func (p Place) writeClaim(ctx context.Context, mine Claim, whenAnothers func(Claim) error) error {
	for mine.Version = version; ; {
		var present Claim
		text, read, err := p.GetBytes(ctx, p.key(claimName))
		// A damaged claim is nobody's.
		if errors.Is(err, fs.ErrNotExist) {
			read, err = store.IfNotExists, nil
		} else if err == nil && json.Unmarshal(text, &present) == nil && present.Holder != mine.Holder {
			err = whenAnothers(present)
		}
		if err == nil {
			err = p.PutBytes(ctx, p.key(claimName), []byte(protocol.Encode(mine)+"\n"), read)
		}
		if !errors.Is(err, store.ErrChanged) {
			return err
		}
	}
}
