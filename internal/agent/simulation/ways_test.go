package simulation

import (
	"fmt"
	"math/rand/v2"
	"path"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
)

// action is one thing that a program does to its directory.
type action struct {
	// pause comes before it.
	pause time.Duration
	rank  int
	kind  actionKind
	// to is for a rename. content is for a write, and traits for one from a trace.
	path, to, content string
	traits            *snapshotmsg.Event
	// aside says that it is no part of the save, as a log's line is.
	aside bool
}

type actionKind int

const (
	// openFile writes content and leaves the file open. continueFile adds to that. finishFile adds, and closes.
	openFile actionKind = iota
	continueFile
	finishFile
	// writeFile and appendFile open, write and close at once.
	writeFile
	appendFile
	makeFolder
	renamePath
	removePath
	// barrier waits for all ranks.
	barrier
)

func (a action) String() string {
	names := []string{"opens", "continues", "finishes", "writes", "appends to", "makes", "renames", "removes", "waits for all"}
	return strings.TrimSpace(fmt.Sprint("rank ", a.rank, " ", names[a.kind], " ", a.path, " ", a.to))
}

func (a action) applyTo(d *disk) {
	switch a.kind {
	case openFile, continueFile, finishFile, writeFile, appendFile:
		d.write(a.path, a.content, a.kind != openFile && a.kind != writeFile, a.kind == openFile || a.kind == continueFile, a.traits)
	case makeFolder:
		d.makeFolder(a.path)
	case renamePath:
		d.rename(a.path, a.to)
	case removePath:
		d.removeAll(a.path)
	}
}

// layout is where each save goes.
type layout string

const (
	samePaths   layout = "same paths"
	sameFolder  layout = "same folder"
	stepFolders layout = "a folder for each step"
	stepFiles   layout = "files named for the step"
)

// publishing is how a file gets its name.
type publishing string

const (
	inPlace    publishing = "in place"
	fileRename publishing = "each file renamed"
	// With folderRename all ranks write into one folder, which rank 0 renames.
	folderRename publishing = "the folder renamed"
	// removeFirst and backUpFirst make room before they write.
	removeFirst publishing = "removed first"
	backUpFirst publishing = "backed up first"
)

// way is one way of saving.
type way struct {
	Ranks      int
	Layout     layout
	Publishing publishing
	Stem       string
	// Parts are the files of rank 0, and Shard is that of each other rank. A # stands for the rank.
	Parts []string
	Shard string
	// Keep is how many saves with the step in their name are kept, or zero for all. PruneFirst prunes before it writes.
	Keep       int
	PruneFirst bool
	// Pointer is a file that names the newest save. Marker is the one that jobwire is told of.
	Pointer, Marker string
	// Period is the time between two saves, and Gap that between two files. Each file takes WriteTime.
	Period, Gap, WriteTime time.Duration
	// In save PauseAt, the program stops for longer than the quiet time: between two files, or with PauseInFile in the middle of one.
	PauseAt     int
	PauseInFile bool
	// Log is kept open, or with LogClosed appended to. Metrics is rewritten several times between saves.
	Log       string
	LogClosed bool
	Metrics   bool
	// Arguments writes a file at the start. Extra is a copy of the model that is written after some saves.
	Arguments bool
	Extra     string
}

const longPause = 8 * time.Second

