package location

import (
	"path"
	"slices"
	"strings"
)

// Writer holds the values of the placeholders.
type Writer struct {
	Job, Member, Container, Role, Rank, Namespace, Run string
}

// Expand fills in the placeholders.
func (l Location) Expand(w Writer) Location {
	fill := strings.NewReplacer("{job}", w.Job, "{member}", w.Member, "{container}", w.Container, "{role}", w.Role, "{rank}", w.Rank,
		"{namespace}", w.Namespace, "{run}", w.Run)
	l.Path = fill.Replace(l.Path)
	if l.Scheme == Secret {
		// A role may hold an underscore, which no object's name can.
		l.Bucket = strings.ReplaceAll(fill.Replace(l.Bucket), "_", "-")
	}
	return l
}

// Has reports whether the URL has one of these placeholders.
func (l Location) Has(placeholders ...string) bool {
	return slices.ContainsFunc(placeholders, func(name string) bool { return strings.Contains(l.Bucket+"/"+l.Path, "{"+name+"}") })
}

// Separated gives each container of each member its own folder, unless the URL has a layout of its own.
func (l Location) Separated() Location {
	if l.Scheme != Secret && !l.Has("job", "member", "container", "role", "rank") {
		l.Path = path.Join(l.Path, "{job}/{member}/{container}")
	}
	return l
}

// PerMember reports whether each member has a place of its own.
func (l Location) PerMember() bool { return l.Has("member", "rank") }

// Depth returns how many folders at the end of the path lie below the one that a run's pods share.
func (l Location) Depth() int {
	segments := strings.Split(l.Path, "/")
	for i, segment := range segments {
		if (Location{Path: segment}).Has("member", "container", "role", "rank") {
			return len(segments) - i
		}
	}
	return 0
}
