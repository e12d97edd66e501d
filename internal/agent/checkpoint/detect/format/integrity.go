package format

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"path"
	"regexp"
)

// Integrity is what a file's own content says about whether it is complete.
type Integrity uint8

// Most formats say nothing.
const (
	Unchecked Integrity = iota
	Whole
	CutShort
)

// safetensorsTemporary matches the name under which that library writes a file, until it is complete.
var safetensorsTemporary = regexp.MustCompile(`^\.tmp[A-Za-z0-9]{6}$`)

// maxHeader bounds the JSON that is read to check a file.
const maxHeader = 4 << 20

// Check returns what a file's own content says about whether it is complete.
func Check(name string, content io.ReaderAt, size int64) Integrity {
	// Whoever reads the file next reports a failure to read it.
	read := func(offset, length int64) []byte {
		data := make([]byte, min(length, size-offset))
		_, _ = content.ReadAt(data, offset)
		return data
	}
	isEmptyPointer := size == 0 && (path.Base(name) == deepSpeedPointer || path.Base(name) == megatronPointer)
	if isEmptyPointer || safetensorsTemporary.MatchString(path.Base(name)) {
		return CutShort
	}
	switch path.Ext(name) {
	case ".pt", ".pth", ".ckpt", ".npz", ".keras":
		return checkZip(read, size)
	case ".safetensors":
		return checkSafetensors(read, size)
	case ".ubj":
		return checkUBJSON(read, size)
	case ".json":
		return checkJSON(name, read, size)
	}
	// Other names promise no format, but an archive that has its last record is whole under any name.
	if size > 0 && checkZip(read, size) == Whole {
		return Whole
	}
	return Unchecked
}

type readFunc func(offset, length int64) []byte

// checkZip is for torch.save, which writes a zip archive. An archive ends with a record of 22 bytes and a comment.
func checkZip(read readFunc, size int64) Integrity {
	const firstRecord, lastRecord, lastRecordSize, maxComment = "PK\x03\x04", "PK\x05\x06", 22, 1 << 16
	if !bytes.HasPrefix([]byte(firstRecord), read(0, int64(len(firstRecord)))) {
		return Unchecked
	}
	tail := read(max(size-lastRecordSize-maxComment, 0), size)
	if at := bytes.LastIndex(tail, []byte(lastRecord)); at >= 0 && len(tail)-at >= lastRecordSize {
		return Whole
	}
	return CutShort
}

// checkSafetensors reads the header: its length in 8 bytes, and then JSON that says where each tensor ends.
func checkSafetensors(read readFunc, size int64) Integrity {
	const lengthSize = 8
	start := read(0, lengthSize+1)
	if size == 0 {
		return CutShort
	}
	if len(start) <= lengthSize || start[lengthSize] != '{' || binary.LittleEndian.Uint64(start) > maxHeader {
		return Unchecked
	}
	length := int64(binary.LittleEndian.Uint64(start))
	var tensors map[string]struct {
		Offsets [2]int64 `json:"data_offsets"`
	}
	if json.Unmarshal(read(lengthSize, length), &tensors) != nil {
		return CutShort
	}
	for _, tensor := range tensors {
		if tensor.Offsets[1] > size-lengthSize-length {
			return CutShort
		}
	}
	return Whole
}

// checkUBJSON is for XGBoost's models. An object that ends with a brace may still be cut, after an inner one.
func checkUBJSON(read readFunc, size int64) Integrity {
	if size == 0 || (string(read(0, 1)) == "{" && string(read(size-1, 1)) != "}") {
		return CutShort
	}
	return Unchecked
}

// checkJSON calls only the Trainer's state cut short, since other programs put lines of JSON, or Python's NaN, in such files.
func checkJSON(name string, read readFunc, size int64) Integrity {
	if size > maxHeader {
		return Unchecked
	}
	text := bytes.TrimSpace(read(0, size))
	isObject := bytes.HasPrefix(text, []byte("{"))
	switch {
	case isObject && json.Valid(text):
		return Whole
	case path.Base(name) == trainerState && (len(text) == 0 || (isObject && !bytes.HasSuffix(text, []byte("\n}")))):
		return CutShort
	}
	return Unchecked
}
