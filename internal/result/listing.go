package result

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	"jobwire.io/jobwire/internal/store"
	"jobwire.io/jobwire/internal/wire"
)

// Listing is all that can be read at a place: results, and files that are part of none.
type Listing struct {
	// Manifests is by folder, relative to the place.
	Manifests map[string]*Manifest
	// Files and Links are relative to the place. A file outside any result has no checksum.
	Files []File
	Links []Link
	// Version changes when any content does.
	Version string
}

// List finds what is under a place. It fails if a result there is incomplete.
func (p Place) List(ctx context.Context) (*Listing, error) {
	objects, err := p.list(ctx, "")
	if err != nil {
		return nil, err
	}
	l := &Listing{Manifests: map[string]*Manifest{}, Version: version(objects)}
	relative := func(o store.Object) string { return strings.TrimPrefix(strings.TrimPrefix(o.Key, p.Path), "/") }
	for _, o := range objects {
		if name := relative(o); path.Base(name) == ManifestName {
			m, err := p.manifest(ctx, o.Key)
			if err != nil {
				return nil, err
			}
			l.add(path.Dir(name), m)
		}
	}
	for _, o := range objects {
		name := relative(o)
		switch base := path.Base(name); {
		case strings.HasPrefix(base, markerPrefix) && l.Manifests[path.Dir(name)] == nil:
			return nil, unfinished(path.Dir(o.Key))
		// Consoles show an empty object whose name ends in a slash as a folder.
		case strings.HasPrefix(base, wire.ReservedPrefix) || name == "" || strings.HasSuffix(name, "/") || l.inResult(name):
		default:
			l.Files = append(l.Files, File{Path: name, Size: o.Size})
		}
	}
	return l, nil
}

// Find returns the one object that a place names, or nil. A manifest in its folder supplies its checksum.
func (p Place) Find(ctx context.Context) (*Listing, error) {
	folder := p
	if folder.Path = path.Dir(p.Path); folder.Path == "." {
		folder.Path = ""
	}
	objects, err := folder.list(ctx, path.Base(p.Path))
	i := slices.IndexFunc(objects, func(o store.Object) bool { return o.Key == p.Path })
	if i < 0 {
		return nil, err
	}
	file := File{Path: path.Base(p.Path), Size: objects[i].Size}
	// The right to read one object need not come with the right to read its neighbours.
	if m, err := p.manifest(ctx, folder.key(ManifestName)); err == nil {
		if j := slices.IndexFunc(m.Files, func(f File) bool { return f.Path == file.Path }); j >= 0 {
			file = m.Files[j]
		}
	} else if markers, _ := folder.list(ctx, markerPrefix); len(markers) > 0 {
		return nil, unfinished(folder.Path)
	}
	return &Listing{Files: []File{file}, Version: objects[i].Version}, nil
}

func unfinished(folder string) error {
	return fmt.Errorf("%s holds no result: saving began there and has not finished", folder)
}

func (l *Listing) add(folder string, m *Manifest) {
	l.Manifests[folder] = m
	// Unlike path.Join, this keeps a ".." for Download to refuse.
	prefix := strings.TrimPrefix(folder+"/", "./")
	for _, f := range m.Files {
		f.Path = prefix + f.Path
		l.Files = append(l.Files, f)
	}
	for _, link := range m.Links {
		link.Path = prefix + link.Path
		l.Links = append(l.Links, link)
	}
}

// inResult reports whether a manifest has the say over a file.
func (l *Listing) inResult(name string) bool {
	for name != "." && name != "/" {
		if name = path.Dir(name); l.Manifests[name] != nil {
			return true
		}
	}
	return false
}

// Size returns the bytes in all files.
func (l *Listing) Size() int64 { return totalSize(l.Files) }

func version(objects []store.Object) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(wire.Encode(objects))))
}
