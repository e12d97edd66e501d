// Package glob matches paths as .gitignore does.
package glob

import (
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Patterns are lines of a .gitignore. The last one that matches a path counts.
type Patterns []string

func parse(pattern string) (text string, negated, onlyFolders bool) {
	text, negated = strings.CutPrefix(pattern, "!")
	text, onlyFolders = strings.CutSuffix(text, "/")
	if !strings.Contains(text, "/") {
		text = "**/" + text
	}
	// To git, this is all that the folder holds, and not the folder itself.
	if strings.HasSuffix(text, "/**") {
		text += "/*"
	}
	return strings.TrimPrefix(strings.TrimPrefix(text, "./"), "/"), negated, onlyFolders
}

// Match reports whether a path itself matches.
func (p Patterns) Match(name string, folder bool) (matched bool) {
	for _, pattern := range p {
		text, negated, onlyFolders := parse(pattern)
		if matched == negated && (folder || !onlyFolders) && doublestar.MatchUnvalidated(text, name) {
			matched = !negated
		}
	}
	return matched
}

// Cover reports whether a path, or a folder that it is in, matches.
func (p Patterns) Cover(name string, folder bool) bool {
	for ; name != "." && name != "/"; name, folder = path.Dir(name), true {
		if p.Match(name, folder) {
			return true
		}
	}
	return false
}
