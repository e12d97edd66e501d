package detect

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
)

// Write is a file that a program has written anew, and that is in no save yet.
type Write struct {
	Path string
	// Changed is when its content or name last did. Ended may be later, if it was closed later.
	Began, Changed, Ended time.Time
	Integrity             format.Integrity
	// Open says that it is still being written.
	Open bool
	// Streamed says that it was open for long, under a name that no save has had. It may be a log that a process's end has closed.
	Streamed bool
	// Temporary says that a file of its name has been renamed before.
	Temporary bool
	// Spent says that going back would undo more than one write of its name, or cannot undo this one.
	Spent bool
	// Recent says that it began after the candidate, and Extended that it has grown since.
	Recent, Extended bool
}

func (w Write) isUnfinished() bool { return w.Open || w.Integrity == format.CutShort }

// Stretch is what one member's programs have done since the last save.
type Stretch struct {
	// Writes are in the order in which they ended.
	Writes []Write
	// Folders are the new ones that hold no file.
	Folders []Write
	// Candidate has the paths that had been written by the time of the candidate.
	Candidate []string
	// LastChange is when a write, a rename or a deletion last ended.
	LastChange time.Time
	// Undone says that some write has been replaced or deleted. RecentlyUndone has, in order, the names of those that began after the candidate.
	Undone         bool
	RecentlyUndone []string
	// LastSave is when the last write of the last save began.
	LastSave time.Time
	// Stop is how the programs have ended. It is zero while they run.
	Stop Stop
	// Lasts says that the folder outlives the pod, so that saves may have been made there which no sidecar saw.
	Lasts bool
	// Has reports whether the folder has a path now.
	Has func(file string) bool
}

// Stop is the end of one member's programs.
type Stop struct {
	// At is when the first failed, or was told to stop.
	At                      time.Time
	Interrupted, ExitedZero bool
}

// Account is what a member tells the judge of a Stretch. Its size does not grow with the files, except for those of a known format.
// It names earlier saves by their numbers, and uses zero for names that none has had.
type Account struct {
	Rank int
	// Writes counts them. Shape is a digest of their names, with how often each occurs.
	Writes int
	Shape  string
	// LastChange and LastSave are as in the Stretch, and LastBegan is when the last write began. StoppedAt is as in the Stop.
	LastChange, LastSave, LastBegan, StoppedAt time.Time

	// Saves are the earlier ones that the member has files of. Lacks has a name of each that it has not written again in full.
	Saves []int
	Lacks map[int]string
	// Touched are the saves whose names it has written, and Spent those of them that cannot be gone back to by one step.
	Touched, Spent []int
	// Once are those of which some write could go back. Undone is as in the Stretch.
	Once   []int
	Undone bool
	// Emptied says that all its files of the last of Saves have gone, or with a marker any.
	Emptied bool

	// Steps has the leading numbers of each name in the last of Saves. NewSteps has those of the writes, up to the first that is new for the name.
	Steps, NewSteps []string
	// AddsToAFolder says that a write with a new number lies beside an earlier save's file of its name.
	AddsToAFolder bool
	// FirstUnknown is when the first finished write of a new name ended. LastKnown is when the last one of an earlier save's name began.
	FirstUnknown, LastKnown time.Time

	// Unfinished counts the writes that are open or cut short. It says why for one, and whose names they have.
	Unfinished      int
	WhyUnfinished   string
	UnfinishedSaves []int
	// Unverified says that the end of some file is shown neither by its content nor, perhaps, by a format.
	Unverified bool
	// Formats has the files and folders that may be of a known format.
	Formats []format.File
	// Marker is when the marker was last written. NearMarker is a file that may have been meant as one.
	Marker     time.Time
	NearMarker string
	// AfterMarked is the folder of an unfinished save, if all other writes are of saves that have ended with a marker.
	AfterMarked string

	// BeforeSIGTERM and AfterSIGTERM have the saves whose names it began to write then.
	BeforeSIGTERM, AfterSIGTERM []int
	// AtSIGTERM says that one of the latter began so soon that it may have been no answer to the signal.
	AtSIGTERM bool
	// Dying is a file that a process's death may have closed, in a run of files of one name.
	Dying string

	Sequel Sequel
}

// Sequel is how the writes after the candidate stand to those before it.
type Sequel struct {
	// Again has the saves whose names have been begun again, first at FirstAgain.
	Again      []int
	FirstAgain time.Time
	// Adds has those of the other writes. FirstNew is when the first ended whose name the member had never written.
	Adds     []int
	FirstNew time.Time
	// NewAtOnce says that such a name has been written twice, so that its first write may have come straight after the candidate.
	NewAtOnce bool
	// Extends says that a file of the candidate's has grown.
	Extends bool
	// Varies says that the names are not the same as those before the candidate.
	Varies bool
}

