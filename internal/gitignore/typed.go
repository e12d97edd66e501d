package gitignore

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

var (
	// A pattern ends at a comma that is not within braces.
	listed = regexp.MustCompile(`(\{[^}]*\}|[^,])+`)
	// listMarks are those of YAML and JSON, within a text.
	listMarks = regexp.MustCompile(`^-\s+|^\[\s*["']|["']\s*\]$`)
	// separator is a space or a semicolon with no backslash before it.
	separator = regexp.MustCompile(`[^\\][\s;]`)
	// joined is one after the end of a pattern, or before the start of one.
	joined = regexp.MustCompile(`(/|\*\.\w+)[\s;]|[^\\\s][\s;]+[*!/]\S`)
)

// Split returns the patterns on a line that a user has written, without the quotes and the marks of a list.
func Split(line string) (patterns []string) {
	for _, text := range listed.FindAllString(line, -1) {
		if text = strings.Trim(listMarks.ReplaceAllString(strings.TrimSpace(text), ""), `"'`); text != "" {
			patterns = append(patterns, text)
		}
	}
	return patterns
}

// Check returns an error for a pattern that could match nothing, or that is clearly several.
func Check(pattern string) error {
	if text, _, _ := parse(pattern); strings.Trim(pattern, "!/.") == "" || !doublestar.ValidatePattern(text) {
		return fmt.Errorf("write %q as a line of a .gitignore, such as logs/ or *.tmp", pattern)
	}
	if joined.MatchString(pattern) {
		return fmt.Errorf("%q would be one pattern; %s", pattern, separateAdvice(pattern))
	}
	return nil
}

// Doubt returns a warning for a pattern that may have been meant as several, or "".
func Doubt(pattern string) string {
	if !separator.MatchString(pattern) {
		return ""
	}
	return fmt.Sprintf("%q is taken for one pattern; %s", pattern, separateAdvice(pattern))
}

func separateAdvice(pattern string) string {
	words := strings.Fields(strings.ReplaceAll(pattern, ";", " "))
	return fmt.Sprintf("for several, write %q, and for one, put a backslash before each space or semicolon", strings.Join(words, ","))
}
