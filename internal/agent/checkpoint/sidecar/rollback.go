package sidecar

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/peer"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/meter"
)

const (
	// rollbackSocket is in the folder of the sidecar's state, which no program can reach.
	rollbackSocket = "rollback"
	// newsInterval is how often the progress of a rollback is told. newsTimeout is for each message.
	newsInterval, newsTimeout = 500 * time.Millisecond, 5 * time.Second
)

// serveRollbacks takes one request after another from those who may run commands in the sidecar.
func (f *folders) serveRollbacks(ctx context.Context, state string) error {
	listener, err := peer.ListenInPod(filepath.Join(state, rollbackSocket))
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { listener.Close() })
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			if committer := f.withSaves().leader(); committer != nil {
				committer.rollBack(connection)
			}
			connection.Close()
		}
	}()
	return nil
}

// rollBack goes on to the end, whether or not the user still listens.
func (d *committerDriver) rollBack(connection net.Conn) {
	var target protocol.RollbackTarget
	_ = connection.SetDeadline(time.Now().Add(newsTimeout)) // it has just been opened
	if json.NewDecoder(connection).Decode(&target) != nil {
		return
	}
	tell := func(news protocol.RollbackNews) {
		_ = connection.SetDeadline(time.Now().Add(newsTimeout))
		fmt.Fprintln(connection, protocol.Encode(news))
	}
	d.post(commit.RollbackRequested{Target: target})
	for {
		select {
		case news := <-d.rolledBack:
			tell(news)
			return
		case <-time.After(newsInterval):
			tell(protocol.RollbackNews{Progress: meter.Read(d.ctx)})
		case <-d.ctx.Done():
			return
		}
	}
}

// RequestRollback is the command that "jobwire checkpoint rollback" runs in the committer's container. target is JSON, and so is each line of news.
func RequestRollback(state, target string, news io.Writer) {
	connection, err := net.Dial("unix", filepath.Join(state, rollbackSocket))
	if err != nil {
		fmt.Fprintln(news, protocol.Encode(protocol.RollbackNews{Failure: "the job's checkpoint sidecar is not ready; try again, or see jobwire status"}))
		return
	}
	defer connection.Close()
	fmt.Fprintln(connection, target)
	_, _ = io.Copy(news, connection) // the user's command notices that the last line is missing
}
