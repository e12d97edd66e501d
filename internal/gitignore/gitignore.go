// Package gitignore matches paths as .gitignore does.
package gitignore

import (
	"path"
	"regexp"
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

// Parse returns the patterns of a .gitignore file. folder leads to that file from where the paths start, and is "." if it is there.
func Parse(text, folder string) (patterns Patterns) {
	for line := range strings.Lines(text) {
		line = trailingSpace.ReplaceAllString(strings.TrimRight(line, "\r\n"), "$1")
		if strings.Trim(line, "!/") == "" || line[0] == '#' {
			continue
		}
		// To git, a brace is no more than a letter.
		line = escapeOrBrace.ReplaceAllStringFunc(line, func(found string) string { return `\` + strings.TrimPrefix(found, `\`) })
		patterns = append(patterns, within(folder, line))
	}
	return patterns
}

var (
	trailingSpace = regexp.MustCompile(`((?:^|[^\\])(?:\\.)*?) +$`)
	escapeOrBrace = regexp.MustCompile(`\\.|[{}]`)
	special       = regexp.MustCompile(`[\\*?\[\]{}]`)
)

// Exactly returns the pattern that matches one path.
func Exactly(name string) string { return "/" + special.ReplaceAllString(name, `\$0`) }

// within returns a pattern that matches below a folder as another does at the top.
func within(folder, pattern string) string {
	if folder == "." {
		return pattern
	}
	text, negated, onlyFolders := parse(pattern)
	text = Exactly(folder) + "/" + text
	if negated {
		text = "!" + text
	}
	if onlyFolders {
		text += "/"
	}
	return text
}

// Match reports whether a path itself matches.
func (p Patterns) Match(name string, folder bool) (matched bool) {
	for _, pattern := range p {
		text, negated, onlyFolders := parse(pattern)
		fitsKind := folder || !onlyFolders
		if matched == negated && fitsKind && doublestar.MatchUnvalidated(text, name) {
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
