package location

import (
	"path"
	"strings"
)

// Writer holds the values of the placeholders.
type Writer struct {
	Job, Member, Container, Role, Rank string
}

// Expand fills in the placeholders.
func (l Location) Expand(w Writer) Location {
	fill := strings.NewReplacer("{job}", w.Job, "{member}", w.Member, "{container}", w.Container, "{role}", w.Role, "{rank}", w.Rank)
	l.Path = fill.Replace(l.Path)
	if l.Scheme == Secret {
		// A role may hold an underscore, which no object's name can.
		l.Bucket = strings.ReplaceAll(fill.Replace(l.Bucket), "_", "-")
	}
	return l
}

// Separated gives each container of each member its own folder, unless the URL has a layout of its own.
func (l Location) Separated() Location {
	if l.Scheme != Secret && !strings.Contains(l.Path, "{") {
		l.Path = path.Join(l.Path, "{job}/{member}/{container}")
	}
	return l
}
