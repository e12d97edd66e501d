// Package detect tells where a program's saves end, and what a fault has left. docs/design/checkpoints.md states its rules.
//
// It is pure. Each member gives an Account of what its programs have written since the last save, and the Judge decides from all of them.
package detect

import "time"

// These, and the rest that users can set, are all the time limits of detection.
const (
	// Pause is the shortest time with no change in which a save may have ended.
	Pause = 100 * time.Millisecond
	// ClockTick is longer than the steps of the clock with which the kernel stamps files.
	ClockTick = 10 * time.Millisecond
	// deathNotice is how long after a process has died, which closes its files, its wrapper may take to notice.
	deathNotice = 200 * time.Millisecond
	// maxUnsaved is how long a change may stay out of every generation. It leaves time to upload it within a minute.
	maxUnsaved = 45 * time.Second
	// concernDelay is how long after a generation was due that users hear why there is none.
	concernDelay = 5 * time.Second
)
