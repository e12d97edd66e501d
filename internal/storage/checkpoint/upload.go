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

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/meter"
	"jobwire.io/jobwire/internal/storage/store"
)

// chunkSize is how much of a piece is read at once.
const chunkSize = 128 << 10

var chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// Upload is one member's part in a generation.
type Upload struct {
	Number int
	// PieceSize is as from PieceSizeFor. The default is the smallest.
	PieceSize int64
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
	isLarge := func(i int) int { return int(min(s.Entries[i].Size/protocol.PieceSize, 1)) }
	slices.SortStableFunc(files, func(a, b int) int { return isLarge(a) - isLarge(b) })
	total := int64(0)
	var objects [][]slot
	var sizes []int64
	room := int64(0)
	for _, file := range files {
		e := &s.Entries[file]
		total += e.Size
		e.Pieces = Cut(e.Size, s.pieceSizeOf(e))
		for i, piece := range e.Pieces {
			if piece.Size > room {
				objects = append(objects, nil)
				sizes = append(sizes, 0)
				room = protocol.PieceSize
			}
			objects[len(objects)-1] = append(objects[len(objects)-1], slot{file, i})
			sizes[len(sizes)-1] += piece.Size
			room -= piece.Size
		}
	}
	defer meter.Begin(ctx, total)()
	return store.Transfer(ctx, sizes, func(ctx context.Context, i int) error { return p.uploadObject(ctx, s, objects[i]) })
}

// pieceSizeOf cuts a file that has been stored before in the same places, so that its pieces can stand in for lost ones.
func (s Upload) pieceSizeOf(e *Entry) int64 {
	if len(e.Pieces) > 0 {
		return max(e.Pieces[0].Size, protocol.PieceSize)
	}
	return cmp.Or(s.PieceSize, protocol.PieceSize)
}

// offsetOf returns where in its file a piece is. All but a file's last have one size.
func (s Upload) offsetOf(at slot) int64 { return int64(at.piece) * s.Entries[at.entry].Pieces[0].Size }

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
			keys = append(keys, p.objectKey(name))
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
		// Other goroutines read its size.
		piece := s.piece(at)
		if stored, found := s.Known.Find(sum, s.Lost); found {
			piece.Object, piece.Offset, piece.SHA256 = stored.Object, stored.Offset, sum
			continue
		}
		piece.Object, piece.Offset, piece.SHA256 = name, object.size, sum
		object.add(at, crc)
		fresh = append(fresh, piece)
	}
	if object.size == 0 {
		return nil
	}
	if err := p.Put(ctx, p.objectKey(name), object, object.size, store.Unconditional); err != nil || ctx.Err() != nil {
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
		if err := s.Read(at.entry, chunk, s.offsetOf(at)+done); err != nil {
			return "", 0, err
		}
		digest.Write(chunk)
		crc = crc32.Update(crc, castagnoli, chunk)
	}
	return hex.EncodeToString(digest.Sum(nil)), crc, nil
}

// Cut returns the pieces of a file, with only their sizes.
func Cut(size, pieceSize int64) []Piece {
	pieces := make([]Piece, (size+pieceSize-1)/pieceSize)
	for i := range pieces {
		pieces[i].Size = min(pieceSize, size-int64(i)*pieceSize)
	}
	return pieces
}
