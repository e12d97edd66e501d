package snapshot

import (
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/protocol/snapshotmsg"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// Wire returns the request as it travels.
func (r Request) Wire() snapshotmsg.Request {
	return snapshotmsg.Request{
		ID: r.ID, Step: string(r.Op), Short: r.NothingToWaitFor, Take: r.SnapshotID, Spare: r.PendingID, Last: r.Final,
		Generation: r.Generation, Lost: r.LostObjects, Attempt: snapshotmsg.AttemptID(r.Attempt), Unsaved: r.Unsaved, Journal: r.Journal,
	}
}

// RequestFrom is the reverse of Request.Wire.
func RequestFrom(w snapshotmsg.Request) Request {
	return Request{
		ID: w.ID, Op: Op(w.Step), NothingToWaitFor: w.Short, SnapshotID: w.Take, PendingID: w.Spare, Final: w.Last,
		Generation: w.Generation, LostObjects: w.Lost, Attempt: protocol.AttemptID(w.Attempt), Unsaved: w.Unsaved, Journal: w.Journal,
	}
}

// Wire returns the answer as it travels.
func (a Answer) Wire() snapshotmsg.Answer {
	return snapshotmsg.Answer{
		ID: a.ID, State: stateToWire(a.State),
		Changes: snapshotmsg.Changes{Rank: a.Changes.Rank, Written: convert(a.Changes.Written, entryToWire), Deleted: a.Changes.Deleted},
		Changed: a.WrittenAt, Cut: a.CutShort, Mended: convert(a.Reuploaded, pieceToWire),
		Refusal: a.Refusal, Damage: a.Damage, Failure: a.Failure, Journal: a.Journal,
	}
}

// AnswerFrom is the reverse of Answer.Wire.
func AnswerFrom(w snapshotmsg.Answer) Answer {
	return Answer{
		ID: w.ID, State: stateFromWire(w.State),
		Changes:   checkpoint.Changes{Rank: w.Changes.Rank, Written: convert(w.Changes.Written, entryFromWire), Deleted: w.Changes.Deleted},
		WrittenAt: w.Changed, CutShort: w.Cut, Reuploaded: convert(w.Mended, pieceFromWire),
		Refusal: w.Refusal, Damage: w.Damage, Failure: w.Failure, Journal: w.Journal,
	}
}

func convert[From, To any](values []From, each func(From) To) []To {
	if len(values) == 0 {
		return nil
	}
	converted := make([]To, len(values))
	for i, value := range values {
		converted[i] = each(value)
	}
	return converted
}

func stateToWire(s State) snapshotmsg.State {
	return snapshotmsg.State{
		Rank: s.Rank, Now: s.Now, Base: s.Base, BaseTake: s.BaseSnapshotID,
		Takes: convert(s.Snapshots, func(i Info) snapshotmsg.Take {
			return snapshotmsg.Take{Name: i.ID, At: i.At, Accepted: i.Accepted, Last: i.Final, Save: i.Save}
		}),
		Released: snapshotmsg.AttemptID(s.Released), Wanted: snapshotmsg.AttemptID(s.Wanted),
		Programs: convert(s.Programs, func(p protocol.Program) snapshotmsg.Program {
			return snapshotmsg.Program{Container: p.Container, Attempt: snapshotmsg.AttemptID(p.Attempt), State: string(p.State), Interrupted: p.Interrupted, Killed: p.Killed}
		}),
		Until: s.Until, Settled: s.Finished, Version: s.Changes, Busy: s.LastChanged, Still: s.QuietFor, Unsaved: s.UnsavedFor,
		Unreadable: s.Unreadable, Journal: s.Journal,
	}
}

func stateFromWire(w snapshotmsg.State) State {
	return State{
		Rank: w.Rank, Now: w.Now, Base: w.Base, BaseSnapshotID: w.BaseTake,
		Snapshots: convert(w.Takes, func(t snapshotmsg.Take) Info {
			return Info{ID: t.Name, At: t.At, Accepted: t.Accepted, Final: t.Last, Save: t.Save}
		}),
		Released: protocol.AttemptID(w.Released), Wanted: protocol.AttemptID(w.Wanted),
		Programs: convert(w.Programs, func(p snapshotmsg.Program) protocol.Program {
			return protocol.Program{Container: p.Container, Attempt: protocol.AttemptID(p.Attempt), State: protocol.ProgramState(p.State), Interrupted: p.Interrupted, Killed: p.Killed}
		}),
		Until: w.Until, Finished: w.Settled, Changes: w.Version, LastChanged: w.Busy, QuietFor: w.Still, UnsavedFor: w.Unsaved,
		Unreadable: w.Unreadable, Journal: w.Journal,
	}
}

func entryToWire(e checkpoint.Entry) snapshotmsg.Entry {
	return snapshotmsg.Entry{Path: e.Path, Rank: e.Rank, Kind: string(e.Kind), Mode: e.Mode, Time: e.Time, Size: e.Size, Target: e.Target, Pieces: convert(e.Pieces, pieceToWire)}
}

func entryFromWire(w snapshotmsg.Entry) checkpoint.Entry {
	return checkpoint.Entry{Path: w.Path, Rank: w.Rank, Kind: checkpoint.Kind(w.Kind), Mode: w.Mode, Time: w.Time, Size: w.Size, Target: w.Target, Pieces: convert(w.Pieces, pieceFromWire)}
}

func pieceToWire(p checkpoint.Piece) snapshotmsg.Piece {
	return snapshotmsg.Piece{Object: p.Object, Offset: p.Offset, Size: p.Size, SHA256: p.SHA256}
}

func pieceFromWire(w snapshotmsg.Piece) checkpoint.Piece {
	return checkpoint.Piece{Object: w.Object, Offset: w.Offset, Size: w.Size, SHA256: w.SHA256}
}
