package format

import (
	"bytes"
	"io"
	"path"
	"slices"
)

// IsCut reports whether a file is the start of one that torch.save writes, as Lightning's are too.
// That is a zip archive, whose last record comes last.
func IsCut(name string, content io.ReaderAt, size int64) bool {
	const first, last, longestEnd = "PK\x03\x04", "PK\x05\x06", 22 + 1<<16
	if !slices.Contains([]string{".pt", ".pth", ".ckpt"}, path.Ext(name)) {
		return false
	}
	head, tail := make([]byte, min(size, int64(len(first)))), make([]byte, min(size, longestEnd))
	// Whoever reads the file next reports a failure to.
	_, _ = content.ReadAt(head, 0)
	_, _ = content.ReadAt(tail, size-int64(len(tail)))
	return bytes.HasPrefix([]byte(first), head) && !bytes.Contains(tail, []byte(last))
}

// torchSave proves nothing by a whole file, since a save may have more to come.
func torchSave(f Files) (saves []save) {
	for _, name := range f.Cut {
		saves = append(saves, save{folder: name, unfinished: name + " is cut short"})
	}
	return saves
}
