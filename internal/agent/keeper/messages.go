// Package keeper makes the members' /checkpoints act as one volume, of which snapshots are taken at safe moments.
//
// Each pod's sidecar is a Member. One of them also runs the Leader, which calls all members, one step after another.
// The leader keeps nothing that it cannot learn again from their answers and the store, so any step may fail and be
// repeated. It relies on the wrappers for one thing: no program asks for an attempt while one of an earlier attempt runs.
package keeper

import (
	"context"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// Peer is a member as the leader reaches it.
type Peer interface {
	Call(context.Context, Request) (Answer, error)
}

// Step is what a request asks for. Members of different releases meet during an upgrade, so steps and fields are only ever added.
type Step string

const (
	// look asks for nothing but the State that every answer has.
	look Step = "look"
	// take lists the changes, and accept makes them the ones to send.
	take   Step = "take"
	accept Step = "accept"
	// send stores their content, and adopt goes on from the generation that they have become.
	send  Step = "send"
	adopt Step = "adopt"
	// void forgets what was taken.
	void Step = "void"
	// settle says that no more is taken in this attempt.
	settle Step = "settle"
	// stage downloads a generation, apply makes the folder equal to it, and release lets the programs start.
	stage   Step = "stage"
	apply   Step = "apply"
	release Step = "release"
)

// Request is each message from the leader.
type Request struct {
	Step Step
	// Short says that members are missing, so that one who is leaving has nothing to wait for.
	Short bool
	// Take names the moment. Spare is an earlier one that has yet to be sent, and Last says that the programs have ended.
	Take, Spare string
	Last        bool
	Generation  int
	Lost        map[string]bool
	Attempt     protocol.AttemptID
	Unsaved     string
}

// Answer is each message from a member.
type Answer struct {
	State
	Changes checkpoint.Changes
	// Changed has when each path was written, by the member's clock. Cut is for format.Files.
	Changed map[string]time.Time
	Cut     []string
	// Mended are pieces of earlier generations that have been sent again.
	Mended []checkpoint.Piece
	// Refusal is why a take is too early, or is void. Damage is what is wrong with a generation.
	Refusal, Damage string
	Failure         string
}

// State is where a member stands.
type State struct {
	Rank int
	Now  time.Time
	// Base is the generation that its folder goes on from, which came of the take BaseTake.
	Base     int
	BaseTake string
	Takes    []Take
	// Released is the attempt that its Programs are in, and Wanted the next one, once a program waits for it.
	Released, Wanted protocol.AttemptID
	Programs         []protocol.Program
	Until, Settled   bool
	// Version counts the folder's changes, of which the last was to the file Busy, and was seen Still ago.
	Version int
	Busy    string
	Still   time.Duration
	// Unsaved is how long it has had files that are in no generation, or zero.
	Unsaved time.Duration
	// Unreadable is why its folder cannot be read.
	Unreadable string
}

// Take is a moment whose changes a member remembers. One that the leader has Accepted will be sent.
type Take struct {
	Name           string
	At             time.Time
	Accepted, Last bool
}
