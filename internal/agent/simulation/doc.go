// Package simulation has only tests. They run the restart protocol and the checkpoint protocol together, with the real
// state machines, and with programs, disks, connections, kubelets, a manager and a store of their own.
//
// A seed decides all that happens, and a history that breaks a rule is printed. The scenarios use the same world with a script.
package simulation
