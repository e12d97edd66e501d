package checkpoint

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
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

// Streams is how many objects are under way. None is held in memory. Enough of them fill a long link on which each connection is slow.
const Streams = 16

// chunkSize is how much of a piece is read at once.
const chunkSize = 128 << 10

var chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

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
	if loose := s.Known.looseObjects(); len(loose) > 0 {
		lost, err := p.lost(ctx, loose)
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
	return store.InParallel(ctx, Streams, len(objects), func(ctx context.Context, i int) error { return p.uploadObject(ctx, s, objects[i]) })
}

// Discard deletes the objects that have been uploaded with some Known pieces, for a generation that does not exist.
func (p Place) Discard(ctx context.Context, known *Known) error {
	if known == nil {
		return nil
	}
	numbers, err := p.Numbers(ctx)
	if err != nil {
		return err
	}
	var keys []string
	for name := range known.looseObjects() {
		if sentFor(name) > Newest(numbers) {
			keys = append(keys, p.key(data+name))
		}
	}
	return p.DeleteAll(ctx, keys)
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

// uploadObject reads its pieces twice: for their checksums, and then those that the store lacks to send them.
func (p Place) uploadObject(ctx context.Context, s Upload, slots []slot) (err error) {
	// Only a log that is rewritten changes while it is held, and it is then taken as it is.
	const maxTries = 3
	defer func() {
		for _, at := range slots {
			meter.Add(ctx, s.piece(at).Size)
		}
	}()
	for range maxTries {
		err = p.tryUploading(ctx, s, slots)
		if !errors.Is(err, errKeepsChanging) {
			break
		}
	}
	return err
}

func (s Upload) piece(at slot) *Piece { return &s.Entries[at.entry].Pieces[at.piece] }

func (p Place) tryUploading(ctx context.Context, s Upload, slots []slot) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	name := fmt.Sprintf("%08d-%s", s.Number, strings.ToLower(rand.Text()))
	object := &objectContent{upload: s, fail: fail}
	var fresh []*Piece
	for _, at := range slots {
		sum, crc, err := s.digest(at)
		if err != nil {
			return err
		}
		piece := s.piece(at)
		if stored, found := s.Known.Find(sum, s.Lost); found {
			*piece = stored
			continue
		}
		*piece = Piece{Object: name, Offset: object.size, Size: piece.Size, SHA256: sum}
		object.add(at, crc)
		fresh = append(fresh, piece)
	}
	if object.size == 0 {
		return nil
	}
	if err := p.Put(ctx, p.key(data+name), object, object.size, store.Unconditional); err != nil || ctx.Err() != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	s.Known.addLoose(fresh)
	return nil
}

// digest returns a piece's SHA-256, and a checksum that is quick to repeat.
func (s Upload) digest(at slot) (sum string, crc uint32, err error) {
	buffer := chunks.Get().(*[chunkSize]byte)
	defer chunks.Put(buffer)
	digest := sha256.New()
	for done, size := int64(0), s.piece(at).Size; done < size; done += chunkSize {
		chunk := buffer[:min(chunkSize, size-done)]
		if err := s.Read(at.entry, chunk, int64(at.piece)*PieceSize+done); err != nil {
			return "", 0, err
		}
		digest.Write(chunk)
		crc = crc32.Update(crc, castagnoli, chunk)
	}
	return hex.EncodeToString(digest.Sum(nil)), crc, nil
}
