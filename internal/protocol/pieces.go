package protocol

// A checkpoint's files are stored in pieces. A smaller piece sends less of a file that has changed a little, and costs more requests and a longer manifest.
const (
	// PieceSize is that of all but large checkpoints, and the only one of format 1. Smaller files share an object of this size.
	PieceSize = 4 << 20
	// MaxPieceSize is the most that an object holds. Each store takes that in one request.
	MaxPieceSize = 64 << 20
	// usualPieces keeps a manifest at a few megabytes.
	usualPieces = 16384
)

// PieceSizeFor returns the size of the pieces of a generation with some bytes in all.
func PieceSizeFor(bytes int64) int64 {
	size := int64(PieceSize)
	for size < MaxPieceSize && bytes > size*usualPieces {
		size *= 2
	}
	return size
}