// Account sums a stretch up. marker is the name of the program's own, or "".
func (s Saves) Account(stretch Stretch, marker string) Account {
	a := Account{Writes: len(stretch.Writes), LastChange: stretch.LastChange, LastSave: stretch.LastSave, StoppedAt: stretch.Stop.At, Saves: s.numbers(), Lacks: map[int]string{}}
	a.Undone = stretch.Undone
	byName := map[string][]string{}
	for _, w := range stretch.Writes {
		name, save := Name(w.Path), s.Of(w.Path)
		s.noteWrite(&a, w, save, byName[name])
		byName[name] = append(byName[name], w.Path)
		a.noteContent(w, save)
		a.noteMarker(w, marker)
		a.noteSIGTERM(w, save, stretch.Stop)
	}
	for _, w := range stretch.Writes {
		// A temporary file would have been renamed before its writer went on.
		if w.Temporary && s.Of(w.Path) == 0 && !w.isUnfinished() && a.LastKnown.Sub(w.Ended) >= Pause {
			a.FirstUnknown = earliest(a.FirstUnknown, w.Ended)
		}
	}
	for _, folder := range stretch.Folders {
		if save := s.inFolder(folder.Path); save > 0 {
			a.Touched = with(a.Touched, save)
		}
		if format.Recognizes(folder.Path) {
			a.Formats = append(a.Formats, format.File{Path: folder.Path, Folder: true, Changed: folder.Changed})
		}
	}
	s.noteEarlier(&a, byName, stretch.Has, marker)
	if stretch.Lasts {
		a.AfterMarked = s.afterMarked(stretch.Writes, a.Marker)
	}
	a.Shape = shapeOf(byName)
	a.Dying = dyingFile(stretch)
	a.Sequel = s.sequelOf(stretch)
	return a
}

// noteWrite compares a write with the last save that had its name. before has the paths of its name that the stretch wrote before it.
func (s Saves) noteWrite(a *Account, w Write, save int, before []string) {
	a.LastBegan = latest(a.LastBegan, w.Began)
	if save == 0 && w.Temporary {
		return
	}
	a.Touched = with(a.Touched, save)
	if w.Spent || (len(before) > 0 && s.ofDifferentSaves(before[0], w.Path)) {
		a.Spent = with(a.Spent, save)
	} else if save > 0 {
		a.Once = with(a.Once, save)
	}
	if save == 0 {
		if !w.isUnfinished() {
			a.FirstUnknown = cmp.Or(a.FirstUnknown, w.Ended)
		}
		return
	}
	a.LastKnown = latest(a.LastKnown, w.Began)
	if len(before) > 0 {
		return
	}
	if firstNew := slices.IndexFunc(s[Name(w.Path)].newNumbers(w.Path), func(number string) bool { return number != "" }); firstNew >= 0 {
		a.NewSteps = with(a.NewSteps, leadingNumbers(w.Path)[firstNew])
		a.AddsToAFolder = a.AddsToAFolder || path.Dir(w.Path) == path.Dir(s[Name(w.Path)].paths[0])
	}
}

func (a *Account) noteContent(w Write, save int) {
	switch {
	case w.Open:
		a.WhyUnfinished = Shown(w.Path) + " is still being written"
	case w.Integrity == format.CutShort:
		a.WhyUnfinished = Shown(w.Path) + " is cut short"
	}
	switch {
	case w.isUnfinished():
		a.Unfinished++
		a.UnfinishedSaves = with(a.UnfinishedSaves, save)
	case format.Recognizes(w.Path):
		a.Formats = append(a.Formats, format.File{Path: w.Path, Changed: w.Changed, Whole: w.Integrity == format.Whole})
	case w.Integrity != format.Whole && !w.Streamed:
		a.Unverified = true
	}
}

// afterMarked returns the one new folder of all writes since the marker, if those before it have the same with other numbers.
func (s Saves) afterMarked(writes []Write, markedAt time.Time) (next string) {
	marked := map[string]bool{}
	for _, w := range writes {
		folder, earlier := path.Dir(w.Path), s[Name(w.Path)]
		isNew := earlier == nil || !slices.Contains(earlier.paths, w.Path)
		switch isLater := w.Began.After(markedAt); {
		case isLater && isNew && cmp.Or(next, folder) == folder:
			next = folder
		case isLater || w.isUnfinished():
			return ""
		default:
			marked[folder] = true
		}
	}
	for folder := range marked {
		if !marked[next] && Name(folder) == Name(next) {
			return next
		}
	}
	return ""
}

func (a *Account) noteMarker(w Write, marker string) {
	stem := func(file string) string {
		base := strings.Trim(path.Base(file), "._")
		return strings.ToLower(strings.TrimSuffix(base, path.Ext(base)))
	}
	switch {
	case marker == "":
	case format.IsMarker(w.Path, marker):
		a.Marker = latest(a.Marker, w.Began)
	case stem(w.Path) == stem(marker):
		a.NearMarker = w.Path
	}
}

func (a *Account) noteSIGTERM(w Write, save int, stop Stop) {
	if !stop.Interrupted || (w.Streamed && w.Began.Before(stop.At)) {
		return
	}
	// Within one tick of the kernel's clock the order is unknown. A program that exits 0 has most likely answered the signal.
	if w.Began.Before(stop.At.Add(-ClockTick)) {
		a.BeforeSIGTERM = with(a.BeforeSIGTERM, save)
		return
	}
	a.AfterSIGTERM = with(a.AfterSIGTERM, save)
	a.AtSIGTERM = a.AtSIGTERM || (!stop.ExitedZero && w.Began.Before(stop.At.Add(ClockTick)))
}

