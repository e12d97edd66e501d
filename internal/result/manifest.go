// Package result is the stored form of an output: files, and a manifest that vouches for them.
// The manifest is removed first and written last, so no manifest means no result.
package result

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"jobwire.io/jobwire/internal/wire"
)

const (
	manifestVersion = 1
	// ManifestName is in the result's folder.
	ManifestName = wire.ReservedPrefix + "manifest.json"
	// markerPrefix starts the name of a file that exists while a member is saving. It shows a second
	// member that the place is taken, and a reader that the files are a result's and incomplete.
	markerPrefix = wire.ReservedPrefix + "saving-"
	// FilesAtOnce hides the round trips of small files.
	FilesAtOnce = 8
)

// How a run ended.
const (
	Succeeded   = "succeeded"
	Failed      = "failed"
	Interrupted = "interrupted"
)

// Manifest describes a result.
type Manifest struct {
	Version int         `json:"version"`
	Job     string      `json:"job"`
	Pod     string      `json:"pod"`
	Author  wire.Author `json:"author"`
	Outcome string      `json:"outcome"`
	// ExitCodes is by container, and absent if the run was interrupted.
	ExitCodes map[string]int32 `json:"exitCodes,omitempty"`
	SavedAt   time.Time        `json:"savedAt"`
	Files     []File           `json:"files"`
	Links     []Link           `json:"links,omitempty"`
	// Skipped names what was in /outputs and cannot be saved.
	Skipped []string `json:"skipped,omitempty"`
}

// File is one file of a result.
type File struct {
	Path       string `json:"path"`
	Size       int64  `json:"size"`
	SHA256     string `json:"sha256"`
	Executable bool   `json:"executable,omitempty"`
}

// Link is a link to a folder of the same result. A link to a file is saved as a copy.
type Link struct {
	Path   string `json:"path"`
	Target string `json:"target"`
}

// damagedError says that a manifest is there and is no manifest.
type damagedError struct{ error }

func (p Place) manifest(ctx context.Context, key string) (*Manifest, error) {
	data, err := p.getBytes(ctx, key)
	if err != nil {
		return nil, err
	}
	var m Manifest
	if err := json.Unmarshal(data, &m); err != nil || m.Version < 1 {
		return nil, damagedError{fmt.Errorf("%s is damaged", key)}
	}
	if m.Version > manifestVersion {
		return nil, fmt.Errorf("%s has format %d and this release reads %d; upgrade jobwire", key, m.Version, manifestVersion)
	}
	return &m, nil
}

func totalSize(files []File) (total int64) {
	for _, f := range files {
		total += f.Size
	}
	return total
}
