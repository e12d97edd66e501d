package sidecar

import (
	"bytes"
	"encoding/gob"
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/agent/journal"
	"jobwire.io/jobwire/internal/agent/peer"
	"jobwire.io/jobwire/internal/agent/snapshot"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/protocol/snapshotmsg"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/test/expect"
)

const fixtures = "../../protocol/testdata/4af02a2/"

func at(second int) time.Time { return time.Date(2026, 1, 1, 0, 0, second, 0, time.UTC) }

func attempt(number int) protocol.AttemptID { return protocol.AttemptID{Epoch: "e", Number: number} }

var (
	piece = checkpoint.Piece{Object: "00000007-a", Offset: 4, Size: 5, SHA256: "sum"}
	entry = checkpoint.Entry{Path: "step/\xff", Rank: 3, Kind: checkpoint.File, Mode: 0o640, Time: at(1), Size: 5, Target: "target", Pieces: []checkpoint.Piece{piece}}
)

func fixture(name string) *bytes.Buffer { return bytes.NewBuffer(expect.Must(os.ReadFile(name))) }

func next[In, Out any](codec peer.Codec[In, Out]) In { return expect.Must(expect.Must(codec.Read())()) }

// Gob matches fields by name in both directions, so what reads every field of a release also writes every field for it.
func TestTheRequestsOfRelease4af02a2AreReadWhole(t *testing.T) {
	codec := newMemberCodec(fixture(fixtures + "port2024-committer.gob"))
	wire := next(codec)
	want := snapshot.Request{
		Op: snapshot.OpSnapshot, NothingToWaitFor: true, SnapshotID: "new", PendingID: "pending", Final: true, Generation: 7,
		LostObjects: map[string]bool{"00000006-b": true}, Attempt: attempt(2), Unsaved: "unsaved",
	}
	expect.Equal(t, snapshot.RequestFrom(wire), want)
	expect.Equal(t, want.Wire(), wire)
	for _, op := range []snapshot.Op{
		snapshot.OpStatus, snapshot.OpSnapshot, snapshot.OpAccept, snapshot.OpUpload, snapshot.OpCommitted,
		snapshot.OpAbort, snapshot.OpFinish, snapshot.OpDownload, snapshot.OpApply, snapshot.OpRelease,
	} {
		expect.Equal(t, snapshot.RequestFrom(next(codec)).Op, op)
	}
}

func TestTheAnswersOfRelease4af02a2AreReadWhole(t *testing.T) {
	codec := newCommitterCodec(fixture(fixtures + "port2024-member.gob"))
	expect.Equal(t, *next(codec).hello, snapshot.Hello{Rank: 3, Released: at(3)})
	wire := *next(codec).answer
	want := snapshot.Answer{
		State: snapshot.State{
			Rank: 3, Now: at(4), Base: 6, BaseSnapshotID: "base", Snapshots: []snapshot.Info{{ID: "new", At: at(2), Accepted: true, Final: true}},
			Released: attempt(1), Wanted: attempt(2), Programs: []protocol.Program{{Container: "main", Attempt: attempt(1), State: protocol.ProgramQuit, Interrupted: true}},
			Until: true, Finished: true, Changes: 9, LastChanged: "busy", QuietFor: time.Second, UnsavedFor: time.Minute, Unreadable: "unreadable",
		},
		Changes:   checkpoint.Changes{Rank: 3, Written: []checkpoint.Entry{entry}, Deleted: []string{"old"}},
		WrittenAt: map[string]time.Time{"model": at(5)}, CutShort: []string{"cut.pt"}, Reuploaded: []checkpoint.Piece{piece},
		Refusal: "refusal", Damage: "damage", Failure: "failure",
	}
	expect.Equal(t, snapshot.AnswerFrom(wire), want)
	expect.Equal(t, want.Wire(), wire)
}

func TestTheMemoryOfRelease4af02a2IsRead(t *testing.T) {
	s := &sidecar{Options: Options{State: t.TempDir()}}
	expect.Error(t, os.WriteFile(filepath.Join(s.State, "keeper"), fixture(fixtures+"sidecar-memory.gob").Bytes(), 0o644), "")
	expect.Equal(t, expect.Must(s.loadMemory()), &snapshot.Memory{
		Base: 6, BaseTake: "base", Released: attempt(1), Settled: true, Resumed: true, Unsaved: "unsaved",
		Held: map[string]snapshot.HeldFile{"model": {Stamp: journal.Stamp{Mode: 0o100640, Inode: 11, Size: 5, Modified: 12, Changed: 13}, Entry: entry}},
	})
}

var writeFixtures = flag.Bool("write-fixtures", false, "write the fixture of the feature that has not been released")

// A field that is renamed finds nothing in the fixture, and so stays empty.
func TestTheMessagesOfTheJournalAreReadWhole(t *testing.T) {
	const file = "../../protocol/testdata/journal/port2024.gob"
	type messages struct {
		Hello   snapshotmsg.Hello
		Request snapshotmsg.Request
		Answer  snapshotmsg.Answer
	}
	want := expect.Filled[messages]()
	if *writeFixtures {
		var data bytes.Buffer
		expect.Error(t, gob.NewEncoder(&data).Encode(want), "")
		expect.Error(t, os.WriteFile(file, data.Bytes(), 0o644), "")
	}
	var got messages
	expect.Error(t, gob.NewDecoder(fixture(file)).Decode(&got), "")
	expect.Equal(t, got, want)
}
