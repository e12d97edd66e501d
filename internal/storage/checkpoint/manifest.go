package checkpoint

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/store"
)

const version = 1

// manifest is a generation as it is stored. The checksum is that of the generation's text, exactly as it stands there.
type manifest struct {
	Version    int             `json:"v"`
	SHA256     string          `json:"sha256"`
	Generation json.RawMessage `json:"generation"`
}

// ErrDamaged says that a generation is not as it was written, so that an earlier one must do.
var ErrDamaged = errors.New("it is damaged")

func checksum(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func (g Generation) renamed(rename func(string) string) *Generation {
	g.Entries = slices.Clone(g.Entries)
	for i, e := range g.Entries {
		g.Entries[i].Path, g.Entries[i].Target = rename(e.Path), rename(e.Target)
	}
	return &g
}

func (g *Generation) encode() []byte {
	text := []byte(protocol.Encode(g.renamed(store.EscapeName)))
	return fmt.Appendf(nil, `{"v":%d,"sha256":%q,"generation":%s}`+"\n", version, checksum(text), text)
}

func decode(data []byte) (*Generation, error) {
	var m manifest
	var g Generation
	switch err := json.Unmarshal(data, &m); {
	case m.Version > version:
		return nil, fmt.Errorf("it has format %d and this release reads %d; upgrade jobwire", m.Version, version)
	case err != nil || checksum(m.Generation) != m.SHA256 || json.Unmarshal(m.Generation, &g) != nil:
		return nil, fmt.Errorf("%w: its manifest does not match its checksum", ErrDamaged)
	}
	g = *g.renamed(store.UnescapeName)
	if i := slices.IndexFunc(g.Entries, Entry.impossible); i >= 0 {
		return nil, fmt.Errorf("%w: its manifest has an impossible entry for %q", ErrDamaged, g.Entries[i].Path)
	}
	return &g, nil
}

// objectName starts with the number of the generation that the object was sent for.
var objectName = regexp.MustCompile(`^(\d+)-[a-z0-9]+$`)

func (e Entry) impossible() bool {
	size := int64(0)
	for _, p := range e.Pieces {
		size += p.Size
		if !objectName.MatchString(p.Object) || p.Offset < 0 || p.Size <= 0 || p.Size > PieceSize-p.Offset {
			return true
		}
	}
	return size != e.Size || e.Path == "." || path.Clean(e.Path) != e.Path || !filepath.IsLocal(e.Path) || !slices.Contains([]Kind{File, Folder, Link}, e.Kind)
}
