package runstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/store"
)

const holderFormat = 1

// Holder is the last call of "jobwire run" under a name. It says whose the name is, and keeps the folder of a Job that has no record yet.
type Holder struct {
	Version int             `json:"v"`
	At      time.Time       `json:"at"`
	Origin  protocol.Origin `json:"origin"`
}

func (s Store) holderKey(job Scope) string { return s.key(names, job.Namespace, job.Name+".json") }

// Hold gives a name to a call.
func (s Store) Hold(ctx context.Context, job Scope, origin protocol.Origin, now time.Time) error {
	return s.PutBytes(ctx, s.holderKey(job), []byte(protocol.Encode(Holder{holderFormat, now.UTC(), origin})), store.Unconditional)
}

// HolderOf returns nil for a name that is free.
func (s Store) HolderOf(ctx context.Context, job Scope) (*Holder, error) {
	text, _, err := s.GetBytes(ctx, s.holderKey(job))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	holder := &Holder{}
	if json.Unmarshal(text, holder) != nil || holder.Version != holderFormat {
		return nil, fmt.Errorf("%s is damaged, or of a later release; give --name %s to jobwire run, which replaces it", s.holderKey(job), job.Name)
	}
	return holder, nil
}

// holders returns those of all names.
func (s Store) holders(ctx context.Context) (map[Scope]*Holder, error) {
	objects, err := s.list(ctx, names)
	if err != nil {
		return nil, err
	}
	var jobs []Scope
	for _, o := range objects {
		namespace, file, _ := strings.Cut(s.below(names, o.Key), "/")
		if name, isOurs := strings.CutSuffix(file, ".json"); isOurs && !strings.Contains(name, "/") {
			jobs = append(jobs, Scope{namespace, name})
		}
	}
	found := make([]*Holder, len(jobs))
	err = store.InParallel(ctx, atOnce, len(jobs), func(ctx context.Context, i int) (err error) {
		found[i], err = s.HolderOf(ctx, jobs[i])
		return err
	})
	all := map[Scope]*Holder{}
	for i, holder := range found {
		if holder != nil {
			all[jobs[i]] = holder
		}
	}
	return all, err
}
