package result

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/store"
)

// Listing is what a reader gets from a place: results, and files that are part of none.
type Listing struct {
	// Contents has paths relative to the place, and whole keys. A file outside any result has no checksum.
	Contents
	Choice
	// Single says that the place names one file, and no folder.
	Single bool
	// Version changes when any content does.
	Version string
}

// ErrNothing says that a place is empty.
var ErrNothing = errors.New("there is nothing there")

// ErrCheckpoint says that a place holds a checkpoint, and nothing else.
var ErrCheckpoint = errors.New("it holds a checkpoint and no result; use jobwire checkpoint get")

// List finds what a place names: a folder of results or of plain files, a part of a result, or one file.
func (p Place) List(ctx context.Context) (*Listing, error) {
	objects, unlisted := p.list(ctx, "")
	if unlisted != nil && !errors.Is(unlisted, store.ErrRefused) {
		return nil, unlisted
	}
	objects, checkpoints := withoutCheckpoints(objects)
	if len(objects) == 0 && slices.Contains(checkpoints, p.Path) {
		return nil, ErrCheckpoint
	} else if len(objects) == 0 && len(checkpoints) > 0 {
		return nil, fmt.Errorf("it holds only checkpoints; name one of them, such as %s", checkpoints[0])
	}
	manifests, entries, err := p.entries(ctx, objects)
	if err != nil {
		return nil, err
	}
	l := &Listing{}
	l.Choice, err = Choose(entries, p.Path)
	if err != nil {
		return nil, err
	}
	for _, folder := range checkpoints[:min(len(checkpoints), 1)] {
		l.LeftOut = append(l.LeftOut, "left out, as a checkpoint that shares its folder with other files: "+folder)
	}
	for _, e := range l.Entries {
		l.add(manifests[e.Folder], e.Folder, "", p.relative(e.Folder))
	}
	loose := p.loose(objects, entries)
	if manifests[p.Path] == nil && (len(loose) > 0 || len(l.Entries) == 0) {
		if covered, err := p.addFromAbove(ctx, l); err != nil {
			return nil, err
		} else if covered {
			loose = nil
		}
	}
	if err := p.addPlain(l, loose); err != nil {
		return nil, err
	}
	if len(l.Files)+len(l.Links)+len(l.Entries) == 0 && (len(l.Folders) == 0 || len(objects) == 0) {
		if err := p.addObject(ctx, l); err != nil {
			return nil, cmp.Or(unlisted, err)
		}
	} else if unlisted != nil && len(l.Entries) == 0 {
		return nil, unlisted
	}
	l.Version = fmt.Sprintf("%x", sha256.Sum256([]byte(l.Version+protocol.Encode(loose)+protocol.Encode(l.renamed(store.EscapeName)))))
	return l, nil
}

