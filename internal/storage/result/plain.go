package result

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/store"
)

// loose returns the objects that are neither jobwire's own nor in a folder that some pod has saved to.
func (p Place) loose(objects []store.Object, entries []Entry) []store.Object {
	taken := map[string]bool{}
	for _, e := range entries {
		taken[e.Folder] = taken[e.Folder] || e.State != Empty
	}
	return slices.DeleteFunc(slices.Clone(objects), func(o store.Object) bool {
		folder, name := split(o.Key)
		for !taken[folder] && folder != "" {
			folder, _ = split(folder)
		}
		return taken[folder] || strings.HasPrefix(name, protocol.ReservedPrefix)
	})
}

// addPlain takes in objects that no manifest lists, whose keys need not make a tree.
func (p Place) addPlain(l *Listing, objects []store.Object) error {
	folders := map[string]bool{".": true}
	keys := map[string]string{}
	nameOf := func(o store.Object) string {
		return strings.Join(strings.FieldsFunc(p.relative(o.Key), func(r rune) bool { return r == '/' }), "/")
	}
	addFolders := func(name string) {
		for folder, _ := split(name); folder != "" && !folders[folder]; folder, _ = split(folder) {
			folders[folder] = true
		}
	}
	for _, f := range l.Files {
		addFolders(f.Path)
	}
	for _, o := range objects {
		addFolders(nameOf(o))
	}
	for _, o := range objects {
		switch name := nameOf(o); {
		// Consoles and file systems over a store mark a folder by an empty object, with or without a slash.
		case o.Size == 0 && (name == "" || folders[name]):
		case o.Size == 0 && strings.HasSuffix(o.Key, "/"):
			l.Folders = append(l.Folders, Folder{Path: name})
		case name == "" || folders[name] || strings.HasSuffix(o.Key, "/"):
			return fmt.Errorf("the key %q holds data and is also the name of a folder; rename it", o.Key)
		case keys[path.Clean(name)] != "":
			return fmt.Errorf("the keys %q and %q name the same file, since a double slash or a dot makes no folder; rename one", keys[path.Clean(name)], o.Key)
		default:
			keys[path.Clean(name)] = o.Key
			l.Files = append(l.Files, File{Path: name, Key: o.Key, Size: o.Size})
		}
	}
	return nil
}

// addObject takes in the one object that the place names. It needs no right to list.
func (p Place) addObject(ctx context.Context, l *Listing) error {
	if p.Path == "" {
		return ErrNothing
	}
	err := retry.Do(ctx, p.Timeout, func(attempt retry.Attempt) error {
		content, err := p.Store.Get(attempt, p.Path, store.Span{})
		if err != nil {
			return err
		}
		l.Single = true
		l.Version = string(content.Version)
		l.Files = []File{{Path: path.Base(p.Path), Key: p.Path, Size: max(content.Size, 0)}}
		return content.Close()
	})
	if errors.Is(err, fs.ErrNotExist) {
		return ErrNothing
	}
	return err
}

// withoutCheckpoints returns the objects that are part of none, and the folders that hold one.
func withoutCheckpoints(objects []store.Object) (others []store.Object, folders []string) {
	others = slices.DeleteFunc(objects, func(o store.Object) bool {
		folder, _, inside := strings.Cut("/"+o.Key, "/"+protocol.CheckpointFolder+"/")
		if inside {
			folders = append(folders, strings.TrimPrefix(folder, "/"))
		}
		return inside
	})
	return others, slices.Compact(folders)
}
