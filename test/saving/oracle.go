package saving

import (
	"fmt"
	"slices"
	"strings"
)

// Outcome is what a program finds after a fault, beside what it would find on a plain volume.
type Outcome struct {
	Program
	Found, Plain Volume
	// Finished is the last save that it had finished, and AtItsEnd the plain volume at the end of each.
	Finished int
	AtItsEnd map[int]Volume
	// DiskLost says that some pod's disk has gone. Uploaded is then the last save that there was time to upload,
	// and Recent has each state that the plain volume has had since.
	DiskLost bool
	Uploaded int
	Recent   []Volume
}

// IsTorn reports whether the program would load half a save from some files.
func (o Outcome) IsTorn(files Volume) bool {
	_, whole := o.Load(files)
	return !whole
}

// Breach says how the outcome is worse than a plain volume's, or returns "". streams are the paths of the files that only grow, or change in place.
func (o Outcome) Breach(streams ...string) string {
	least := o.Finished - 1
	plainStates := []Volume{o.Plain}
	if o.DiskLost {
		least = min(least, o.Uploaded)
		plainStates = append(plainStates, o.Recent...)
	}
	step, whole := o.Load(o.Found)
	isAsPlain := func(plain Volume) bool { return o.isLessUnfinished(plain, streams) }
	switch {
	case slices.ContainsFunc(plainStates, isAsPlain):
		return ""
	case !whole:
		return fmt.Sprintf("it finds half of step %d, and not what a plain volume has", step)
	case step < least:
		return fmt.Sprintf("it finds step %d, and had finished step %d", step, o.Finished)
	}
	for _, name := range streams {
		if len(o.Found[name]) < len(o.AtItsEnd[step][name]) {
			return fmt.Sprintf("it finds less of %s than there was at step %d", name, step)
		}
	}
	return ""
}

// isLessUnfinished reports whether the program finds what a plain volume has, or that less files of a save which it had not finished.
func (o Outcome) isLessUnfinished(plain Volume, streams []string) bool {
	step, whole := o.Load(plain)
	for name, content := range plain {
		got, isThere := o.Found[name]
		isUnfinished := isCut(content) || (!whole && StepOf(content) == step)
		switch {
		case isThere && got == content, !isThere && isUnfinished:
		case o.DiskLost && slices.Contains(streams, name):
		default:
			return false
		}
	}
	// What another rank has deleted may stay.
	foundStep, _ := o.Load(o.Found)
	return foundStep <= step
}

// The ends of every generated or recorded file of a save.
const (
	// Beginning is followed by the step.
	Beginning = "step "
	End       = "finished"
)

func isCut(content string) bool {
	return content == "" || (strings.Contains(content, Beginning) && strings.Contains(content, "\x00") && !strings.Contains(content, End))
}

// Halves returns the two halves of a file that a step writes. Both have the same length for each step.
// An archive has the first and the last record of a zip file.
func Halves(step int, isArchive bool) (first, second string) {
	first = fmt.Sprintf("%s%03d\x00%s", Beginning, step, strings.Repeat("\x01", 90))
	second = strings.Repeat("\x02", 70) + End
	if isArchive {
		return "PK\x03\x04" + first, second + "PK\x05\x06" + strings.Repeat("\x00", 18)
	}
	return first, second
}

// StepOf returns the step that has written a content, or zero.
func StepOf(content string) (step int) {
	if _, rest, found := strings.Cut(content, Beginning); found {
		_, _ = fmt.Sscanf(rest, "%03d", &step) // no step is zero
	}
	return step
}
