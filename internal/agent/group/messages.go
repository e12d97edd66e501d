// Package group restarts a job's programs together. Each wrapped container is a Member, and keeps one
// connection to the Coordinator, which runs beside the member with the lowest rank.
//
// Both are state machines with no I/O and no clock, so that a simulation can run them. Connections, like
// the pods at their ends, may be lost at any moment. What keeps two attempts apart is that a program runs
// only under a lease, and that nothing starts until each earlier program is known to have stopped, or must have.
package group

import (
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

const (
	// Touch is how long either side goes on without proof that the other hears it.
	Touch = 30 * time.Second
	// KillAfter is the time from SIGTERM to SIGKILL, unless a pod's grace period applies.
	KillAfter = 10 * time.Second
	// Tick is how often each machine must be told the time.
	Tick = 500 * time.Millisecond

	pingEvery = 2 * time.Second
	// greetingTime is how long a member waits for a coordinator's first message, before it dials again.
	greetingTime = 10 * time.Second
	// MustHaveStopped is how long after its last message a member may still run a program, with slack for ticks.
	MustHaveStopped = Touch + KillAfter + 4*Tick
	// orphanedFor is the same for all members of a coordinator that has fallen silent, and may itself go on for Touch.
	orphanedFor = Touch + MustHaveStopped
)

// version is that of these messages. Members of different releases meet during an upgrade, so fields are only ever added.
const version = 1

// Identity is who a member is, for as long as its container lives.
type Identity struct {
	protocol.Joining
	Rank int `json:"rank"`
	// Name is the member's, as users know it. Its pod has this Container, and Containers in all.
	Name       string `json:"name"`
	Pod        string `json:"pod"`
	Node       string `json:"node,omitempty"`
	IP         string `json:"ip,omitempty"`
	Container  string `json:"container"`
	Containers int    `json:"containers"`
	Stage      int    `json:"stage,omitempty"`
	// Until and Always are the two kinds of member that others do not wait for.
	Until  bool          `json:"until,omitempty"`
	Always bool          `json:"always,omitempty"`
	Stall  time.Duration `json:"stall,omitempty"`
	// Saves says that its pod has outputs.
	Saves bool `json:"saves,omitempty"`
}

func (i *Identity) cause(kind protocol.CauseKind) *protocol.Cause {
	return &protocol.Cause{Kind: kind, Member: i.Name, Pod: i.Pod, Container: i.Container, Node: i.Node}
}

// Phase is where a member's program is.
type Phase int

// A program is Up once it serves. Done and Idle have no process: Done has succeeded in an attempt that goes on.
const (
	Idle Phase = iota
	Running
	Up
	Done
	Stopping
)

// Status is each message from a member.
type Status struct {
	// Hello comes with the first.
	Hello *Hello `json:"hello,omitempty"`
	// Ping is the member's clock, and Echo the last Stamp that it has heard.
	Ping  time.Duration `json:"ping"`
	Echo  time.Duration `json:"echo"`
	Phase Phase         `json:"phase,omitempty"`
	// Heard counts the orders to start or stop that it has had on this connection.
	Heard  int             `json:"heard,omitempty"`
	Failed *protocol.Cause `json:"failed,omitempty"`
	// Leaving says that its pod has been told to stop, and has Grace to do so.
	Leaving bool          `json:"leaving,omitempty"`
	Grace   time.Duration `json:"grace,omitempty"`
	// Progress says that the program has shown some since the last status.
	Progress bool `json:"progress,omitempty"`
}

// Hello is all that a coordinator, which may be new, needs to learn from a member.
type Hello struct {
	Version int `json:"v"`
	Identity
	// Fresh says that its pod has never run an attempt, so that others may not yet resolve its name.
	Fresh bool `json:"fresh,omitempty"`
	// Told is why attempt number Tally.Started-1 was stopped, if it was.
	Told *protocol.Cause `json:"told,omitempty"`
	// Orphans says that programs of an earlier coordinator may still be running.
	Orphans *Orphans `json:"orphans,omitempty"`
}

// Orphans are the programs of a coordinator that went without a goodbye.
type Orphans struct {
	// Of is empty if there were several.
	Of  Name          `json:"of,omitzero"`
	For time.Duration `json:"for"`
}

// Name tells one coordinator from any other, even in the same pod.
type Name struct {
	UID  string `json:"uid"`
	Born int64  `json:"born"`
}

// Order is each message from the coordinator. One with no more than the clocks keeps the member's lease alive.
type Order struct {
	// From comes with the first.
	From *Name `json:"from,omitempty"`
	// Stamp is the coordinator's clock, and Pong the last Ping that it has heard.
	Stamp time.Duration   `json:"stamp"`
	Pong  time.Duration   `json:"pong"`
	Tally *protocol.Tally `json:"tally,omitempty"`

	Start *Start `json:"start,omitempty"`
	Stop  *Stop  `json:"stop,omitempty"`
	// Verdict has been recorded, unless Again is set: then all containers exit, and the count starts again.
	Verdict *protocol.Verdict `json:"verdict,omitempty"`
	Again   bool              `json:"again,omitempty"`
	// Goodbye says that the coordinator is leaving, and that no program of its attempts runs.
	Goodbye bool `json:"goodbye,omitempty"`
	// Dismissed says that a later pod has the member's rank.
	Dismissed bool `json:"dismissed,omitempty"`
}

// Start begins an attempt.
type Start struct {
	Attempt int `json:"attempt"`
	// Addresses has, by name, those that DNS must give first.
	Addresses map[string]string `json:"addresses,omitempty"`
}

// Stop ends one.
type Stop struct {
	Cause *protocol.Cause `json:"cause"`
	Grace time.Duration   `json:"grace"`
}
