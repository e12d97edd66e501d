// Package saving generates programs that save in many ways, and says what each must find after a fault.
// The simulation and the tests of the real sidecar both run them.
package saving

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"time"
)

// Program is what the ranks do with their folder: a generated Way, or a recorded program.
type Program interface {
	// Prologue is what they do as they start, and Training what they do before a save.
	Prologue() []Action
	Training(step int) []Action
	// Saving is one save. random decides only the order of the ranks.
	Saving(step int, random *rand.Rand) []Action
	// Afterwards is what they do straight after it.
	Afterwards(step int) []Action
	// Load returns the step that the program would resume from, as its own code would find it. It reports whether that save is whole.
	Load(files Volume) (step int, whole bool)
}

// CountActions returns how many a program takes in all.
func CountActions(p Program, steps int) int {
	count, random := len(p.Prologue()), rand.New(rand.NewPCG(0, 0))
	for step := 1; step <= steps; step++ {
		count += len(p.Training(step)) + len(p.Saving(step, random)) + len(p.Afterwards(step))
	}
	return count
}

// Action is one thing that a program does to its folder.
type Action struct {
	// Pause comes before it.
	Pause time.Duration
	Rank  int
	Kind  Kind
	// To is for a rename, and Content for a write.
	Path, To, Content string
	// Aside says that it is no part of the save, as a log's line is.
	Aside bool
}

// Kind is what an action does.
type Kind int

// The kinds of action.
const (
	// Open writes a file anew and leaves it open. Continue adds to it, and opens it if need be. Finish adds, and closes.
	Open Kind = iota
	Continue
	Finish
	// Write and Append open, write and close at once.
	Write
	Append
	// Patch replaces a file's content in place, and leaves it open. Map does so through a mapping, of which the kernel reports nothing.
	Patch
	Map
	MakeFolder
	Rename
	Remove
	// Barrier waits for all ranks.
	Barrier
)

func (a Action) String() string {
	names := []string{"opens", "continues", "finishes", "writes", "appends to", "patches", "changes the map", "makes", "renames", "removes", "waits for all"}
	return strings.TrimSpace(fmt.Sprint("rank ", a.Rank, " ", names[a.Kind], " ", a.Path, " ", a.To))
}

// Volume has the content of each file, by path. With Apply it is a plain volume that all ranks share.
type Volume map[string]string

// Apply takes an action.
func (v Volume) Apply(a Action) {
	switch a.Kind {
	case Open, Write, Patch, Map:
		v[a.Path] = a.Content
	case Continue, Finish, Append:
		v[a.Path] += a.Content
	case Rename, Remove:
		for name, content := range maps.Clone(v) {
			if name != a.Path && !strings.HasPrefix(name, a.Path+"/") {
				continue
			}
			delete(v, name)
			if a.Kind == Rename {
				v[a.To+strings.TrimPrefix(name, a.Path)] = content
			}
		}
	}
}
