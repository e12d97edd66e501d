package folder

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"jobwire.io/jobwire/internal/gitignore"
)

// ignored has the patterns that have been read so far. Their paths start at the top of the repository.
type ignored struct {
	patterns gitignore.Patterns
	// prefix leads from there to the folder that is sent.
	prefix string
}

// ignoredAbove reads the patterns that a repository has for a folder within it.
func ignoredAbove(folder string) (*ignored, error) {
	top := folder
	var steps []string
	for !exists(filepath.Join(top, ".git")) {
		if top == filepath.Dir(top) {
			return &ignored{prefix: "."}, nil
		}
		steps = append([]string{filepath.Base(top)}, steps...)
		top = filepath.Dir(top)
	}
	i := &ignored{prefix: "."}
	var err error
	if exclude := filepath.Join(top, ".git", "info", "exclude"); exists(exclude) {
		err = i.readFile(exclude, ".")
	}
	for _, step := range steps {
		err = errors.Join(err, i.readFile(filepath.Join(top, i.prefix, ".gitignore"), i.prefix))
		i.prefix = path.Join(i.prefix, step)
	}
	// Whoever runs from a folder that the repository ignores still means to send it.
	i.patterns = slices.DeleteFunc(i.patterns, func(pattern string) bool { return gitignore.Patterns{pattern}.Cover(i.prefix, true) })
	return i, err
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

// read adds the patterns of a folder's own .gitignore. name is the folder's, within the one that is sent.
func (i *ignored) read(folder, name string) error {
	return i.readFile(filepath.Join(folder, ".gitignore"), path.Join(i.prefix, name))
}

func (i *ignored) readFile(file, folder string) error {
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	i.patterns = append(i.patterns, gitignore.Parse(text, folder)...)
	return err
}

// covers reports whether an entry stays behind. No pattern can bring back a repository or a file of secrets.
func (i *ignored) covers(name string, isFolder bool) bool {
	base := path.Base(name)
	return base == ".git" || strings.HasPrefix(base, ".env") || i.patterns.Match(path.Join(i.prefix, name), isFolder)
}
