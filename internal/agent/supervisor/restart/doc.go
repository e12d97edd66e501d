// Package restart decides when the programs of a job start and stop together. docs/design/restarts.md has the design.
//
// Each wrapped container is a Member, and keeps one connection to the Coordinator, which runs beside the lowest rank.
// Both are pure state machines: Step takes the time and an event, and returns effects for a driver to carry out.
// They use no goroutine, clock, random number or map order, so the same events always give the same effects.
package restart
