package saving

import (
	"fmt"
	"math/rand/v2"
	"path"
	"strings"
	"time"
)

// Layout is where each save goes.
type Layout string

// The layouts. With OneMap the whole state is in one mapped file.
const (
	SamePaths   Layout = "same paths"
	SameFolder  Layout = "same folder"
	StepFolders Layout = "a folder for each step"
	StepFiles   Layout = "files named for the step"
	OneMap      Layout = "one map"
)

// Publishing is how a file gets its name.
type Publishing string

// The ways of publishing.
const (
	InPlace    Publishing = "in place"
	FileRename Publishing = "each file renamed"
	// With FolderRename all ranks write into one folder, which rank 0 renames.
	FolderRename Publishing = "the folder renamed"
	// RemoveFirst and BackUpFirst make room before they write.
	RemoveFirst Publishing = "removed first"
	BackUpFirst Publishing = "backed up first"
)

// The files that stay open beside the saves.
const (
	trajectory = "trajectory.bin"
	table      = "table.dat"
)

// Way is one way of saving.
type Way struct {
	Ranks      int
	Layout     Layout
	Publishing Publishing
	// All saves are in the folder Below. Stem comes before a step's number.
	Below, Stem string
	// Parts are the files of rank 0, and Shard is that of each other rank. A # stands for the rank.
	Parts []string
	Shard string
	// Keep is how many saves with the step in their name are kept, or zero for all. PruneFirst prunes before it writes.
	Keep       int
	PruneFirst bool
	// Pointer is a file that names the newest save. Marker is the one that jobwire is told of. Orbax has that library's names.
	Pointer, Marker string
	Orbax           bool
	// Period is the time between two saves, and Gap that between two files. Each file takes WriteTime.
	Period, Gap, WriteTime time.Duration
	// In save PauseAt, the program stops for longer than the rest: between two files, or with PauseInFile in the middle of one.
	PauseAt     int
	PauseInFile bool
	// Log is kept open, or with LogClosed appended to. Metrics is rewritten several times between saves.
	Log       string
	LogClosed bool
	Metrics   bool
	// Trajectory is a binary file that stays open and grows, and Table one that stays open and is changed in place.
	Trajectory, Table bool
	// Arguments writes a file at the start. Extra is a copy of the model that is written after some saves.
	Arguments bool
	Extra     string
}

const longPause = 8 * time.Second

// Pick returns one of some choices.
func Pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// RandomWay returns a way for some number of ranks.
func RandomWay(random *rand.Rand, ranks int) Way {
	oneIn := func(n int) bool { return random.IntN(n) == 0 }
	y := Way{
		Ranks: ranks, Layout: Pick(random, SamePaths, SamePaths, SameFolder, StepFolders, StepFolders, StepFiles),
		Below: Pick(random, ".", ".", ".", "wandb/run-1/files", "mlruns"), Stem: Pick(random, "step-", "ckpt_", "s", "iter_000", "epoch="),
		Parts: Pick(random, []string{"model"}, []string{"model.bin", "optim.out"}, []string{"model.pt", "best_optim.pt"},
			[]string{"config", "weights-1.bin", "weights-2.bin", "state"}, []string{"part-1", "part-2", "part-3", "index"}),
		Shard:  Pick(random, "shard-#", "rank#.pt", "optim/#.state"),
		Period: Pick(random, 400*time.Millisecond, time.Second, 2*time.Second, 4500*time.Millisecond, 7*time.Second, 12*time.Second, 20*time.Second),
		Gap:    Pick(random, 0, time.Millisecond, 20*time.Millisecond, 300*time.Millisecond), WriteTime: Pick(random, time.Millisecond, 30*time.Millisecond, 600*time.Millisecond),
		Log: Pick(random, "", "", "train.log", "history.jsonl", "progress", "runs/events.out.tfevents.1.host"), LogClosed: oneIn(2),
		Metrics: oneIn(6), Trajectory: oneIn(5), Table: oneIn(8), Arguments: oneIn(3), Extra: Pick(random, "", "", "", "", "", "", "best", "top.bin"),
	}
	switch y.Layout {
	case SamePaths:
		y.Publishing = Pick(random, InPlace, InPlace, FileRename, RemoveFirst, BackUpFirst)
	case SameFolder:
		y.Publishing = Pick(random, InPlace, FolderRename, RemoveFirst)
	case StepFolders:
		y.Publishing = Pick(random, InPlace, InPlace, FileRename, FolderRename)
	case StepFiles:
		y.Publishing = Pick(random, InPlace, FileRename)
	}
	if y.isNumbered() {
		y.Keep = random.IntN(4)
		y.PruneFirst = y.Keep > 1 && oneIn(3)
		y.Pointer = Pick(random, "", "", "newest.txt")
	}
	if oneIn(4) {
		y.PauseAt, y.PauseInFile = 1+random.IntN(4), oneIn(2)
	}
	switch {
	case oneIn(6):
		y.Marker = "DONE"
	case y.Publishing == FolderRename && y.Layout == StepFolders && oneIn(2):
		y.Orbax = true
		y.Pointer = ""
	case ranks == 1 && oneIn(8):
		y = Way{Ranks: 1, Layout: OneMap, Below: y.Below, Parts: []string{"state.map"}, Period: y.Period, Log: y.Log, LogClosed: y.LogClosed, Arguments: y.Arguments}
	}
	return y
}