// entries reads the manifests and markers among some objects. The manifests are by folder.
func (p Place) entries(ctx context.Context, objects []store.Object) (map[string]*Manifest, []Entry, error) {
	ours := slices.DeleteFunc(slices.Clone(objects), func(o store.Object) bool {
		_, name := split(o.Key)
		return name != ManifestName && name != emptyName && !strings.HasPrefix(name, markerPrefix)
	})
	entries := make([]Entry, len(ours))
	read := make([]*Manifest, len(ours))
	err := store.Each(ctx, ours, func(ctx context.Context, i int) (err error) {
		folder, name := split(ours[i].Key)
		if strings.HasPrefix(name, markerPrefix) {
			m, err := p.marker(ctx, ours[i].Key)
			entries[i] = (Entry{Folder: folder, State: Unfinished, Origin: &Origin{}})
			if m != nil && m.Origin != nil {
				entries[i].Origin = m.Origin
			}
			return err
		}
		read[i], _, err = p.readManifest(ctx, ours[i].Key)
		if read[i] == nil {
			return cmp.Or(err, fmt.Errorf("%s was removed while it was being read", ours[i].Key))
		}
		entries[i] = (Entry{Folder: folder, Origin: &read[i].Origin})
		if name == emptyName {
			entries[i].State = Empty
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	manifests := map[string]*Manifest{}
	for i, e := range entries {
		if e.State == Whole {
			manifests[e.Folder] = read[i]
		}
	}
	// Beside a manifest, only the marker of a later pod means that a save is unfinished.
	return manifests, filter(entries, func(e Entry) bool {
		if e.State != Unfinished || manifests[e.Folder] == nil {
			return true
		}
		return !e.Ungated.IsZero() && e.order() > manifests[e.Folder].order()
	}), nil
}

// add takes in what the result in a folder has below part, and puts it under a prefix.
func (l *Listing) add(m *Manifest, folder, part, prefix string) {
	// Unlike path.Join, this keeps a ".." for Download to refuse.
	placed := func(name string) (string, bool) {
		name, below := strings.CutPrefix(name, strings.TrimPrefix(part+"/", "/"))
		return inFolder(prefix, name), below
	}
	for _, f := range m.Files {
		if name, below := placed(f.Path); below {
			f.Key = inFolder(folder, f.key())
			f.Path = name
			if f.Staged != "" {
				f.Staged = inFolder(folder, f.Staged)
			}
			// What it leads to may lie outside the part.
			if part != "" {
				f.Target = ""
			}
			l.Files = append(l.Files, f)
		}
	}
	for _, link := range m.Links {
		if name, below := placed(link.Path); below && (part == "" || staysInside(name, link.Target)) {
			l.Links = append(l.Links, Link{name, link.Target})
		} else if below {
			l.LeftOut = append(l.LeftOut, "left out, as a link to another part of the result: "+name)
		}
	}
	for _, f := range m.Folders {
		if name, below := placed(f.Path); below {
			l.Folders = append(l.Folders, Folder{name, f.Mode})
		}
	}
}

// addFromAbove takes the place's content from the nearest result that it lies within, and reports whether that has it.
func (p Place) addFromAbove(ctx context.Context, l *Listing) (bool, error) {
	for folder := p.Path; folder != ""; {
		folder, _ = split(folder)
		above := p.at(folder)
		m, _, err := above.readManifest(ctx, above.key(ManifestName))
		var markers []store.Object
		if err == nil && m == nil {
			markers, err = above.list(ctx, markerPrefix)
		}
		switch {
		// The right to read a folder need not come with the right to read those above it.
		case errors.Is(err, store.ErrRefused) || errors.Is(err, fs.ErrPermission):
		case err != nil:
			return false, err
		case len(markers) > 0:
			return false, unfinished(folder)
		case m != nil:
			return l.addPart(m, folder, above.relative(p.Path)), nil
		}
	}
	return false, nil
}

func (l *Listing) addPart(m *Manifest, folder, name string) (found bool) {
	part := m.follow(name)
	before := len(l.Files) + len(l.Links) + len(l.Folders)
	if i := slices.IndexFunc(m.Files, func(f File) bool { return f.Path == part }); i >= 0 {
		l.add(&Manifest{Contents: Contents{Files: m.Files[i : i+1]}}, folder, "", "")
		f := &l.Files[len(l.Files)-1]
		l.Single = true
		f.Path = path.Base(name)
		f.Target = ""
	} else if part == "." {
		l.add(m, folder, "", "")
	} else {
		l.add(m, folder, part, "")
	}
	if len(l.Files)+len(l.Links)+len(l.Folders) == before && !slices.ContainsFunc(m.Folders, func(f Folder) bool { return f.Path == part }) {
		l.Doubts = append(l.Doubts, fmt.Sprintf("%s is not checked: the result in %s, around it, does not have it", name, folder))
		return false
	}
	own, _ := Choose([]Entry{{Origin: &m.Origin, Folder: folder}}, inFolder(folder, name)) // a whole entry is never refused
	l.Entries = append(l.Entries, own.Entries...)
	l.Doubts = append(l.Doubts, own.Doubts...)
	return true
}

// CheckSucceeded fails unless all that is listed is the whole result of a run that succeeded.
func (l *Listing) CheckSucceeded() error {
	choice := Choice{Doubts: slices.Clip(l.Doubts)}
	if i := slices.IndexFunc(l.Files, func(f File) bool { return f.SHA256 == "" }); i >= 0 {
		choice.Doubts = append(choice.Doubts, l.Files[i].Path+" is part of no result")
	} else if len(l.Entries) == 0 {
		choice.Doubts = append(choice.Doubts, "there is no result")
	}
	return choice.CheckSucceeded()
}

// Keep leaves only the files that are wanted, and the links that still lead somewhere.
func (l *Listing) Keep(wanted func(name string, folder bool) bool) {
	l.Files = slices.DeleteFunc(l.Files, func(f File) bool { return !wanted(f.Path, false) })
	l.Folders = slices.DeleteFunc(l.Folders, func(f Folder) bool { return !wanted(f.Path, true) })
	// A link to a file is also stored as a copy.
	for i := range l.Files {
		l.Files[i].Target = ""
	}
	l.Links = slices.DeleteFunc(slices.Clone(l.Links), func(link Link) bool {
		target := l.follow(link.Path) + "/"
		return !wanted(link.Path, true) || !slices.ContainsFunc(l.Files, func(f File) bool { return strings.HasPrefix(f.Path, target) })
	})
}
