package detect

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// maxSaves is how many earlier saves a member accounts for. Only a program whose names never repeat has more.
const maxSaves = 16

// Saves has, for each name, the last save in which one member wrote files of that name. Saves are numbered from 1.
type Saves map[string]*part

// part is the files of one name in one save.
type part struct {
	save  int
	paths []string
	// numbers has the values that those paths have in each place. It is made when it is first needed.
	numbers []map[string]bool
}

// Add notes a file of a save, unless a later save has written its name.
func (s Saves) Add(file string, save int) {
	name := Name(file)
	switch p := s[name]; {
	case p == nil || p.save < save:
		s[name] = &part{save: save, paths: []string{file}}
	case p.save == save:
		p.paths = append(p.paths, file)
		p.numbers = nil
	}
}

// Retain forgets the files that are no longer there.
func (s Saves) Retain(isThere func(file string) bool) {
	for name, p := range s {
		p.paths = slices.DeleteFunc(p.paths, func(file string) bool { return !isThere(file) })
		if len(p.paths) == 0 {
			delete(s, name)
		}
	}
}

// Of returns the last save that wrote a file's name, or zero.
func (s Saves) Of(file string) int {
	if p := s[Name(file)]; p != nil {
		return p.save
	}
	return 0
}

// numbers returns those of the newest saves, in order.
func (s Saves) numbers() []int {
	found := map[int]bool{}
	for _, p := range s {
		found[p.save] = true
	}
	all := slices.Sorted(maps.Keys(found))
	return all[max(len(all)-maxSaves, 0):]
}

// inFolder returns the last save that wrote into a folder of the same name as one, or zero.
func (s Saves) inFolder(folder string) (save int) {
	prefix := Name(folder) + "/"
	for name, p := range s {
		if strings.HasPrefix(name, prefix) {
			save = max(save, p.save)
		}
	}
	return save
}

// newNumbers returns a file's numbers, with "" in place of those that the part has in the same place.
// What is left counts saves, as in step-7, and not the shards of one.
func (p *part) newNumbers(file string) []string {
	if p.numbers == nil {
		for _, own := range p.paths {
			_, numbers := split(own)
			for place, number := range numbers {
				if place == len(p.numbers) {
					p.numbers = append(p.numbers, map[string]bool{})
				}
				p.numbers[place][number] = true
			}
		}
	}
	_, numbers := split(file)
	for place := range min(len(numbers), len(p.numbers)) {
		if p.numbers[place][numbers[place]] {
			numbers[place] = ""
		}
	}
	return numbers
}

// count returns how many files of the name one save has, given a file of the next.
// A part may hold several saves that came with no rest between them. They differ where that file has new numbers.
func (p *part) count(next string) int {
	steps := p.newNumbers(next)
	shards := map[string]bool{}
	for _, own := range p.paths {
		name, numbers := split(own)
		if strings.Contains(name, "*") {
			return len(p.paths)
		}
		for place := range min(len(numbers), len(steps)) {
			if steps[place] != "" {
				numbers[place] = ""
			}
		}
		shards[strings.Join(numbers, " ")] = true
	}
	return len(shards)
}

// ofDifferentSaves reports whether two paths of one name cannot be of the same save.
func (s Saves) ofDifferentSaves(a, b string) bool {
	if p := s[Name(a)]; p != nil {
		return !slices.Equal(p.newNumbers(a), p.newNumbers(b))
	}
	// With no save to compare with, only a folder's number is taken for a step. A file's may be that of a shard.
	return firstNumber(path.Dir(a)) != firstNumber(path.Dir(b))
}
