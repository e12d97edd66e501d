package result

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"jobwire.io/jobwire/internal/protocol"
)

// Tree is what one or more containers left in /outputs. It reads through os.Root, so no link leads out.
type Tree struct {
	Contents
	// Skipped names what cannot be saved, and why.
	Skipped []string
	// Lost says that some of that was an entry of the program's own, and not a mode or a file of jobwire's.
	Lost bool

	sources map[string]source
}

// source is where an entry is read from.
type source struct {
	root   *os.Root
	name   string
	folder bool
}

// Add takes in a container's folder, which must stay open for as long as the tree is used.
func (t *Tree) Add(root *os.Root) error {
	if t.sources == nil {
		t.sources = map[string]source{}
	}
	_, err := t.addFolder(root, ".")
	return err
}

// AddSome takes in some files of another folder, below a name that is free. A link to a file becomes a copy, since its target may not be among them.
// What cannot be read is left out, since nobody has asked for these files by putting them there.
func (t *Tree) AddSome(root *os.Root, names []string, below string) {
	for t.sources[below].root != nil {
		below += "_"
	}
	for _, name := range names {
		if ignored(name) {
			continue
		}
		info, err := statReadable(root, name)
		switch {
		case errors.Is(err, fs.ErrPermission):
			t.Skipped = append(t.Skipped, path.Join(below, name)+" (it cannot be read)")
		case err == nil && info.Mode().IsRegular():
			f := File{Path: path.Join(below, name), Size: info.Size(), Executable: info.Mode()&0o100 != 0}
			f.Mode = modeOf(info.Mode(), f.usualMode())
			t.sources[f.Path] = source{root: root, name: name}
			t.Files = append(t.Files, f)
		}
	}
}

func statReadable(root *os.Root, name string) (fs.FileInfo, error) {
	info, err := root.Stat(name)
	if err != nil || !info.Mode().IsRegular() {
		return info, err
	}
	file, err := root.Open(name)
	if err != nil {
		return nil, err
	}
	return info, file.Close()
}

// addFolder reports whether the folder holds anything that is saved.
func (t *Tree) addFolder(root *os.Root, folder string) (filled bool, err error) {
	// fs.ReadDir would refuse a name that is not UTF-8.
	dir, err := root.Open(folder)
	if err != nil {
		return false, unreadable(folder, err)
	}
	names, err := dir.Readdirnames(-1)
	err = errors.Join(err, dir.Close())
	if err != nil {
		return false, unreadable(folder, err)
	}
	slices.Sort(names)
	for _, name := range names {
		name = path.Join(folder, name)
		if err := t.addEntry(root, name); err != nil {
			return false, err
		}
		filled = filled || t.sources[name].root != nil
	}
	return filled, nil
}

// ignored is true of what comes along with a copy of an earlier result, or with a volume of the user's.
func ignored(name string) bool {
	return strings.Contains("/"+name, "/"+protocol.ReservedPrefix) || strings.HasPrefix(name+"/", "lost+found/")
}

func (t *Tree) addEntry(root *os.Root, name string) error {
	if ignored(name) {
		if entries, _ := fs.ReadDir(root.FS(), name); name != "lost+found" || len(entries) > 0 {
			t.Skipped = append(t.Skipped, name+" (a reserved name)")
		}
		return nil
	}
	target, info, err := resolve(root, name)
	switch {
	case errors.Is(err, errNowhere) || (err == nil && ignored(target)):
		t.Skipped = append(t.Skipped, name+" (a link to nothing inside "+protocol.OutputsDir+")")
		t.Lost = true
		return nil
	case err != nil:
		return unreadable(name, err)
	case !info.IsDir() && !info.Mode().IsRegular():
		t.Skipped = append(t.Skipped, name+" (not a regular file)")
		t.Lost = true
		return nil
	}
	isFolder := info.IsDir() && target == name
	if other, taken := t.sources[name]; taken && (!other.folder || !isFolder) {
		return fmt.Errorf("two containers wrote %s, and share one place; put {container} in jobwire.io/output", name)
	}
	t.sources[name] = source{root, target, isFolder}

	switch {
	case isFolder:
		filled, err := t.addFolder(root, name)
		if mode := modeOf(info.Mode(), usualFolder); !filled || mode != "" {
			t.Folders = append(t.Folders, Folder{Path: name, Mode: mode})
		}
		return err
	case info.IsDir():
		t.Links = append(t.Links, Link{Path: name, Target: portable(root, name, target)})
		return nil
	}
	f := File{Path: name, Size: info.Size(), Executable: info.Mode()&0o100 != 0}
	f.Mode = modeOf(info.Mode(), f.usualMode())
	if target != name {
		f.Target = portable(root, name, target)
	} else if info.Mode()&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
		t.Skipped = append(t.Skipped, name+" (only its setuid or setgid bit)")
	}
	t.Files = append(t.Files, f)
	return nil
}

// Open opens one of the tree's files.
func (t *Tree) Open(name string) (*os.File, error) {
	file, err := t.sources[name].root.Open(t.sources[name].name)
	if err != nil {
		return nil, unreadable(name, err)
	}
	return file, nil
}

func unreadable(name string, err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%s cannot be read by user %d; give the wired containers one securityContext.runAsUser, or let others read it", path.Join(protocol.OutputsDir, name), os.Getuid())
	}
	return fmt.Errorf("reading %s: %w", path.Join(protocol.OutputsDir, name), err)
}
