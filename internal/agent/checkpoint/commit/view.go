package commit

import (
	"iter"
	"path"
	"strings"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
	"jobwire.io/jobwire/internal/gitignore"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// view yields what a restore of a generation gives a member. has tells which paths its disk has already.
func (c Config) view(g *checkpoint.Generation, rank int, has func(name string) bool) iter.Seq[checkpoint.Entry] {
	isShared := c.isShared()
	older := pathSet{}
	if !c.All && !c.Own && !isShared {
		older = olderSaves(g, c.Folder())
	}
	return func(yield func(checkpoint.Entry) bool) {
		leadingToOwn := pathSet{}
		for _, e := range g.Entries {
			if e.Rank == rank && older.covers(e.Path) {
				leadingToOwn.addWithParents(e.Path)
			}
		}
		for e := range g.InView(rank, c.Own && !isShared) {
			if isShared {
				e.Rank = rank
			}
			isSpared := older.covers(e.Path) && !leadingToOwn[e.Path] && !has(e.Path)
			if !isSpared && !gitignore.Patterns(c.Ignore).Cover(e.Path, e.Kind == checkpoint.Folder) && !yield(e) {
				return
			}
		}
	}
}

// pathSet is a set of files and folders.
type pathSet map[string]bool

// covers reports whether it has a path, or a folder that this is in.
func (s pathSet) covers(name string) bool { return s.topmost(name) != "" }

func (s pathSet) topmost(name string) (top string) {
	for ; len(s) > 0 && name != "." && name != "/"; name = path.Dir(name) {
		if s[name] {
			top = name
		}
	}
	return top
}

func (s pathSet) addWithParents(name string) {
	for ; name != "." && name != "/" && !s[name]; name = path.Dir(name) {
		s[name] = true
	}
}

// knownSave is one of a known format, or a part of one.
type knownSave struct {
	path, step string
	number     int
}

// olderSaves returns the saves in a known format that two later ones have followed, and that no link names.
func olderSaves(g *checkpoint.Generation, folder string) pathSet {
	series := map[string][]knownSave{}
	seen, linked, leadingToLinked := pathSet{}, pathSet{}, pathSet{}
	for _, e := range g.Entries {
		if e.Kind == checkpoint.Link {
			target, isAbsolute := strings.CutPrefix(path.Clean(e.Target), folder+"/")
			if !isAbsolute {
				target = path.Join(path.Dir(e.Path), e.Target)
			}
			linked[target] = true
			leadingToLinked.addWithParents(target)
		}
		if save, step := format.SaveOf(e.Path); save != "" && e.Save > 0 && !seen[save] {
			seen[save] = true
			series[detect.Name(save)] = append(series[detect.Name(save)], knownSave{save, step, e.Save})
		}
	}
	older := pathSet{}
	for _, saves := range series {
		for _, s := range saves {
			if s.isFollowedByTwo(saves) && !linked.covers(s.path) && !leadingToLinked[s.path] {
				older[s.path] = true
			}
		}
	}
	return older
}

func (s knownSave) isFollowedByTwo(series []knownSave) bool {
	later := map[string]bool{}
	for _, other := range series {
		if other.number > s.number && other.step != s.step {
			later[other.step] = true
		}
		if len(later) == 2 {
			return true
		}
	}
	return false
}
