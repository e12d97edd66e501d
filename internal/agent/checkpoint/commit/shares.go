package commit

import (
	"slices"

	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// This file spreads the transfers of a shared volume over the members.

// Part is a stretch of a file on a shared volume, which any member can upload.
type Part struct {
	// Name is the file's path in the snapshot. Sight is where and how the volume has it.
	Name string
	Sight
	// Offset is that of a piece.
	Offset, Length int64
	// Known are the pieces that the store has of a file which may be much the same.
	Known []checkpoint.Piece
}

// Sight is how a path must look from every node.
type Sight struct {
	Path   string
	Absent bool
	// Modified is zero if any file or folder will do. Fingerprint is zero if it is not known.
	Size, Modified int64
	Fingerprint    track.Fingerprint
}

// requestCost is how many bytes take about as long as opening a file does.
const requestCost = 256 << 10

// dealer hands out work in runs of equal cost, so that each member reads or writes few files, and those in order.
type dealer struct {
	members      int
	total, dealt int64
}

// next returns the member that gets the next item.
func (d *dealer) next(bytes int64) int {
	member := int(float64(d.dealt) / float64(d.total) * float64(d.members))
	d.dealt += bytes + requestCost
	return min(member, d.members-1)
}

// sentPieces has the pieces of whole files, by name. Those that are yet to be uploaded have only their sizes.
type sentPieces map[string][]checkpoint.Piece

// shareOut returns for each member its parts of what is yet to be uploaded of some files.
func (sent sentPieces) shareOut(files []Part, members int, pieceSize int64) [][]Part {
	d := dealer{members: members}
	for _, file := range files {
		if sent[file.Name] == nil {
			sent[file.Name] = checkpoint.Cut(file.Size, pieceSize)
		}
		for _, piece := range sent[file.Name] {
			if piece.Object == "" {
				d.total += piece.Size + requestCost
			}
		}
	}
	shares := make([][]Part, members)
	for _, file := range files {
		for i, piece := range sent[file.Name] {
			if piece.Object == "" {
				member := d.next(piece.Size)
				shares[member] = withPiece(shares[member], file, i, pieceSize)
			}
		}
	}
	return shares
}

// withPiece adds one of a file's pieces to a member's share.
func withPiece(share []Part, file Part, index int, pieceSize int64) []Part {
	offset := int64(index) * pieceSize
	last := len(share) - 1
	if last < 0 || share[last].Name != file.Name || share[last].Offset+share[last].Length != offset {
		share = append(share, Part{Name: file.Name, Sight: file.Sight, Offset: offset})
		last++
	}
	share[last].Length += min(pieceSize, file.Size-offset)
	if index < len(file.Known) {
		share[last].Known = append(share[last].Known, file.Known[index])
	}
	return share
}

// take notes the pieces that a member has uploaded of each of its parts.
func (sent sentPieces) take(share []Part, pieces [][]checkpoint.Piece, pieceSize int64) {
	for i, ofPart := range pieces[:min(len(pieces), len(share))] {
		copy(sent[share[i].Name][share[i].Offset/pieceSize:], ofPart)
	}
}

// shareWants gives each object to one member.
func shareWants(wants checkpoint.Wants, members int) []checkpoint.Wants {
	d := dealer{members: members}
	for _, ofObject := range wants.ByObject {
		d.total += checkpoint.SizeOf(ofObject) + requestCost
	}
	shares := slices.Repeat([]checkpoint.Wants{{Again: wants.Again}}, members)
	for _, ofObject := range wants.ByObject {
		share := &shares[d.next(checkpoint.SizeOf(ofObject))]
		share.ByObject = append(share.ByObject, ofObject)
	}
	return shares
}
