package format

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"path"

	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
)

// maxHeader bounds the JSON that is read to check a file.
const maxHeader = 4 << 20

// Check returns what a file's own content says about whether it is complete.
func Check(name string, content io.ReaderAt, size int64) snapshotmsg.Integrity {
	// Whoever reads the file next reports a failure to read it.
	read := func(offset, length int64) []byte {
		data := make([]byte, min(length, size-offset))
		_, _ = content.ReadAt(data, offset)
		return data
	}
	switch path.Ext(name) {
	case ".pt", ".pth", ".ckpt":
		return checkZip(read, size)
	case ".safetensors":
		return checkSafetensors(read, size)
	case ".json":
		return checkJSON(name, read, size)
	}
	// Other names promise no format, but an archive that has its last record is whole under any name.
	if size > 0 && checkZip(read, size) == snapshotmsg.Whole {
		return snapshotmsg.Whole
	}
	return snapshotmsg.Unchecked
}

type readFunc func(offset, length int64) []byte

// checkZip is for torch.save, which writes a zip archive. An archive ends with a record of 22 bytes and a comment.
func checkZip(read readFunc, size int64) snapshotmsg.Integrity {
	const firstRecord, lastRecord, lastRecordSize, maxComment = "PK\x03\x04", "PK\x05\x06", 22, 1 << 16
	if !bytes.HasPrefix([]byte(firstRecord), read(0, int64(len(firstRecord)))) {
		return snapshotmsg.Unchecked
	}
	tail := read(max(size-lastRecordSize-maxComment, 0), size)
	if at := bytes.LastIndex(tail, []byte(lastRecord)); at >= 0 && len(tail)-at >= lastRecordSize {
		return snapshotmsg.Whole
	}
	return snapshotmsg.CutShort
}

// checkSafetensors reads the header: its length in 8 bytes, and then JSON that says where each tensor ends.
func checkSafetensors(read readFunc, size int64) snapshotmsg.Integrity {
	const lengthSize = 8
	start := read(0, lengthSize+1)
	if size == 0 {
		return snapshotmsg.CutShort
	}
	if len(start) <= lengthSize || start[lengthSize] != '{' || binary.LittleEndian.Uint64(start) > maxHeader {
		return snapshotmsg.Unchecked
	}
	length := int64(binary.LittleEndian.Uint64(start))
	var tensors map[string]struct {
		Offsets [2]int64 `json:"data_offsets"`
	}
	if json.Unmarshal(read(lengthSize, length), &tensors) != nil {
		return snapshotmsg.CutShort
	}
	for _, tensor := range tensors {
		if tensor.Offsets[1] > size-lengthSize-length {
			return snapshotmsg.CutShort
		}
	}
	return snapshotmsg.Whole
}

// checkJSON calls only the Trainer's state cut short, since other programs put lines of JSON, or Python's NaN, in such files.
func checkJSON(name string, read readFunc, size int64) snapshotmsg.Integrity {
	if size > maxHeader {
		return snapshotmsg.Unchecked
	}
	text := bytes.TrimSpace(read(0, size))
	isObject := bytes.HasPrefix(text, []byte("{"))
	switch {
	case isObject && json.Valid(text):
		return snapshotmsg.Whole
	case path.Base(name) == trainerState && (len(text) == 0 || (isObject && !bytes.HasSuffix(text, []byte("\n}")))):
		return snapshotmsg.CutShort
	}
	return snapshotmsg.Unchecked
}

// cutShort finds the files that are not whole. One that is whole proves nothing, since its save may have more files to come.
func cutShort(f Files) (saves []save) {
	for _, name := range f.CutShort {
		saves = append(saves, save{folder: name, unfinished: name + " is cut short"})
	}
	return saves
}
