package simulation

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// operator is a user who pins and rolls back while the sidecars are at work.
type operator struct {
	*training
	// left is how many more commands there will be.
	left int
	// pins has the files of each pin.
	pins map[string]map[string]string
	// chosen has the step of each generation that a rollback was asked for.
	chosen map[int]bool
	// newest is the last generation that has been seen. awaited is the step that it went back to, until an attempt has started from that.
	newest  int
	awaited *int
	// newestFiles are the newest's, but for TensorBoard's.
	newestFiles map[string]string
	// counts has what was done, and during which work.
	counts map[string]int
}

func newOperator(t *training, commands int) *operator {
	o := &operator{training: t, left: commands, pins: map[string]map[string]string{}, chosen: map[int]bool{}, counts: map[string]int{}}
	t.onOperation = func(work commit.Work, takes time.Duration) {
		if phase := phaseOf(work); phase != "" && o.left > 0 && t.oneIn(8) {
			t.after(t.upTo(takes), func() { o.command(phase) })
		}
	}
	return o
}

func phaseOf(work commit.Work) string {
	switch work.(type) {
	case commit.List, commit.Send, commit.Upload, commit.Commit:
		return "saving"
	case commit.Prune:
		return "pruning"
	case commit.Stage, commit.Apply:
		return "restoring"
	}
	return ""
}

func (o *operator) command(phase string) {
	numbers := o.store.numbers()
	if len(numbers) == 0 || o.left == 0 {
		return
	}
	choice := location.Choice{Generation: pick(o.random, numbers...)}
	_, files, err := o.store.read(choice.Generation)
	if names := slices.Sorted(maps.Keys(o.pins)); len(names) > 0 && o.oneIn(2) {
		choice = location.Choice{Pin: pick(o.random, names...)}
		files, err = o.pins[choice.Pin], nil
	}
	o.check(err == nil, fmt.Sprint("a generation that is listed is damaged: ", err))
	o.left--
	if o.oneIn(2) {
		o.counts["pins while "+phase]++
		o.pin(choice, files)
		return
	}
	step, _ := o.saver.Load(files)
	o.chosen[step] = true
	o.requestRollback(choice, func(news protocol.RollbackNews) {
		if news.Done != "" {
			o.counts["rollbacks while "+phase]++
			o.check(o.newestStep() == step, "a rollback is reported, and the newest generation is not the chosen one")
			o.awaited = &step
		}
	})
}

func (o *operator) pin(choice location.Choice, files map[string]string) {
	o.count++
	name := fmt.Sprint("p", o.count)
	o.note("the pin " + name + " of " + checkpoint.Describe(choice))
	_, _, err := o.store.inspect().Pin(context.Background(), name, choice)
	o.check(err == nil, fmt.Sprint("a pin fails: ", err))
	o.pins[name] = files
}

func (o *operator) newestStep() int {
	_, files, _ := o.store.read(checkpoint.Newest(o.store.numbers()))
	step, _ := o.saver.Load(files)
	return step
}

// checkCommit holds whatever becomes of the committer that has rolled back, and whether or not the user has heard of it.
func (o *operator) checkCommit() {
	g, files, err := o.store.read(checkpoint.Newest(o.store.numbers()))
	if err != nil || g.Number == o.newest {
		return
	}
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.Contains(name, "tfevents") })
	onlyEventsDiffer := maps.Equal(files, o.newestFiles)
	o.newest, o.newestFiles = g.Number, files
	o.checkPins()
	if !g.RolledBack {
		// TensorBoard's event files are never cut back, so they may be stored anew.
		mayBeLogs := onlyEventsDiffer || g.LogsOnly() || g.Evidence == checkpoint.LogsAlone || o.checkpoint.Lasts()
		o.check(o.awaited == nil || (mayBeLogs && o.newestStep() == *o.awaited), "an attempt that was left behind commits on top of a rollback")
		return
	}
	step := o.newestStep()
	o.check(o.chosen[step], "a rollback goes to a generation that nobody chose")
	o.awaited = &step
}

func (o *operator) checkResume(r *run) {
	if o.awaited == nil || slices.ContainsFunc(r.inOrder(), func(p *program) bool { return p.terminated || !p.isRunning() || p.wrapper.notice.Abandoned }) {
		return
	}
	o.check(r.from == *o.awaited, fmt.Sprint("after a rollback to step ", *o.awaited, ", an attempt starts from step ", r.from))
	o.awaited = nil
}

func (o *operator) checkPins() {
	for _, name := range slices.Sorted(maps.Keys(o.pins)) {
		files, err := o.store.readPin(name)
		o.check(err == nil && maps.Equal(files, o.pins[name]), fmt.Sprint("the pin ", name, " is not whole: ", err))
	}
}
