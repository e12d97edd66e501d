package checkpoint

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"sort"
	"strings"
	"sync"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/store"
)

// A manifest is a generation as it is stored: {"v":…,"sha256":…,"generation":…}.
// The checksum is that of the generation's text, exactly as it stands there.
// That text may be larger than a sidecar's memory, so it is written and read a few entries at a time.
const manifestFormat = 2

func (g *Generation) format() int {
	if g.IsFormat1 {
		return 1
	}
	return manifestFormat
}

// ErrDamaged says that a generation is not as it was written, so that an earlier one must do.
var ErrDamaged = errors.New("it is damaged")

func checksum(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// entriesAtOnce is how many are encoded together.
const entriesAtOnce = 64

// manifestText is a manifest that is encoded as it is read. Its parts are the opening, each batch of entries, and the closing.
type manifestText struct {
	entries []Entry
	opening []byte
	sum     string
	// ends has the offset at which each part ends.
	ends []int64

	mutex sync.Mutex
	// last is the text of the part that was read last, which has the index lastIndex.
	last      []byte
	lastIndex int
}

func newManifestText(g *Generation) *manifestText {
	header := *g
	header.Entries = []Entry{}
	opening := strings.TrimSuffix(protocol.Encode(header), "]}")
	t := &manifestText{entries: g.Entries, lastIndex: -1}
	digest := sha256.New()
	digest.Write([]byte(opening))
	sizes := []int{0}
	for batch := range t.batches() {
		text := t.encodeBatch(batch)
		digest.Write(text)
		sizes = append(sizes, len(text))
	}
	digest.Write([]byte("]}"))
	t.sum = fmt.Sprintf("%x", digest.Sum(nil))
	t.opening = fmt.Appendf(nil, `{"v":%d,"sha256":%q,"generation":%s`, g.format(), t.sum, opening)
	sizes[0] = len(t.opening)

	end := int64(0)
	for _, size := range append(sizes, len(closing)) {
		end += int64(size)
		t.ends = append(t.ends, end)
	}
	return t
}

const closing = "]}}\n"

func (t *manifestText) batches() int { return (len(t.entries) + entriesAtOnce - 1) / entriesAtOnce }

func (t *manifestText) size() int64 { return t.ends[len(t.ends)-1] }

func (t *manifestText) encodeBatch(batch int) []byte {
	entries := slices.Clone(t.entries[batch*entriesAtOnce : min((batch+1)*entriesAtOnce, len(t.entries))])
	for i, e := range entries {
		entries[i].Path = store.EscapeName(e.Path)
		entries[i].Target = store.EscapeName(e.Target)
	}
	list := protocol.Encode(entries)
	text := list[1 : len(list)-1]
	if batch > 0 {
		text = "," + text
	}
	return []byte(text)
}

func (t *manifestText) part(index int) []byte {
	switch index {
	case 0:
		return t.opening
	case len(t.ends) - 1:
		return []byte(closing)
	case t.lastIndex:
		return t.last
	}
	t.last = t.encodeBatch(index - 1)
	t.lastIndex = index
	return t.last
}

func (t *manifestText) ReadAt(p []byte, offset int64) (n int, err error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for n < len(p) {
		at := offset + int64(n)
		index := sort.Search(len(t.ends), func(i int) bool { return t.ends[i] > at })
		if index == len(t.ends) {
			return n, io.EOF
		}
		text := t.part(index)
		n += copy(p[n:], text[int64(len(text))-(t.ends[index]-at):])
	}
	return n, nil
}

// objectName starts with the number of the generation that the object was sent for.
var objectName = regexp.MustCompile(`^(\d+)-[a-z0-9]+$`)

func (e Entry) impossible() bool {
	size := int64(0)
	for _, p := range e.Pieces {
		size += p.Size
		fitsObject := p.Offset >= 0 && p.Size > 0 && p.Size <= protocol.MaxPieceSize-p.Offset
		if !objectName.MatchString(p.Object) || !fitsObject {
			return true
		}
	}
	return size != e.Size || !e.HasCleanPath() || !slices.Contains(kinds, e.Kind)
}

// HasCleanPath reports whether the entry lies within its folder.
func (e Entry) HasCleanPath() bool {
	return e.Path != "." && path.Clean(e.Path) == e.Path && filepath.IsLocal(e.Path)
}
