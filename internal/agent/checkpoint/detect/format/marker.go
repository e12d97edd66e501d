package format

import "path"

// IsMarker reports whether a path is a program's own marker. A marker with no folder in its name may be in any.
func IsMarker(name, marker string) bool { return name == marker || path.Base(name) == marker }
