package container

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path"

	"jobwire.io/jobwire/internal/protocol"
)

// downward reads a file of the downward API. One that is being replaced reads as empty, until the next look.
func downward(name string) string {
	data, _ := os.ReadFile(path.Join(protocol.SignalDir, name))
	return string(data)
}

// Signal returns what the controller has told the pod.
func Signal() protocol.Signal { return *protocol.ParseSignal(downward(protocol.SignalFile)) }

// Writer returns who the pod is as a writer of results, as far as it has been told.
func Writer() protocol.Writer { return *cmp.Or(Signal().Writer, &protocol.Writer{}) }

// AwaitIdentity returns who the pod is, once it has a rank.
func AwaitIdentity(ctx context.Context) (id protocol.Identity, err error) {
	if !Await(ctx, protocol.SignalDir, Eager, func() bool {
		id = protocol.Identity{
			Job: downward(protocol.JobFile), Role: downward(protocol.RoleFile), Pod: downward(protocol.PodFile),
			Index: downward(protocol.IndexFile), Rank: downward(protocol.RankFile),
		}
		return id.Job != "" && id.Role != "" && id.Pod != "" && id.Index != "" && id.Rank != ""
	}) {
		return id, errors.New("interrupted before the pod had a rank")
	}
	return id, nil
}
