package inspect

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"jobwire.io/jobwire/internal/agent/stacks/cpython"
)

var errLocked = errors.New("its memory could not be read in time, as when it waits for a device")

// explain words an error so that it can follow "since".
func explain(err error) string {
	switch {
	case errors.Is(err, fs.ErrPermission):
		return "the kernel refuses to show its memory, as after a change of user or on a node whose ptrace_scope is above 1"
	case errors.Is(err, syscall.EIO), errors.Is(err, io.EOF):
		return "its memory changed or was not as expected"
	}
	return err.Error()
}

func procFile(pid int, name string) string { return fmt.Sprintf("/proc/%d/%s", pid, name) }

// kernelWait returns the kernel function in which a process sleeps, or "".
func kernelWait(pid int) string {
	name, _ := os.ReadFile(procFile(pid, "wchan")) // not every kernel tells
	return strings.TrimPrefix(string(name), "0")
}

// workerRank returns the rank that a launcher has given a process, or nil. No other variable is looked at.
func workerRank(pid int) *int {
	environment, _ := os.ReadFile(procFile(pid, "environ")) // the rank is only a label
	for variable := range bytes.SplitSeq(environment, []byte{0}) {
		name, value, _ := strings.Cut(string(variable), "=")
		if rank, err := strconv.Atoi(value); err == nil && slices.Contains(rankVariables, name) {
			return &rank
		}
	}
	return nil
}

// mapping is the start of a file in a process's memory.
type mapping struct {
	start uint64
	file  string
}

// pythonMappings returns the files that may hold an interpreter, with the program before its libraries.
func pythonMappings(pid int) (found []mapping, err error) {
	maps, err := os.Open(procFile(pid, "maps"))
	if err != nil {
		return nil, err
	}
	defer maps.Close()
	lines := bufio.NewScanner(maps)
	for lines.Scan() {
		// A line is "START-END MODE OFFSET DEVICE INODE PATH".
		head, file, _ := strings.Cut(lines.Text(), " /")
		name := path.Base(file)
		if !strings.HasPrefix(name, "python") && !strings.HasPrefix(name, "libpython") {
			continue
		}
		var start, end, offset uint64
		var mode string
		if _, err := fmt.Sscanf(head, "%x-%x %s %x", &start, &end, &mode, &offset); err == nil && offset == 0 && !strings.Contains(name, ".cpython-") {
			found = append(found, mapping{start, "/" + file})
		}
	}
	return found, lines.Err()
}

// programs has the symbols of each file, which all processes of a program share.
type programs struct{ byFile sync.Map }

// findPython returns where a process has its interpreter. The addresses are zero, with no error, if it runs no Python.
func (p *programs) findPython(pid int) (cpython.Symbols, error) {
	mappings, err := pythonMappings(pid)
	for _, m := range mappings {
		var symbols cpython.Symbols
		symbols, err = p.symbolsOf(m.file)
		if err == nil {
			return symbols.At(m.start), nil
		}
	}
	return cpython.Symbols{}, err
}

func (p *programs) symbolsOf(name string) (cpython.Symbols, error) {
	find, _ := p.byFile.LoadOrStore(name, sync.OnceValues(func() (cpython.Symbols, error) {
		file, err := os.Open(name)
		if err != nil {
			return cpython.Symbols{}, fmt.Errorf("its program cannot be opened: %w", err)
		}
		defer file.Close()
		return cpython.FindSymbols(file)
	}))
	return find.(func() (cpython.Symbols, error))()
}

// rankVariables are those in which launchers give a process its rank.
var rankVariables = []string{"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK"}