// IsProven reports whether a marker or a known format shows where each save ends.
func (y Way) IsProven() bool { return y.Marker != "" || y.Orbax }

// Streams returns the paths of the files that grow or stay open beside the saves.
func (y Way) Streams() []string { return []string{y.Log, trajectory, table} }

func (y Way) isNumbered() bool { return y.Layout == StepFolders || y.Layout == StepFiles }

// folder returns where a step's files are.
func (y Way) folder(step int) string {
	switch y.Layout {
	case SameFolder:
		return path.Join(y.Below, "last")
	case StepFolders:
		return path.Join(y.Below, fmt.Sprint(y.Stem, step))
	}
	return y.Below
}

func (y Way) temporaryFolder(step int) string {
	if y.Orbax {
		return y.folder(step) + ".orbax-checkpoint-tmp"
	}
	return path.Join(y.Below, "tmp")
}

func (y Way) pathOf(step int, part string) string {
	if y.Layout == StepFiles {
		return path.Join(y.Below, path.Dir(part), fmt.Sprint(y.Stem, step, "-", path.Base(part)))
	}
	return path.Join(y.folder(step), part)
}

func (y Way) partsOf(rank int) []string {
	switch {
	case rank > 0:
		return []string{strings.ReplaceAll(y.Shard, "#", fmt.Sprint(rank))}
	case y.Orbax:
		return append([]string{"_CHECKPOINT_METADATA"}, y.Parts...)
	}
	return y.Parts
}

func contentOf(step int, part string) string {
	first, second := Halves(step, path.Ext(part) == ".pt")
	return first + second
}

// Prologue implements Program.
func (y Way) Prologue() (actions []Action) {
	if y.Below != "." {
		actions = append(actions, Action{Kind: MakeFolder, Path: y.Below, Aside: true})
	}
	if y.Arguments {
		actions = append(actions, Action{Kind: Write, Path: "args.json", Content: "{}", Aside: true})
	}
	if y.Log != "" && !y.LogClosed {
		actions = append(actions, Action{Kind: Continue, Path: y.Log, Content: "started\n", Aside: true})
	}
	return actions
}

// Training implements Program.
func (y Way) Training(step int) (actions []Action) {
	const parts = 3
	for i := range parts {
		actions = append(actions, Action{Pause: y.Period / parts, Kind: Barrier, Aside: true})
		actions = append(actions, y.chatter(step, i)...)
	}
	return append(actions, Action{Pause: y.Period / (10 * parts), Kind: Barrier, Aside: true})
}

func (y Way) chatter(step, i int) (actions []Action) {
	add := func(kind Kind, name, content string) {
		actions = append(actions, Action{Kind: kind, Path: name, Content: content, Aside: true})
	}
	if line := fmt.Sprintln("at", step, i); y.Log != "" && y.LogClosed {
		add(Append, y.Log, line)
	} else if y.Log != "" {
		add(Continue, y.Log, line)
	}
	if y.Metrics {
		add(Write, "metrics.json", fmt.Sprintf(`{"at":%d.%d}`, step, i))
	}
	if y.Trajectory {
		add(Continue, trajectory, fmt.Sprintf("\x00%d.%d", step, i))
	}
	if y.Table {
		add(Patch, table, fmt.Sprintf("\x00%03d.%d", step, i))
	}
	return actions
}