func randomWay(random *rand.Rand, ranks int) way {
	y := way{
		Ranks: ranks, Layout: pick(random, samePaths, samePaths, sameFolder, stepFolders, stepFolders, stepFiles),
		Stem:   pick(random, "step-", "ckpt_", "s", "iter_000", "epoch="),
		Parts:  pick(random, []string{"model"}, []string{"model.bin", "optim.bin"}, []string{"config", "weights-1.bin", "weights-2.bin", "state"}),
		Shard:  pick(random, "shard-#", "rank#.bin", "optim/#.state"),
		Period: pick(random, 400*time.Millisecond, time.Second, 2*time.Second, 4500*time.Millisecond, 7*time.Second, 12*time.Second),
		Gap:    pick(random, 0, time.Millisecond, 20*time.Millisecond, 300*time.Millisecond), WriteTime: pick(random, time.Millisecond, 30*time.Millisecond, 600*time.Millisecond),
		Log: pick(random, "", "", "train.log", "history.jsonl", "progress", "runs/events.out.tfevents.1.host"), LogClosed: random.IntN(2) == 0,
		Metrics: random.IntN(6) == 0, Arguments: random.IntN(3) == 0, Extra: pick(random, "", "", "", "", "", "", "best", "top.bin"),
	}
	switch y.Layout {
	case samePaths:
		y.Publishing = pick(random, inPlace, inPlace, fileRename, removeFirst, backUpFirst)
	case sameFolder:
		y.Publishing = pick(random, inPlace, folderRename, removeFirst)
	case stepFolders:
		y.Publishing = pick(random, inPlace, inPlace, fileRename, folderRename)
	case stepFiles:
		y.Publishing = pick(random, inPlace, fileRename)
	}
	if y.isNumbered() {
		y.Keep = random.IntN(4)
		y.PruneFirst = y.Keep > 1 && random.IntN(3) == 0
		y.Pointer = pick(random, "", "", "newest.txt")
	}
	if random.IntN(6) == 0 {
		y.Marker = "DONE"
	}
	if random.IntN(4) == 0 {
		y.PauseAt, y.PauseInFile = 1+random.IntN(4), random.IntN(2) == 0
	}
	return y
}

func (y way) isNumbered() bool { return y.Layout == stepFolders || y.Layout == stepFiles }

// folder returns where a step's files are, or "." if they have no folder of their own.
func (y way) folder(step int) string {
	switch y.Layout {
	case sameFolder:
		return "last"
	case stepFolders:
		return fmt.Sprint(y.Stem, step)
	}
	return "."
}

func (y way) pathOf(step int, part string) string {
	if y.Layout == stepFiles {
		return path.Join(path.Dir(part), fmt.Sprint(y.Stem, step, "-", path.Base(part)))
	}
	return path.Join(y.folder(step), part)
}

func (y way) partsOf(rank int) []string {
	if rank == 0 {
		return y.Parts
	}
	return []string{strings.ReplaceAll(y.Shard, "#", fmt.Sprint(rank))}
}

// contentOf starts with the step, and is no text.
func contentOf(step int, part string) string {
	return fmt.Sprintf("%03d\x00%s%s", step, part, strings.Repeat("\x01", 200))
}

// prologue is what the programs do as they start.
func (y way) prologue() (actions []action) {
	if y.Arguments {
		actions = append(actions, action{kind: writeFile, path: "args.json", content: "{}", aside: true})
	}
	if y.Log != "" && !y.LogClosed {
		actions = append(actions, action{kind: continueFile, path: y.Log, content: "started\n", aside: true})
	}
	return actions
}

// training is what the programs do between two saves.
func (y way) training(step int) (actions []action) {
	const parts = 3
	for i := range parts {
		actions = append(actions, action{pause: y.Period / parts, kind: barrier, aside: true})
		actions = append(actions, y.chatter(step, i)...)
	}
	return append(actions, action{pause: y.Period / (10 * parts), kind: barrier, aside: true})
}

func (y way) chatter(step, i int) (actions []action) {
	if line := fmt.Sprintln("step", step, i); y.Log != "" && y.LogClosed {
		actions = append(actions, action{kind: appendFile, path: y.Log, content: line, aside: true})
	} else if y.Log != "" {
		actions = append(actions, action{kind: continueFile, path: y.Log, content: line, aside: true})
	}
	if y.Metrics {
		actions = append(actions, action{kind: writeFile, path: "metrics.json", content: fmt.Sprintf(`{"step":%d.%d}`, step, i), aside: true})
	}
	return actions
}

// saving is one save. random decides only the order of the ranks.
func (y way) saving(step int, random *rand.Rand) (actions []action) {
	add := func(a ...action) { actions = append(actions, a...) }
	if y.PruneFirst {
		add(y.pruning(step)...)
	}
	if y.Layout == sameFolder && y.Publishing == removeFirst {
		add(action{kind: removePath, path: "last"}, action{kind: barrier}, action{pause: 30 * time.Millisecond, kind: barrier})
	}
	byRank := make([][]action, y.Ranks)
	for rank := range byRank {
		for _, part := range y.partsOf(rank) {
			byRank[rank] = append(byRank[rank], y.writing(step, rank, part)...)
		}
	}
	files := interleave(byRank, random)
	if step == y.PauseAt {
		y.addPause(files)
	}
	add(files...)
	add(action{kind: barrier})
	if y.Publishing == folderRename {
		if y.Layout == sameFolder {
			add(action{kind: removePath, path: "last"})
		}
		add(action{kind: renamePath, path: "tmp", to: y.folder(step)})
	}
	if y.Pointer != "" {
		add(action{kind: writeFile, path: y.Pointer, content: contentOf(step, "")[:4]})
	}
	if y.Marker != "" {
		add(action{kind: writeFile, path: y.Marker, content: contentOf(step, "")[:4]})
	}
	return actions
}

