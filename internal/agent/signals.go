package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path"

	"jobwire.io/jobwire/internal/wire"
)

// downward reads a file of the downward API. One that is being replaced reads as empty, until the next look.
func downward(name string) string {
	data, _ := os.ReadFile(path.Join(wire.SignalDir, name))
	return string(data)
}

func readSignal() wire.Signal {
	var s wire.Signal
	if json.Unmarshal([]byte(downward(wire.SignalFile)), &s) != nil {
		return wire.Signal{}
	}
	return s
}

func readWriter() wire.Writer { return *cmp.Or(readSignal().Writer, &wire.Writer{}) }

// awaitIdentity returns who the pod is, once it has a rank.
func awaitIdentity(ctx context.Context) (id wire.Identity, err error) {
	if !until(ctx, wire.SignalDir, eager, func() bool {
		id = wire.Identity{
			Job: downward(wire.JobFile), Role: downward(wire.RoleFile), Pod: downward(wire.PodFile),
			Index: downward(wire.IndexFile), Rank: downward(wire.RankFile),
		}
		return id.Job != "" && id.Role != "" && id.Pod != "" && id.Index != "" && id.Rank != ""
	}) {
		return id, errors.New("interrupted before the pod had a rank")
	}
	return id, nil
}
