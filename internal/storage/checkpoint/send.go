package checkpoint

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"jobwire.io/jobwire/internal/storage/store"
)

// PieceSize is the most that a piece or an object holds. A smaller one would send less of a file that has changed a little,
// and cost more requests. Pieces that are smaller share an object.
const PieceSize = 4 << 20

// buffers has one for each object that is under way.
var buffers = sync.Pool{New: func() any { return new([PieceSize]byte) }}

// Known has the pieces that are in the store.
type Known struct {
	mutex  sync.Mutex
	pieces map[string]Piece
	// loose are those that Send has stored, and that are in no generation yet.
	loose []Piece
}

// Add notes pieces.
func (k *Known) Add(pieces ...Piece) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	if k.pieces == nil {
		k.pieces = map[string]Piece{}
	}
	for _, piece := range pieces {
		k.pieces[piece.SHA256] = piece
	}
}

func (k *Known) addLoose(pieces []Piece) {
	k.Add(pieces...)
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.loose = append(k.loose, pieces...)
}

// Find looks for a piece by its checksum, in an object that is not lost.
func (k *Known) Find(sha256 string, lost map[string]bool) (Piece, bool) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	piece, found := k.pieces[sha256]
	return piece, found && !lost[piece.Object]
}

// Sending is one member's part in a generation.
type Sending struct {
	Number int
	// Entries get their pieces.
	Entries []Entry
	// Read fills a buffer from a file, or fails.
	Read func(name string, buffer []byte, offset int64) error
	// Known pieces are not sent again, unless their objects are Lost.
	Known *Known
	Lost  map[string]bool
}

// slot is a piece's place in a file.
type slot struct {
	entry *Entry
	index int
}

// Send stores the files' pieces. Small files go first: there is little of them, and a program may soon replace them.
func (p Place) Send(ctx context.Context, s Sending) error {
	// s.Lost is of the last generation alone, and the store may as well have lost what an unfinished save has sent.
	if len(s.Known.loose) > 0 {
		lost, err := p.Lost(ctx, &Generation{Entries: []Entry{{Pieces: s.Known.loose}}})
		if err != nil {
			return err
		}
		maps.Copy(lost, s.Lost)
		s.Lost = lost
	}
	var files []*Entry
	for i := range s.Entries {
		if s.Entries[i].Kind == File {
			files = append(files, &s.Entries[i])
		}
	}
	slices.SortStableFunc(files, func(a, b *Entry) int { return int(min(a.Size/PieceSize, 1) - min(b.Size/PieceSize, 1)) })
	var objects [][]slot
	room := int64(0)
	for _, e := range files {
		e.Pieces = make([]Piece, (e.Size+PieceSize-1)/PieceSize)
		for i := range e.Pieces {
			size := min(PieceSize, e.Size-int64(i)*PieceSize)
			if e.Pieces[i].Size = size; size > room {
				objects, room = append(objects, nil), PieceSize
			}
			objects[len(objects)-1], room = append(objects[len(objects)-1], slot{e, i}), room-size
		}
	}
	return store.Each(ctx, objects, func(ctx context.Context, i int) error { return p.sendObject(ctx, s, objects[i]) })
}

func (p Place) sendObject(ctx context.Context, s Sending, slots []slot) error {
	buffer := buffers.Get().(*[PieceSize]byte)
	defer buffers.Put(buffer)
	name, used := fmt.Sprintf("%08d-%s", s.Number, strings.ToLower(rand.Text())), int64(0)
	var fresh []Piece
	for _, at := range slots {
		piece := &at.entry.Pieces[at.index]
		content := buffer[used : used+piece.Size]
		if err := s.Read(at.entry.Path, content, int64(at.index)*PieceSize); err != nil {
			return err
		}
		*piece = Piece{Object: name, Offset: used, Size: piece.Size, SHA256: checksum(content)}
		if stored, found := s.Known.Find(piece.SHA256, s.Lost); found {
			*piece = stored
		} else {
			fresh, used = append(fresh, *piece), used+piece.Size
		}
	}
	if used == 0 {
		return nil
	}
	if err := p.PutBytes(ctx, p.key(data+name), buffer[:used], store.Unconditional); err != nil {
		return err
	}
	s.Known.addLoose(fresh)
	return nil
}