// noteEarlier says what the stretch lacks of each earlier save, and what has become of the last.
func (s Saves) noteEarlier(a *Account, written map[string][]string, has func(string) bool, marker string) {
	if len(a.Saves) == 0 {
		return
	}
	var ofLastSave []string
	for _, name := range slices.Sorted(maps.Keys(s)) {
		p := s[name]
		isLacking := len(written[name]) == 0 || len(written[name]) < p.count(written[name][0])
		if isLacking && p.save >= a.Saves[0] && !format.IsMarker(p.paths[0], marker) {
			a.Lacks[p.save] = cmp.Or(a.Lacks[p.save], name)
		}
		if format.MayEndSave(p.paths[0]) {
			for _, file := range p.paths {
				a.Formats = append(a.Formats, format.File{Path: file, Saved: true})
			}
		}
		if p.save == a.Saves[len(a.Saves)-1] {
			ofLastSave = append(ofLastSave, p.paths...)
			a.Steps = with(a.Steps, leadingNumbers(p.paths[len(p.paths)-1])...)
		}
	}
	// Only a marker rules out that the program has deleted some of them for good.
	gone := slices.DeleteFunc(slices.Clone(ofLastSave), has)
	a.Emptied = len(gone) == len(ofLastSave) || (marker != "" && len(gone) > 0)
}

func shapeOf(written map[string][]string) string {
	digest := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(written)) {
		_, _ = fmt.Fprintf(digest, "%q %d", name, len(written[name])) // a hash never fails
	}
	return fmt.Sprintf("%x", digest.Sum(nil))
}

// dyingFile is for a program that saves one file after another under ever-new numbers, and so has no save to go back to.
func dyingFile(stretch Stretch) string {
	if stretch.Stop.At.IsZero() || stretch.Stop.ExitedZero {
		return ""
	}
	writes := slices.DeleteFunc(slices.Clone(stretch.Writes), func(w Write) bool { return w.Streamed })
	if len(writes) < 2 {
		return ""
	}
	before, last := writes[len(writes)-2], writes[len(writes)-1]
	isNextSave := Name(before.Path) == Name(last.Path) && last.Began.Sub(before.Ended) >= Pause
	closedAtTheEnd := last.Ended.After(stretch.Stop.At.Add(-deathNotice))
	if isNextSave && closedAtTheEnd && last.Integrity != format.Whole {
		return last.Path
	}
	return ""
}

func (s Saves) sequelOf(stretch Stretch) (sequel Sequel) {
	written := map[string]bool{}
	lastOfName := map[string]string{}
	for _, file := range stretch.Candidate {
		written[file] = true
		lastOfName[Name(file)] = file
	}
	recentNames := map[string]bool{}
	for _, w := range stretch.Writes {
		sequel.Extends = sequel.Extends || w.Extended
		if !w.Recent {
			continue
		}
		name, save := Name(w.Path), s.Of(w.Path)
		recentNames[name] = true
		before, isRepeated := lastOfName[name]
		if written[w.Path] || (isRepeated && s.ofDifferentSaves(before, w.Path)) {
			sequel.Again = with(sequel.Again, save)
			sequel.FirstAgain = earliest(sequel.FirstAgain, w.Began)
			continue
		}
		sequel.Adds = with(sequel.Adds, save)
		if save > 0 || isRepeated {
			continue
		}
		sequel.Varies = true
		if _, isRewritten := slices.BinarySearch(stretch.RecentlyUndone, name); isRewritten {
			sequel.NewAtOnce = true
		} else if !w.isUnfinished() && !w.Temporary {
			sequel.FirstNew = cmp.Or(sequel.FirstNew, w.Ended)
		}
	}
	for _, name := range stretch.RecentlyUndone {
		if p := s[name]; p != nil && lastOfName[name] == "" {
			sequel.Adds = with(sequel.Adds, p.save)
		}
	}
	sequel.Varies = sequel.Varies || len(recentNames) != len(lastOfName)
	return sequel
}

// Shift turns an account's times into those of a clock that is ahead by an offset.
func (a *Account) Shift(offset time.Duration) {
	times := []*time.Time{&a.LastChange, &a.LastSave, &a.LastBegan, &a.StoppedAt, &a.FirstUnknown, &a.LastKnown, &a.Marker, &a.Sequel.FirstAgain, &a.Sequel.FirstNew}
	for i := range a.Formats {
		times = append(times, &a.Formats[i].Changed)
	}
	for _, at := range times {
		if !at.IsZero() {
			*at = at.Add(offset)
		}
	}
}

// with adds values to a small set.
func with[T comparable](set []T, values ...T) []T {
	for _, value := range values {
		if !slices.Contains(set, value) {
			set = append(set, value)
		}
	}
	return set
}

func overlap[T comparable](a, b []T) bool {
	return slices.ContainsFunc(a, func(value T) bool { return slices.Contains(b, value) })
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// earliest passes over a time that is not set.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}
