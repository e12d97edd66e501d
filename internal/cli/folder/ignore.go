package folder

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ignored has the patterns that have been read so far. Their paths start at the top of the repository.
type ignored struct {
	patterns []gitignore.Pattern
	// prefix leads from there to the folder that is sent.
	prefix []string
}

// ignoredAbove reads the patterns that a repository has for a folder within it.
func ignoredAbove(folder string) (*ignored, error) {
	i := &ignored{}
	top := folder
	for !exists(filepath.Join(top, ".git")) {
		if top == filepath.Dir(top) {
			return &ignored{}, nil
		}
		i.prefix = slices.Insert(i.prefix, 0, filepath.Base(top))
		top = filepath.Dir(top)
	}
	var err error
	if exclude := filepath.Join(top, ".git", "info", "exclude"); exists(exclude) {
		err = i.readFile(exclude, nil)
	}
	for depth := range i.prefix {
		err = errors.Join(err, i.readFile(filepath.Join(top, filepath.Join(i.prefix[:depth]...), ".gitignore"), i.prefix[:depth]))
	}
	// Whoever runs from a folder that the repository ignores still means to send it.
	i.patterns = slices.DeleteFunc(i.patterns, func(p gitignore.Pattern) bool {
		return len(i.prefix) > 0 && p.Match(i.prefix, true) == gitignore.Exclude
	})
	return i, err
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

// read adds the patterns of a folder's own .gitignore. name is the folder's, within the one that is sent.
func (i *ignored) read(folder, name string) error {
	return i.readFile(filepath.Join(folder, ".gitignore"), i.pathOf(name))
}

func (i *ignored) readFile(file string, domain []string) error {
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	for line := range strings.Lines(text) {
		if line = strings.TrimRight(line, "\r\n"); strings.TrimSpace(line) != "" && line[0] != '#' {
			i.patterns = append(i.patterns, gitignore.ParsePattern(line, domain))
		}
	}
	return err
}

func (i *ignored) pathOf(name string) []string {
	if name == "." {
		return i.prefix
	}
	return slices.Concat(i.prefix, strings.Split(name, "/"))
}

// covers reports whether an entry stays behind. No pattern can bring back a repository or a file of secrets.
func (i *ignored) covers(name string, isFolder bool) bool {
	base := path.Base(name)
	return base == ".git" || strings.HasPrefix(base, ".env") || gitignore.NewMatcher(i.patterns).Match(i.pathOf(name), isFolder)
}
