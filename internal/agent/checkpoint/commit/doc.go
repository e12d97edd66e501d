// Package commit makes the members' folders act as one volume, of which snapshots are taken when saves end.
// docs/design/checkpoints.md has the design.
//
// Each pod's sidecar runs a Member. The lowest rank's also runs the Committer, which sends the members requests.
// On a shared volume only that member follows the folder, as its keeper. The others tell of their programs, and share the transfers.
// The committer keeps nothing that it cannot learn again from their answers and from the store, so any step may fail and be repeated.
// It relies on the restart protocol for one thing: no program asks for an attempt while one of an earlier attempt runs.
//
// Both are pure state machines: Step takes the time and an event, and returns effects for a driver to carry out.
// Slow work is an operation with an ID, whose result comes back as an event. Each of the committer's tasks has named phases,
// and one function that takes it from each to the next.
package commit
