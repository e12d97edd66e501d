// Package inspect looks at the processes below this one, and does them no harm.
//
// Most nodes let a process read the memory only of its own descendants. So this runs in the wrapper itself, and never in a child of it.
package inspect

import (
	"os"
	"slices"
	"sync"
	"time"

	"jobwire.io/jobwire/internal/agent/stacks/cpython"
	"jobwire.io/jobwire/internal/agent/supervisor/process"
	"jobwire.io/jobwire/internal/protocol/stacks"
)

const (
	// looks and lookInterval tell a process that stays on one line from one that passes it.
	looks        = 5
	lookInterval = 50 * time.Millisecond
	// timeout is for a process whose memory the kernel keeps locked, as it may while that waits for a device.
	timeout      = 2 * time.Second
	maxProcesses = 512
	// ticksPerSecond is the unit of a process's times in /proc.
	ticksPerSecond = 100
)

// Inspector looks at processes. Its zero value works.
type Inspector struct {
	// mutex allows one inspection at a time.
	mutex sync.Mutex
	// reading has the PIDs whose memory is being read, perhaps since an earlier inspection.
	reading sync.Map
}

// Descendants returns the processes that have lived through a fraction of a second, parents first.
func (in *Inspector) Descendants() []stacks.Process {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	began := time.Now()
	first := process.Descendants()
	first = first[:min(len(first), maxProcesses)]
	programs := &programs{}
	readings := make([]<-chan reading, len(first))
	for i, d := range first {
		readings[i] = in.read(d.PID, programs)
	}
	seen := map[int][]process.Descendant{}
	for range looks - 1 {
		time.Sleep(lookInterval)
		for _, d := range process.Descendants() {
			seen[d.PID] = append(seen[d.PID], d)
		}
	}
	elapsed := time.Since(began)

	late := make(chan struct{})
	defer time.AfterFunc(timeout-elapsed, func() { close(late) }).Stop()
	processes := []stacks.Process{}
	for i, d := range first {
		later := seen[d.PID]
		if len(later) < looks-1 || later[len(later)-1].State == "Z" {
			continue
		}
		p := describe(d, later, elapsed)
		await(readings[i], late).addTo(&p)
		processes = append(processes, p)
	}
	return processes
}

func describe(first process.Descendant, later []process.Descendant, elapsed time.Duration) stacks.Process {
	last := later[len(later)-1]
	p := stacks.Process{PID: last.PID, Parent: last.Parent, Name: last.Name, State: stacks.Idle, KernelWait: kernelWait(last.PID)}
	p.CPU = int(100 * float64(last.Ticks-first.Ticks) / ticksPerSecond / elapsed.Seconds())
	counts := map[string]int{}
	for _, d := range later {
		counts[d.State]++
	}
	switch {
	case last.State == "T" || last.State == "t":
		p.State = stacks.Stopped
	case counts["D"] == len(later):
		p.State = stacks.Blocked
	// On a crowded node, a process that wants the processor may get little of it.
	case 2*counts["R"] > len(later):
		p.State = stacks.Busy
	}
	return p
}

// reading is what a process's memory has told.
type reading struct {
	worker  *int
	python  string
	threads []stacks.Thread
	moving  bool
	// accelerated and awaits are as in a stacks.Process.
	accelerated, awaits bool
	err                 error
}

func (r reading) addTo(p *stacks.Process) {
	p.Worker = r.worker
	p.Python = r.python
	p.Threads = r.threads
	p.Moving = r.moving
	p.Accelerated = r.accelerated
	p.Awaits = r.awaits
	if r.err != nil {
		p.Unread = explain(r.err)
	}
}

// read begins to read a process. No read can be cancelled, so one that has not come back is not repeated.
func (in *Inspector) read(pid int, programs *programs) <-chan reading {
	result := make(chan reading, 1)
	if _, stuck := in.reading.LoadOrStore(pid, true); stuck {
		result <- reading{err: errLocked}
		return result
	}
	go func() {
		r := readProcess(pid, programs)
		in.reading.Delete(pid)
		result <- r
	}()
	return result
}

func await(result <-chan reading, late <-chan struct{}) reading {
	select {
	case r := <-result:
		return r
	case <-late:
	}
	if len(result) > 0 {
		return <-result
	}
	return reading{err: errLocked}
}

func readProcess(pid int, programs *programs) reading {
	r := reading{worker: workerRank(pid), accelerated: process.UsesAccelerator(pid)}
	symbols, err := programs.findPython(pid)
	if symbols.Runtime != 0 {
		err = r.readPython(pid, symbols)
	}
	r.err = err
	return r
}

func (r *reading) readPython(pid int, symbols cpython.Symbols) error {
	// The call process_vm_readv would do the same, but the default seccomp profile of containerd 1.6 refuses it.
	memory, err := os.Open(procFile(pid, "mem"))
	if err != nil {
		return err
	}
	defer memory.Close()
	reader, err := cpython.NewReader(memory, symbols)
	if err != nil {
		return err
	}
	r.python = reader.Version()
	var seen [][]stacks.Thread
	for look := range looks {
		if look > 0 {
			time.Sleep(lookInterval)
		}
		var threads []stacks.Thread
		threads, err = reader.Threads()
		if err == nil {
			seen = append(seen, threads)
		}
	}
	if len(seen) == 0 {
		return err
	}
	r.threads, r.moving = usual(seen)
	r.awaits = slices.ContainsFunc(r.threads, func(thread stacks.Thread) bool { return awaitsOperation(pid, thread) })
	return nil
}

// usual returns the commonest look. A thread that polls is now and then seen outside its sleep, and so may differ once.
func usual(seen [][]stacks.Thread) (threads []stacks.Thread, moving bool) {
	most := 0
	for _, candidate := range seen {
		count := 0
		for _, other := range seen {
			if slices.Equal(candidate[0].Frames, other[0].Frames) {
				count++
			}
		}
		if count >= most {
			most = count
			threads = candidate
		}
	}
	return threads, most < looks-1
}