// afterwards is what the programs do straight after a save.
func (y way) afterwards(step int) (actions []action) {
	if y.Extra != "" && step%3 == 1 && y.Marker == "" {
		actions = append(actions, action{pause: y.Gap, kind: writeFile, path: y.Extra, content: contentOf(step, ""), aside: true})
	}
	if !y.PruneFirst {
		actions = append(actions, y.pruning(step)...)
	}
	return append(actions, action{kind: barrier, aside: true})
}

func (y way) writing(step, rank int, part string) []action {
	final, content := y.pathOf(step, part), contentOf(step, part)
	first := final
	var actions []action
	switch {
	case y.Publishing == fileRename:
		first = final + ".tmp"
	case y.Publishing == folderRename:
		first = path.Join("tmp", part)
	case y.Publishing == removeFirst && y.Layout == samePaths:
		actions = append(actions, action{rank: rank, kind: removePath, path: final})
	case y.Publishing == backUpFirst:
		actions = append(actions, action{rank: rank, kind: renamePath, path: final, to: final + ".bak"})
	}
	actions = append(actions,
		action{rank: rank, kind: openFile, path: first, content: content[:len(content)/2]},
		action{rank: rank, kind: finishFile, path: first, content: content[len(content)/2:], pause: y.WriteTime})
	if y.Publishing == fileRename {
		actions = append(actions, action{rank: rank, kind: renamePath, path: first, to: final})
	}
	actions[0].pause = y.Gap
	return actions
}

// addPause stops the save before its last file, or within that.
func (y way) addPause(files []action) {
	for i := len(files) - 1; i > 0; i-- {
		if (y.PauseInFile && files[i].kind == finishFile) || (!y.PauseInFile && files[i].kind == openFile) {
			files[i].pause = longPause
			return
		}
	}
}

// pruning removes the save that has become too old. Rank 0 removes a folder for all, and each rank its own files.
func (y way) pruning(step int) (actions []action) {
	old := step - y.Keep
	if !y.isNumbered() || y.Keep == 0 || old < 1 {
		return nil
	}
	if y.Layout == stepFolders {
		return []action{{kind: removePath, path: y.folder(old), aside: true}}
	}
	for rank := range y.Ranks {
		for _, part := range y.partsOf(rank) {
			actions = append(actions, action{rank: rank, kind: removePath, path: y.pathOf(old, part), aside: true})
		}
	}
	return actions
}

// interleave merges the ranks' actions at random, and keeps each rank's in order.
func interleave(byRank [][]action, random *rand.Rand) (merged []action) {
	for len(byRank) > 0 {
		i := random.IntN(len(byRank))
		merged = append(merged, byRank[i][0])
		byRank[i] = byRank[i][1:]
		if len(byRank[i]) == 0 {
			byRank = append(byRank[:i], byRank[i+1:]...)
		}
	}
	return merged
}

// load returns the step that the program would resume from, as its own code would find it. It reports whether that save is whole.
func (y way) load(files map[string]string) (step int, whole bool) {
	stepOf := func(content string) (step int) {
		_, _ = fmt.Sscanf(content, "%03d", &step) // no step is zero
		return step
	}
	for name, content := range files {
		isFinal := !strings.HasPrefix(name, "tmp/") && !strings.HasSuffix(name, ".tmp") && name != y.Extra && name != y.Marker && strings.Contains(content, "\x00")
		if isFinal && (y.Pointer == "" || name == y.Pointer) {
			step = max(step, stepOf(content))
		}
	}
	if step == 0 {
		return 0, true
	}
	for rank := range y.Ranks {
		for _, part := range y.partsOf(rank) {
			if files[y.pathOf(step, part)] != contentOf(step, part) {
				return step, false
			}
		}
	}
	return step, true
}
