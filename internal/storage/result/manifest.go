// Package result is the stored form of an output: files, and a manifest that vouches for them.
// Writing the manifest is the one step that makes a result, or replaces one. docs/formats.md has the format.
package result

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/store"
)

const (
	manifestVersion = 1
	// ManifestName is in the result's folder.
	ManifestName = protocol.ReservedPrefix + "manifest.json"
	// emptyName is a manifest with no files, by which readers tell a member that had nothing to save from one that is missing.
	emptyName = protocol.ReservedPrefix + "empty.json"
	// markerPrefix starts the name of a file that exists while a pod is saving. It shows a second
	// member that the place is taken, and a reader that a result is on its way.
	markerPrefix = protocol.ReservedPrefix + "saving-"
	// stagedPrefix starts the name of a file that waits for its own name to be free.
	stagedPrefix = protocol.ReservedPrefix + "staged-"
	// renamedPrefix starts the name of a file whose own name the store cannot hold.
	renamedPrefix = protocol.ReservedPrefix + "renamed-"
)

// How a run ended.
const (
	Succeeded   = "succeeded"
	Failed      = "failed"
	Interrupted = "interrupted"
)

// Origin says who saved a result. Release 28bd219 wrote only Job, Pod, Author, Outcome and SavedAt.
type Origin struct {
	Job       string          `json:"job"`
	Namespace string          `json:"namespace,omitempty"`
	Pod       string          `json:"pod"`
	Author    protocol.Author `json:"author"`
	// Ungated is when the pod got its rank.
	Ungated time.Time          `json:"released,omitzero"`
	Run     string             `json:"run,omitempty"`
	Roles   []protocol.RunRole `json:"roles,omitempty"`
	// Depth is how many folders up the run's other results lie. Places is how many folders this pod saves to.
	Depth   int       `json:"depth,omitempty"`
	Places  int       `json:"places,omitempty"`
	Outcome string    `json:"outcome"`
	SavedAt time.Time `json:"savedAt"`
}

// Manifest describes a result.
type Manifest struct {
	Version int `json:"version"`
	Origin
	// ExitCodes is by container, and absent if the run was interrupted.
	ExitCodes map[string]int32 `json:"exitCodes,omitempty"`
	Contents
	// Skipped names what was in /outputs and cannot be saved.
	Skipped []string `json:"skipped,omitempty"`
	// Stale lists the keys of earlier results that are yet to be deleted.
	Stale []string `json:"stale,omitempty"`
}

// Contents is a tree of files. Its paths may hold any bytes.
type Contents struct {
	Files []File `json:"files"`
	Links []Link `json:"links,omitempty"`
	// Folders has those that are empty or have an unusual mode.
	Folders []Folder `json:"folders,omitempty"`
}

// File is one file of a result.
type File struct {
	Path       string `json:"path"`
	Size       int64  `json:"size"`
	SHA256     string `json:"sha256"`
	Executable bool   `json:"executable,omitempty"`
	// Mode is absent if it is 644, or 755 for an executable.
	Mode Mode `json:"mode,omitempty"`
	// Target says that this was a link. What it led to is stored as a copy, for plain tools.
	Target string `json:"target,omitempty"`
	// Key is the file's name in the store, if that is not Path. It is at Staged first, until it has been moved.
	Key    string `json:"key,omitempty"`
	Staged string `json:"staged,omitempty"`
}

func (f File) key() string { return cmp.Or(f.Key, f.Path) }

// Link is a link to a folder of the same result.
type Link struct {
	Path   string `json:"path"`
	Target string `json:"target"`
}

// Folder is a folder that its files do not imply.
type Folder struct {
	Path string `json:"path"`
	// Mode is absent if it is 755.
	Mode Mode `json:"mode,omitempty"`
}

// Size returns the bytes in all files.
func (c *Contents) Size() (total int64) {
	for _, f := range c.Files {
		total += f.Size
	}
	return total
}

// renamed returns a copy in which each path and each link's target has been changed.
func (c Contents) renamed(change func(string) string) Contents {
	c = Contents{append([]File{}, c.Files...), slices.Clone(c.Links), slices.Clone(c.Folders)}
	for i, f := range c.Files {
		c.Files[i].Path, c.Files[i].Target = change(f.Path), change(f.Target)
	}
	for i, l := range c.Links {
		c.Links[i] = Link{change(l.Path), change(l.Target)}
	}
	for i, f := range c.Folders {
		c.Folders[i].Path = change(f.Path)
	}
	return c
}

func (m Manifest) encode() []byte {
	m.Version, m.Contents = manifestVersion, m.renamed(store.EscapeName)
	data, _ := json.MarshalIndent(m, "", " ") // it holds only strings, numbers and times
	return append(data, '\n')
}

// damagedError says that a manifest exists and cannot be parsed.
type damagedError struct{ error }

// readManifest returns nil and store.IfNotExists if there is none. A damaged one still has its version.
func (p Place) readManifest(ctx context.Context, key string) (*Manifest, store.Version, error) {
	data, version, err := p.retrying().GetBytes(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, store.IfNotExists, nil
	} else if err != nil {
		return nil, "", err
	}
	var m Manifest
	err = json.Unmarshal(data, &m)
	if m.Version > manifestVersion {
		return nil, "", fmt.Errorf("%s has format %d and this release reads %d; upgrade jobwire", key, m.Version, manifestVersion)
	}
	if err != nil || m.Version < 1 {
		return nil, version, damagedError{fmt.Errorf("%s is damaged", key)}
	}
	m.Contents = m.renamed(store.UnescapeName)
	return &m, version, nil
}

// Mode is a file's permissions and sticky bit, in octal as chmod takes them, or empty for the usual ones.
type Mode string

const (
	usualFile, usualExecutable, usualFolder fs.FileMode = 0o644, 0o755, 0o755

	sticky = 0o1000
)

func modeOf(mode, usual fs.FileMode) Mode {
	bits := mode.Perm()
	if mode&fs.ModeSticky != 0 {
		bits |= sticky
	}
	if bits == usual {
		return ""
	}
	return Mode(fmt.Sprintf("%03o", uint32(bits)))
}

func (m Mode) or(usual fs.FileMode) fs.FileMode {
	bits, err := strconv.ParseUint(string(m), 8, 12)
	if err != nil {
		return usual
	}
	if bits&sticky != 0 {
		return fs.FileMode(bits).Perm() | fs.ModeSticky
	}
	return fs.FileMode(bits).Perm()
}

func (f File) usualMode() fs.FileMode {
	if f.Executable {
		return usualExecutable
	}
	return usualFile
}

// Share lets any user read all files, and the owner remove them.
func (c *Contents) Share() {
	for i, f := range c.Files {
		c.Files[i].Mode = modeOf(f.Mode.or(f.usualMode())|f.usualMode()&0o555, f.usualMode())
	}
	for i, f := range c.Folders {
		c.Folders[i].Mode = modeOf(f.Mode.or(usualFolder)|usualFolder, usualFolder)
	}
}
