package restart

import "time"

const (
	// LeaseDuration is how long a member may run its program after its last acknowledged heartbeat.
	// The coordinator waits as long for a silent member.
	LeaseDuration = 30 * time.Second
	// KillDelay is the time from SIGTERM to SIGKILL, unless a pod's grace period applies.
	KillDelay = 10 * time.Second
	// TickInterval is how often each machine must get a Tick.
	TickInterval = 500 * time.Millisecond
	// FencingDelay is how long after its last message a member may still run a program:
	// the lease expires (30 s), SIGKILL follows SIGTERM (10 s), and timers may be late (2 s).
	FencingDelay = LeaseDuration + KillDelay + 4*TickInterval
	// OrphanLifetime is how long programs may run under a coordinator that one member no longer hears.
	// That coordinator may renew the others' leases until it gives this member up, and they then need the FencingDelay.
	OrphanLifetime = LeaseDuration + FencingDelay
	// UnkillableDelay is how long a process may outlive SIGKILL, as one that frees much memory does, before its pod counts as lost.
	UnkillableDelay = time.Minute
	// SurveyTimeout is how long members have to say where they are. With a tick, that holds up a restart by less than 5 s.
	SurveyTimeout = 4 * time.Second

	// heartbeatInterval lets fourteen heartbeats fail before a lease expires.
	heartbeatInterval = 2 * time.Second

	// quickFailure is how soon after its start an attempt must fail to count towards the crash back-off.
	quickFailure = 5 * time.Second
	// maxCrashBackoff is the longest pause between two attempts.
	maxCrashBackoff = time.Minute

	// waitReportDelay keeps a restart that waits for nothing from costing a second report.
	waitReportDelay = 3 * time.Second
	// lostReportInterval is well within protocol.LostFor, after which the manager forgets a report of lost ranks.
	lostReportInterval = 10 * time.Second

	// maxAddresses bounds the names that each member looks up before an attempt. The first attempt's barrier has checked the rest.
	maxAddresses = 16
)