// Saving implements Program.
func (y Way) Saving(step int, random *rand.Rand) (actions []Action) {
	if y.Layout == OneMap {
		return []Action{{Kind: Map, Path: y.pathOf(step, y.Parts[0]), Content: contentOf(step, "")}}
	}
	add := func(a ...Action) { actions = append(actions, a...) }
	if y.PruneFirst {
		add(y.pruning(step)...)
	}
	if y.Layout == SameFolder && y.Publishing == RemoveFirst {
		add(Action{Kind: Remove, Path: y.folder(step)}, Action{Kind: Barrier}, Action{Pause: 30 * time.Millisecond, Kind: Barrier})
	}
	byRank := make([][]Action, y.Ranks)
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
	add(Action{Kind: Barrier})
	if y.Publishing == FolderRename {
		if y.Layout == SameFolder {
			add(Action{Kind: Remove, Path: y.folder(step)})
		}
		add(Action{Kind: Rename, Path: y.temporaryFolder(step), To: y.folder(step)})
	}
	for _, name := range []string{y.Pointer, y.Marker} {
		if name != "" {
			add(Action{Kind: Write, Path: name, Content: contentOf(step, "")})
		}
	}
	return actions
}

// Afterwards implements Program.
func (y Way) Afterwards(step int) (actions []Action) {
	if y.Extra != "" && step%3 == 1 && y.Marker == "" {
		actions = append(actions, Action{Pause: y.Gap, Kind: Write, Path: y.Extra, Content: contentOf(step, ""), Aside: true})
	}
	if !y.PruneFirst {
		actions = append(actions, y.pruning(step)...)
	}
	return append(actions, Action{Kind: Barrier, Aside: true})
}

func (y Way) writing(step, rank int, part string) []Action {
	final := y.pathOf(step, part)
	first := final
	var actions []Action
	switch {
	case y.Publishing == FileRename:
		first = final + ".tmp"
	case y.Publishing == FolderRename:
		first = path.Join(y.temporaryFolder(step), part)
	case y.Publishing == RemoveFirst && y.Layout == SamePaths:
		actions = append(actions, Action{Rank: rank, Kind: Remove, Path: final})
	case y.Publishing == BackUpFirst:
		actions = append(actions, Action{Rank: rank, Kind: Rename, Path: final, To: final + ".bak"})
	}
	beginning, end := Halves(step, path.Ext(part) == ".pt")
	actions = append(actions, Action{Rank: rank, Kind: Open, Path: first, Content: beginning}, Action{Rank: rank, Kind: Finish, Path: first, Content: end, Pause: y.WriteTime})
	if y.Publishing == FileRename {
		actions = append(actions, Action{Rank: rank, Kind: Rename, Path: first, To: final})
	}
	actions[0].Pause = y.Gap
	return actions
}

// addPause stops the save before its last file, or within that.
func (y Way) addPause(files []Action) {
	for i := len(files) - 1; i > 0; i-- {
		if (y.PauseInFile && files[i].Kind == Finish) || (!y.PauseInFile && files[i].Kind == Open) {
			files[i].Pause = longPause
			return
		}
	}
}

// pruning removes the save that has become too old. Rank 0 removes a folder for all, and each rank its own files.
func (y Way) pruning(step int) (actions []Action) {
	old := step - y.Keep
	if !y.isNumbered() || y.Keep == 0 || old < 1 {
		return nil
	}
	if y.Layout == StepFolders {
		return []Action{{Kind: Remove, Path: y.folder(old), Aside: true}}
	}
	for rank := range y.Ranks {
		for _, part := range y.partsOf(rank) {
			actions = append(actions, Action{Rank: rank, Kind: Remove, Path: y.pathOf(old, part), Aside: true})
		}
	}
	return actions
}

// interleave merges the ranks' actions at random, and keeps each rank's in order.
func interleave(byRank [][]Action, random *rand.Rand) (merged []Action) {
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

// Load implements Program.
func (y Way) Load(files Volume) (step int, whole bool) {
	for name, content := range files {
		isTemporary := strings.Contains("/"+name, "tmp/") || strings.HasSuffix(name, ".tmp")
		if !isTemporary && name != y.Extra && name != y.Marker && (y.Pointer == "" || name == y.Pointer) {
			step = max(step, StepOf(content))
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
