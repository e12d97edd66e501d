package checkpoint

import (
	"hash/maphash"
	"maps"
	"sync"
)

// Known has the pieces that are in the store.
type Known struct {
	mutex sync.Mutex
	// pieces is keyed by a hash of the checksum, which takes less room. Of two pieces with one hash, one is sent again.
	pieces map[uint64]*Piece
	// loose has the sizes of the objects that Upload has stored, and that are in no generation yet.
	loose map[string]int64
}

var knownSeed = maphash.MakeSeed()

// PiecesOf returns the pieces that a generation has.
func PiecesOf(g *Generation) *Known {
	known := &Known{}
	for _, e := range g.Entries {
		known.Add(e.Pieces)
	}
	return known
}

// Add notes pieces, which must not change afterwards.
func (k *Known) Add(pieces []Piece) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	for i := range pieces {
		k.add(&pieces[i])
	}
}

// AddUnlessLost is Add for pieces that must not hide those which have been uploaded in their place.
func (k *Known) AddUnlessLost(pieces []Piece, lost map[string]bool) {
	for i := range pieces {
		if !lost[pieces[i].Object] {
			k.Add(pieces[i : i+1])
		}
	}
}

func (k *Known) add(piece *Piece) {
	if k.pieces == nil {
		k.pieces = map[uint64]*Piece{}
		k.loose = map[string]int64{}
	}
	k.pieces[maphash.String(knownSeed, piece.SHA256)] = piece
}

func (k *Known) addLoose(pieces []*Piece) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	for _, piece := range pieces {
		k.add(piece)
		k.loose[piece.Object] = piece.Offset + piece.Size
	}
}

func (k *Known) looseObjects() map[string]int64 {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	return maps.Clone(k.loose)
}

// Find looks for a piece by its checksum, in an object that is not lost.
func (k *Known) Find(sha256 string, lost map[string]bool) (Piece, bool) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	piece := k.pieces[maphash.String(knownSeed, sha256)]
	if piece == nil || piece.SHA256 != sha256 || lost[piece.Object] {
		return Piece{}, false
	}
	return *piece, true
}
