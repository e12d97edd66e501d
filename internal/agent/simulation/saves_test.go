package simulation

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/saving"
)

var saveHistories = flag.Int("saves", 2000, "how many histories of generated ways of saving to simulate")

// fault is what strikes a program at one of its actions.
type fault string

const (
	crash    fault = "a crash"
	hang     fault = "a hang"
	eviction fault = "an eviction"
	lostPod  fault = "a lost pod"
)

var faults = []fault{crash, hang, eviction, lostPod}

// setting is where a checkpoint is kept.
type setting struct {
	volume    protocol.Volume
	storeless bool
}

func (s setting) String() string {
	return fmt.Sprint(cmp.Or(s.volume, "the pod's disk"), map[bool]string{true: ", no store"}[s.storeless])
}

// lastingSettings are those whose volume outlives the pod.
var lastingSettings = []setting{{protocol.SharedVolume, false}, {protocol.SharedVolume, true}, {protocol.OwnVolume, false}}

// prepareVolume gives one that outlives the pods the user's files, and a shared one the habits of some file system.
func (w *world) prepareVolume(random *rand.Rand) {
	if w.checkpoint.Volume == protocol.SharedVolume {
		w.volumeTick = pick(random, 0, time.Second)
		w.flushesOnClose = random.IntN(2) == 0
		w.note(fmt.Sprint("the volume's tick is ", w.volumeTick, ", and it flushes on close: ", w.flushesOnClose))
	}
	if w.checkpoint.Lasts() && random.IntN(2) == 0 {
		w.plantUsersFiles()
	}
}

// trial is one program, and one fault at one of its actions.
type trial struct {
	saving.Program
	ranks, steps int
	marker       string
	hardware     hardware
	setting
	fault fault
	at    int
}

// outcome is what the program finds in its next attempt.
type outcome struct {
	*training
	saving.Outcome
	// struckAt is zero if the program had ended before the action.
	struckAt time.Time
	// storedStep is the save in the newest generation, when the next attempt begins.
	storedStep int
}

func (w *world) hasOneLastingFolder() bool {
	return w.checkpoint.Volume == protocol.SharedVolume || (w.checkpoint.Lasts() && w.sharers == 1)
}

// hasNoWayBack reports whether the program has overwritten or deleted its last whole save on a volume, and the store lacks it.
func (o *outcome) hasNoWayBack(streams []string) bool {
	isSpoilt := false
	for name, content := range o.AtItsEnd[o.Finished] {
		// A file that is written anew between the saves counts as a part of each.
		isOfTheSave := name == "metrics.json" || (saving.StepOf(content) == o.Finished && !slices.Contains(streams, name))
		isSpoilt = isSpoilt || (isOfTheSave && o.Plain[name] != content)
	}
	return o.hasOneLastingFolder() && isSpoilt && o.storedStep != o.Finished
}

// maxUnsaved is how long the docs say that a change may take to reach the store, beside its upload.
const maxUnsaved = time.Minute

// run runs the program until the attempt after the fault begins.
func (l trial) run(seed uint64) *outcome {
	random := rand.New(rand.NewPCG(seed, 2))
	w := newWorld(seed, job{
		size: l.ranks, sharers: l.ranks, maxRestarts: 1, stallTimeout: 25*time.Second + l.hardware.timeFor(longestFile, l.hardware.CopyRate),
		checkpoint: protocol.Checkpoint{Keep: 2, Quiet: protocol.DefaultQuiet, Auto: true, Marker: l.marker, Volume: l.volume}, storeless: l.storeless,
	})
	w.prepareVolume(random)
	w.skew = pick(random, 0, time.Hour)
	// The files on a pod's own volume bear the times of its last node, which the docs require to be about right.
	if l.volume == protocol.OwnVolume {
		w.skew = min(w.skew, time.Second)
	}
	w.hardware = l.hardware
	w.busyNodes = true
	t := newTraining(w, l.Program, l.steps)
	t.onSIGTERM = pick(random, dies, dies, finishes)
	t.exitDelay = pick(random, time.Millisecond, 100*time.Millisecond, 3*time.Second)
	o := &outcome{training: t}
	victim := random.IntN(l.ranks)
	t.onAction = func(count int) {
		if count == l.at {
			o.struckAt = w.now
			t.strikeWith(l.fault, w.pods[victim])
		}
	}
	t.onResume = func(r *run) {
		if o.struckAt.IsZero() || o.Found != nil {
			return
		}
		o.Outcome = saving.Outcome{Program: l.Program, Found: r.found, Plain: maps.Clone(t.shared), Finished: t.finished, AtItsEnd: t.atEndOf}
		// An upload may have to wait for the one before.
		uploads := 2 * t.longestUpload
		o.storedStep, _ = l.Load(w.store.newestFiles())
		o.DiskLost = !w.hasOneLastingFolder() && (l.fault == lostPod || (l.fault == eviction && uploads > 10*time.Second))
		o.Uploaded, o.Recent = t.since(o.struckAt.Add(-maxUnsaved - uploads))
	}
	w.note(fmt.Sprintf("on SIGTERM it %s, and its launcher exits %s later", t.onSIGTERM, t.exitDelay))
	w.createPods()
	w.check(w.runUntil(time.Hour, func() bool { return o.Found != nil || len(w.exits) == w.size }), "the history does not end")
	return o
}

