package folder

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"jobwire.io/jobwire/internal/gitignore"
)

// walk visits a folder and all below it but .git, by names that start there.
func walk(folder string, visit func(name string, entry fs.DirEntry) error) error {
	return filepath.WalkDir(folder, func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fmt.Errorf("%w; make it readable, or name it in .gitignore", err)
		}
		name, _ := filepath.Rel(folder, file) // it is below the folder
		if entry.Name() == ".git" {
			return skip(entry)
		}
		return visit(filepath.ToSlash(name), entry)
	})
}

func skip(entry fs.DirEntry) error {
	if entry.IsDir() {
		return fs.SkipDir
	}
	return nil
}

// listPlain lists a folder that is in no repository, and so needs no git. It follows .gitignore all the same.
func listPlain(folder string, visit visitor) error {
	var ignored gitignore.Patterns
	return walk(folder, func(name string, entry fs.DirEntry) error {
		file := filepath.Join(folder, name)
		if name != "." {
			if ignored.Match(name, entry.IsDir()) {
				return skip(entry)
			}
			if err := visit(name, false); err != nil || !entry.IsDir() {
				return err
			}
			if isEnvironment(file) {
				return fs.SkipDir
			}
			if hasGit(file) {
				return cmp.Or(listInner(folder, name, visit), fs.SkipDir)
			}
		}
		patterns, err := readIgnoreFile(file, name)
		ignored = append(ignored, patterns...)
		return err
	})
}

func readIgnoreFile(folder, name string) (gitignore.Patterns, error) {
	data, err := os.ReadFile(filepath.Join(folder, ".gitignore"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("%w; make it readable, or name its folder in .gitignore", err)
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	return gitignore.Parse(text, name), err
}
