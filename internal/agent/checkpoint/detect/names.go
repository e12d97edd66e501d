package detect

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
	"unique"
)

// name is the files that one member writes under one path, whatever the numbers in it.
type name struct {
	rank int
	// pattern is the path with # in place of each number.
	pattern string
}

func byName(a, b name) int {
	return cmp.Or(cmp.Compare(a.rank, b.rank), strings.Compare(a.pattern, b.pattern))
}

var (
	// number also matches the hashes and UUIDs with which some libraries name the parts of a save.
	number = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,}|\d+(\.\d+)?`)
	// stepWord matches what comes before a number that says that it is a step.
	stepWord = regexp.MustCompile(`(?i)(step|epoch|iter|iteration)s?[-_=]?$`)
	// checkpointWord does the same for a folder. A file of that name may be one rank's part.
	checkpointWord = regexp.MustCompile(`(?i)checkpoint[-_]$`)
	// temporaryName matches what programs call a file or folder that they will rename when it is complete.
	temporaryName = regexp.MustCompile(`(?i)te?mp|incomplete|staging|pending|progress|writing|(^|[._-])(new|next|part|partial|wip)$|~$`)
	// temporarySuffix matches what programs add to a file's own name while they write it.
	temporarySuffix = regexp.MustCompile(`(?i)([._-](te?mp|part|partial|incomplete|new)|~)$`)
	// occasionalName matches what programs write only with some saves.
	occasionalName = regexp.MustCompile(`(?i)(^|[/._-])best([/._-]|#|$)`)
	// backupName matches what programs call a save that they move out of the way of the next.
	backupName = regexp.MustCompile(`(?i)(^|[._-])(old|bak|backup|prev|previous)([._-]|\d|$)`)
)

// patternOf gives the files of one name one string.
func patternOf(file string) string {
	return unique.Make(number.ReplaceAllLiteralString(file, "#")).Value()
}

// hasTemporaryPart reports whether a path, or a folder that it is in, has a temporary name.
func hasTemporaryPart(file string) bool {
	return slices.ContainsFunc(strings.Split(file, "/"), temporaryName.MatchString)
}

// IsNumbered reports whether the last part of a path has a number, as the folder of each new save usually does.
func IsNumbered(file string) bool { return strings.ContainsAny(path.Base(file), "0123456789") }

// maxSlots is how many of a path's numbers can be steps.
const maxSlots = 32

// steps has a bit for each number in a name that tells one save from the next, as in step-5. The others, as in shard-2, do not.
type steps uint32

func (s steps) has(slot int) bool { return slot < maxSlots && s&(1<<slot) != 0 }

// namedSteps returns the first numbers of a pattern, as far as words such as "epoch" show them to be steps.
func namedSteps(pattern string) (s steps) {
	before := strings.Split(pattern, "#")
	for slot := range min(len(before)-1, maxSlots) {
		isSavesFolder := checkpointWord.MatchString(before[slot]) && strings.HasPrefix(before[slot+1], "/")
		if !isSavesFolder && !stepWord.MatchString(before[slot]) {
			break
		}
		s |= 1 << slot
	}
	return s
}

// identity returns what a path has in common with its counterpart in other saves.
func (s steps) identity(file string) string {
	if s == 0 {
		return file
	}
	slot := -1
	return number.ReplaceAllStringFunc(file, func(digits string) string {
		slot++
		if s.has(slot) {
			return "#"
		}
		return digits
	})
}

// sighting is one path that has been written under a name.
type sighting struct {
	path string
	// group is the same for paths that are known to be of one save, and zero if nothing is known.
	group int
}

// findSteps returns the numbers that change over some sightings, never go back to an earlier value, and are the same within a save.
// sameSave reports whether two neighbouring sightings are of one.
func findSteps(sightings []*sighting, sameSave func(a, b *sighting) bool) (found, varying steps) {
	values := make([][]string, len(sightings))
	for i, s := range sightings {
		values[i] = number.FindAllString(s.path, maxSlots)
	}
	for slot := range values[0] {
		seen := map[string]bool{values[0][slot]: true}
		isStep := true
		for i := 1; i < len(values) && slot < len(values[i]) && slot < len(values[i-1]); i++ {
			if value := values[i][slot]; value != values[i-1][slot] {
				varying |= 1 << slot
				isStep = isStep && !seen[value] && !sameSave(sightings[i-1], sightings[i])
				seen[value] = true
			}
		}
		if isStep && varying.has(slot) {
			found |= 1 << slot
		}
	}
	// Where each save has a folder of its own, that says all.
	inFolders := steps(1)<<len(number.FindAllString(path.Dir(sightings[0].path), maxSlots-1)) - 1
	if found&inFolders != 0 {
		found &= inFolders
	}
	return found, varying
}
