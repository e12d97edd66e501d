package checkpoint

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"jobwire.io/jobwire/internal/storage/meter"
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
	// loose are those that Upload has stored, and that are in no generation yet.
	loose []Piece
}

// PiecesOf returns the pieces that a generation has.
func PiecesOf(g *Generation) *Known {
	known := &Known{}
	for _, e := range g.Entries {
		known.Add(e.Pieces...)
	}
	return known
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

// Upload is one member's part in a generation.
type Upload struct {
	Number int
	// Entries get their pieces. One that has pieces already is read only if they are no longer in the store.
	Entries []Entry
	// Read fills a buffer from the file of an entry, or fails.
	Read func(entry int, buffer []byte, offset int64) error
	// Known pieces are not sent again, unless their objects are Lost.
	Known *Known
	Lost  map[string]bool
}

// slot is a piece's place in a file.
type slot struct {
	entry, piece int
}

// Upload stores the files' pieces. Small files go first: there is little of them, and a program may soon replace them.
func (p Place) Upload(ctx context.Context, s Upload) error {
	// s.Lost is of the last generation alone, and the store may as well have lost what an unfinished save has sent.
	if len(s.Known.loose) > 0 {
		lost, err := p.Lost(ctx, &Generation{Entries: []Entry{{Pieces: s.Known.loose}}})
		if err != nil {
			return err
		}
		maps.Copy(lost, s.Lost)
		s.Lost = lost
	}
	var files []int
	for i := range s.Entries {
		if s.Entries[i].Kind == File && !s.reusePieces(&s.Entries[i]) {
			files = append(files, i)
		}
	}
	isLarge := func(i int) int { return int(min(s.Entries[i].Size/PieceSize, 1)) }
	slices.SortStableFunc(files, func(a, b int) int { return isLarge(a) - isLarge(b) })
	total := int64(0)
	var objects [][]slot
	room := int64(0)
	for _, file := range files {
		e := &s.Entries[file]
		total += e.Size
		e.Pieces = make([]Piece, (e.Size+PieceSize-1)/PieceSize)
		for i := range e.Pieces {
			size := min(PieceSize, e.Size-int64(i)*PieceSize)
			e.Pieces[i].Size = size
			if size > room {
				objects = append(objects, nil)
				room = PieceSize
			}
			objects[len(objects)-1] = append(objects[len(objects)-1], slot{file, i})
			room -= size
		}
	}
	defer meter.Begin(ctx, total)()
	return store.Each(ctx, objects, func(ctx context.Context, i int) error { return p.uploadObject(ctx, s, objects[i]) })
}

// reusePieces points an entry at the store's present pieces with its checksums, and reports whether all are there.
func (s Upload) reusePieces(e *Entry) bool {
	e.Pieces = slices.Clone(e.Pieces)
	for i, piece := range e.Pieces {
		stored, found := s.Known.Find(piece.SHA256, s.Lost)
		if !found {
			return false
		}
		e.Pieces[i] = stored
	}
	return len(e.Pieces) > 0
}

func (p Place) uploadObject(ctx context.Context, s Upload, slots []slot) error {
	buffer := buffers.Get().(*[PieceSize]byte)
	defer buffers.Put(buffer)
	name := fmt.Sprintf("%08d-%s", s.Number, strings.ToLower(rand.Text()))
	used := int64(0)
	var fresh []Piece
	for _, at := range slots {
		piece := &s.Entries[at.entry].Pieces[at.piece]
		content := buffer[used : used+piece.Size]
		if err := s.Read(at.entry, content, int64(at.piece)*PieceSize); err != nil {
			return err
		}
		*piece = Piece{Object: name, Offset: used, Size: piece.Size, SHA256: checksum(content)}
		if stored, found := s.Known.Find(piece.SHA256, s.Lost); found {
			*piece = stored
		} else {
			fresh = append(fresh, *piece)
			used += piece.Size
		}
		meter.Add(ctx, piece.Size)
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
