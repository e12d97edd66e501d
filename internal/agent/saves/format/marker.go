package format

import "path"

// IsMarker reports whether a path is a program's own marker. A marker with no folder in its name may be in any.
func IsMarker(name, marker string) bool { return name == marker || path.Base(name) == marker }

// Unmarked says why a program's own marker does not vouch for the changes, or returns "".
func Unmarked(f Files, marker string) string {
	isMarker := func(name string) bool { return IsMarker(name, marker) }
	others := func(name string) bool { return !f.Paths[name] && !isMarker(name) }
	newest, _ := f.lastChange(isMarker)
	if newest == "" {
		return "no " + marker + " has been written"
	}
	if later, _ := f.lastChange(others); !f.follows(newest, others) {
		return later + " has changed since " + newest + " was written"
	}
	return ""
}
