package checkpoint

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"os"
)

// pieceWriter is a download.Target that puts the pieces of one object into their files as they arrive, in order, and verifies them.
type pieceWriter struct {
	folder *os.Root
	// wants are in order of offset. Those before next have begun.
	wants []Want
	next  int
	// arriving has those that have begun and are not whole.
	arriving []arrivingPiece
	// failed says that an error is the disk's or a piece's, and not the store's.
	failed bool
}

type arrivingPiece struct {
	Want
	staged *os.File
	digest hash.Hash
}

// reset begins again, at the object's start.
func (w *pieceWriter) reset() {
	for _, piece := range w.arriving {
		piece.staged.Close()
	}
	w.arriving = nil
	w.next = 0
}

func (w *pieceWriter) WriteAt(p []byte, offset int64) (int, error) {
	if err := w.write(p, offset); err != nil {
		w.failed = true
		return 0, err
	}
	return len(p), nil
}

func (w *pieceWriter) write(p []byte, offset int64) (err error) {
	earlier := w.arriving
	w.arriving = nil
	for _, piece := range earlier {
		err = errors.Join(err, w.fill(piece, p, offset))
	}
	for ; err == nil && w.next < len(w.wants) && w.wants[w.next].Offset < offset+int64(len(p)); w.next++ {
		piece := arrivingPiece{Want: w.wants[w.next], digest: sha256.New()}
		piece.staged, err = piece.open(w.folder)
		if err == nil {
			err = w.fill(piece, p, offset)
		}
	}
	return err
}

// fill gives a piece its share of some bytes of the object, and closes its file unless more is to come.
func (w *pieceWriter) fill(piece arrivingPiece, p []byte, offset int64) error {
	from := max(piece.Offset, offset)
	end := piece.Offset + piece.Size
	share := p[from-offset : min(end-offset, int64(len(p)))]
	piece.digest.Write(share)
	_, err := piece.staged.WriteAt(share, piece.At+from-piece.Offset)
	if err == nil && from+int64(len(share)) < end {
		w.arriving = append(w.arriving, piece)
		return nil
	}
	if err := errors.Join(err, piece.staged.Close()); err != nil {
		return err
	}
	if hex.EncodeToString(piece.digest.Sum(nil)) != piece.SHA256 {
		return piece.damaged("does not match its checksum")
	}
	return nil
}

// finish fails if the object has ended before its last piece.
func (w *pieceWriter) finish() error {
	if len(w.arriving) > 0 || w.next < len(w.wants) {
		return w.wants[len(w.wants)-1].damaged("does not match its checksum")
	}
	return nil
}

// ReadAt is needed only for an object that comes in several spans.
func (*pieceWriter) ReadAt([]byte, int64) (int, error) { return 0, errors.ErrUnsupported }
