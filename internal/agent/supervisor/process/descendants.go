package process

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Descendant is a process below the wrapper.
type Descendant struct {
	PID, Parent, Group int
	// State is the kernel's letter, such as R or S.
	Name, State string
	// Ticks is the processor time that it has used, in hundredths of a second.
	Ticks int
}

// Descendants lists them, parents first. That includes those that have left their process group.
func Descendants() []Descendant {
	files, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is valid
	children := map[int][]Descendant{}
	for _, file := range files {
		if d, alive := readStat(file); alive {
			children[d.Parent] = append(children[d.Parent], d)
		}
	}
	found := children[os.Getpid()]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].PID]...)
	}
	return found
}

// readStat reads "PID (NAME) STATE PARENT GROUP …". The name may hold any character.
func readStat(file string) (d Descendant, alive bool) {
	const userTime, systemTime = 11, 12
	stat, _ := os.ReadFile(file)
	start := bytes.IndexByte(stat, '(')
	end := bytes.LastIndexByte(stat, ')')
	fields := strings.Fields(string(stat[end+1:]))
	if start < 0 || len(fields) <= systemTime {
		return d, false
	}
	number := func(text string) int {
		n, _ := strconv.Atoi(text) // the kernel wrote it
		return n
	}
	return Descendant{
		PID: number(filepath.Base(filepath.Dir(file))), Parent: number(fields[1]), Group: number(fields[2]),
		Name: string(stat[start+1 : end]), State: fields[0], Ticks: number(fields[userTime]) + number(fields[systemTime]),
	}, true
}