func (t *training) strikeWith(f fault, victim *pod) {
	t.note(fmt.Sprint(f, " strikes rank ", victim.Rank))
	switch f {
	case crash:
		t.crash(victim.wrapper.program)
	case hang:
		t.hang(victim.wrapper.program)
	case eviction:
		t.evict(victim, 28*time.Second)
		victim.seenToStop = true
	case lostPod:
		t.powerOff(victim, true, time.Second)
		// That spares each history the wait for the fence, which the other simulation has.
		victim.seenToStop = true
	}
}

// breach says how an outcome is worse than a plain volume's, or returns "".
func (o *outcome) breach(streams ...string) string {
	if o.broken != "" || o.Found == nil {
		return o.broken
	}
	// Where a save can neither be copied nor sent in time, an older whole one will do.
	if o.unsecured > 0 && !o.hasOneLastingFolder() && !o.IsTorn(o.Found) {
		return ""
	}
	return o.Breach(streams...)
}

// longestFile is more than the length of any content that a way writes.
const longestFile = 256

// randomHardware gives each file of a save 200 bytes, or 200 MiB. The link, the copies and the room may each be too little for that.
func randomHardware(random *rand.Rand) hardware {
	const mebibyte, gibibyte = 1 << 20, 1 << 30
	if random.IntN(3) > 0 {
		return hardware{}
	}
	return hardware{
		Weight: mebibyte, CopyRate: pick[int64](random, gibibyte, gibibyte, 50*mebibyte), LinkRate: pick[int64](random, gibibyte, 100*mebibyte, 20*mebibyte),
		Room: pick[int64](random, 100*gibibyte, 100*gibibyte, 100*gibibyte, 300*mebibyte),
	}
}

// The counts that the test reports.
const (
	struck        = "histories"
	keptLast      = "find the last save"
	torn          = "find a torn save"
	plainTorn     = "would find a torn save on a plain volume"
	tornFromStore = "find a torn save after a lost disk, where a plain volume has since become whole"
	unsecured     = "had a save that could neither be copied nor sent in time"
)

// maxTornPercent caps the histories that find a torn save. It is what long runs give, with room for a small sample.
func (s setting) maxTornPercent() int {
	switch s.volume {
	case protocol.SharedVolume:
		return 15
	case protocol.OwnVolume:
		return 10
	}
	return 7
}

// Each way of saving meets each fault at each of its actions, as far as the number of histories goes.
func TestGeneratedWaysOfSavingAreNeverWorseThanAPlainVolume(t *testing.T) {
	tryWaysOfSaving(t, setting{}, *saveHistories)
}

func TestGeneratedWaysOfSavingOnVolumesThatOutliveThePods(t *testing.T) {
	for _, s := range lastingSettings {
		t.Run(s.String(), func(t *testing.T) { tryWaysOfSaving(t, s, *saveHistories/4) })
	}
}

func tryWaysOfSaving(t *testing.T, s setting, histories int) {
	const steps, historiesOfAWay = 5, 10
	counts := eachSeed(t, histories/historiesOfAWay, func(seed uint64, counts *tally) {
		random := rand.New(rand.NewPCG(seed, 3))
		y := saving.RandomWay(random, 1+random.IntN(4))
		l := trial{setting: s, Program: y, ranks: y.Ranks, steps: steps, marker: y.Marker, hardware: randomHardware(random)}
		for _, choice := range random.Perm(saving.CountActions(y, steps) * len(faults))[:historiesOfAWay] {
			l.at, l.fault = 1+choice/len(faults), faults[choice%len(faults)]
			o := l.run(seed<<16 + uint64(choice))
			why := o.breach(y.Streams()...)
			if why == "" && o.Found != nil && y.IsProven() && o.IsTorn(o.Found) && !o.hasNoWayBack(y.Streams()) {
				why = "it finds a torn save, with a marker or a known format"
			}
			if why != "" {
				t.Errorf("seed %d, %s at action %d: %s\n%+v\n%+v\n%s", seed, l.fault, l.at, why, y, l.hardware, o.history())
				return
			}
			o.count(counts)
		}
	})
	if counts[keptLast] < counts[struck]/2 {
		t.Error("too few histories kept their last save for the rest to mean anything")
	}
	if 100*counts[torn] > s.maxTornPercent()*counts[struck] {
		t.Errorf("more than %d%% of the histories find a torn save", s.maxTornPercent())
	}
}

func (o *outcome) count(counts *tally) {
	counts.add(struck, 1)
	if o.Found == nil {
		return
	}
	step, whole := o.Load(o.Found)
	for what, holds := range map[string]bool{
		keptLast: whole && step == o.Finished, torn: !whole, plainTorn: o.IsTorn(o.Plain), tornFromStore: !whole && !o.IsTorn(o.Plain), unsecured: o.unsecured > 0,
	} {
		if holds {
			counts.add(what, 1)
		}
	}
}
