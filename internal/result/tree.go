package result

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"jobwire.io/jobwire/internal/wire"
)

// maxLinks is Linux's own limit on a chain of links.
const maxLinks = 40

// Tree is what one or more containers left in /outputs. It reads through os.Root, so no link leads out.
type Tree struct {
	Files   []File
	Links   []Link
	Skipped []string

	sources map[string]source
}

type source struct {
	root *os.Root
	name string
}

// Add takes in a container's folder, which must stay open for as long as the tree is used.
func (t *Tree) Add(root *os.Root) error { return t.addFolder(root, ".") }

func (t *Tree) addFolder(root *os.Root, folder string) error {
	entries, err := fs.ReadDir(root.FS(), folder)
	if err != nil {
		return unreadable(folder, err)
	}
	for _, entry := range entries {
		name := path.Join(folder, entry.Name())
		switch {
		case !utf8.ValidString(name):
			err = fmt.Errorf("the name %q is not UTF-8, which no store can hold; rename it", name)
		// These come along with a copy of an earlier result, or with a volume of the user's.
		case strings.HasPrefix(entry.Name(), wire.ReservedPrefix) || name == "lost+found":
		case entry.IsDir():
			err = t.addFolder(root, name)
		default:
			err = t.addEntry(root, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *Tree) addEntry(root *os.Root, name string) error {
	target, info, err := resolve(root, name)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return unreadable(name, err)
	case err != nil && target == name:
		return unreadable(name, err)
	case err != nil:
		t.Skipped = append(t.Skipped, name+" (a link to nothing inside "+wire.OutputsDir+")")
	case info.IsDir():
		relative, _ := filepath.Rel(path.Dir(name), target) // both are relative and local
		t.Links = append(t.Links, Link{Path: name, Target: relative})
	case !info.Mode().IsRegular():
		t.Skipped = append(t.Skipped, name+" (not a regular file)")
	case t.sources[name].root != nil:
		return fmt.Errorf("two containers wrote %s, and share one place; put {container} in jobwire.io/output", name)
	default:
		if t.sources == nil {
			t.sources = map[string]source{}
		}
		t.sources[name] = source{root, target}
		t.Files = append(t.Files, File{Path: name, Size: info.Size(), Executable: info.Mode()&0o100 != 0})
	}
	return nil
}

// resolve follows links as the container saw them, to whom the folder was /outputs.
func resolve(root *os.Root, name string) (string, fs.FileInfo, error) {
	for range maxLinks {
		info, err := root.Lstat(name)
		if err != nil || info.Mode()&fs.ModeSymlink == 0 {
			return name, info, err
		}
		target, err := root.Readlink(name)
		if err != nil {
			return name, nil, err
		}
		if !path.IsAbs(target) {
			target = path.Join(wire.OutputsDir, path.Dir(name), target)
		}
		inside, found := strings.CutPrefix(path.Clean(target)+"/", wire.OutputsDir+"/")
		if !found {
			break
		}
		name = path.Clean(inside)
	}
	return "", nil, fs.ErrNotExist
}

// Open opens one of the tree's files.
func (t *Tree) Open(name string) (*os.File, error) {
	file, err := t.sources[name].root.Open(t.sources[name].name)
	if err != nil {
		return nil, unreadable(name, err)
	}
	return file, nil
}

// Size returns the bytes in all files.
func (t *Tree) Size() int64 { return totalSize(t.Files) }

func unreadable(name string, err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%s cannot be read by user %d; give the wired containers one securityContext.runAsUser, or let others read it", path.Join(wire.OutputsDir, name), os.Getuid())
	}
	return fmt.Errorf("reading %s: %w", path.Join(wire.OutputsDir, name), err)
}
