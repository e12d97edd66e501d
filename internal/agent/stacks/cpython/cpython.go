// Package cpython reads the stacks of a running CPython, 3.10 to 3.14, from outside.
//
// It neither stops the process nor writes to it, and so needs no GIL. What it reads is untrusted, and may change
// between two reads: every length and every walk is bounded, and only names of files and functions are taken.
package cpython

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"jobwire.io/jobwire/internal/protocol/stacks"
)

const (
	maxInterpreters = 16
	// maxLinked is the longest list of threads or frames that is followed to its end.
	maxLinked = 1 << 16
	// maxThreads are the oldest. Of a deeper stack than maxDepth, both ends are read.
	maxThreads, maxDepth = 1024, 256
	// maxName is how many characters are kept of a name, from its end.
	maxName      = 200
	maxLineTable = 1 << 20

	// notPython is the least value of a frame's owner that marks a stand-in for a call from C.
	notPython = 3
	// tagBits are those of a pointer in which 3.14 says how a reference is counted.
	tagBits = 3
)

// Symbols are addresses in the process.
type Symbols struct {
	Runtime, CodeType uint64
	// Version is that of Py_Version, or zero for 3.10, which has none.
	Version uint64
}

// Reader reads one process.
type Reader struct {
	source  io.ReaderAt
	symbols Symbols
	layout  layout
}

// NewReader finds out how a process has laid out its structures.
func NewReader(source io.ReaderAt, symbols Symbols) (*Reader, error) {
	m := &memory{source: source}
	minor := 10
	if symbols.Version != 0 {
		const minorByte = 2
		minor = int(m.byte(symbols.Version + minorByte))
	}
	if m.err != nil {
		return nil, m.err
	}
	layout, err := m.layoutOf(minor, symbols.Runtime)
	return &Reader{source: source, symbols: symbols, layout: layout}, err
}

// Version returns CPython's, such as "3.12".
func (r *Reader) Version() string { return fmt.Sprint("3.", r.layout.minor) }

// Threads returns the threads that run Python code, oldest first. The first is so the main one.
// It may fail if the process runs meanwhile, and can then be called again.
func (r *Reader) Threads() (threads []stacks.Thread, err error) {
	w := &walk{memory: memory{source: r.source}, layout: r.layout, codeType: r.symbols.CodeType, functions: map[uint64]*function{}}
	var states []uint64
	for _, interpreter := range w.list(r.symbols.Runtime+w.interpreters, w.nextInterpreter, maxInterpreters) {
		states = append(states, w.list(interpreter+w.threads, w.nextThread, maxLinked)...)
	}
	for _, state := range slices.Backward(states[max(len(states)-maxThreads, 0):]) {
		if frames := w.framesOf(state); len(frames) > 0 {
			threads = append(threads, stacks.Thread{Frames: frames})
		} else if len(threads) == 0 && w.err == nil {
			return nil, errNoCode
		}
	}
	if w.err != nil {
		return nil, w.err
	}
	if len(threads) == 0 {
		return nil, errNoCode
	}
	return threads, nil
}

var errNoCode = errors.New("its main thread runs no Python code just now")

// walk is one look at all threads.
type walk struct {
	memory
	layout
	codeType  uint64
	functions map[uint64]*function
}

// function is what a code object says.
type function struct {
	frame     stacks.Frame
	firstLine int
	lineTable []byte
}

// list returns the addresses in a linked list, whose first is stored at head.
func (w *walk) list(head, next uint64, most int) (items []uint64) {
	for item := w.uint64(head); item != 0; item = w.uint64(item + next) {
		if len(items) == most {
			w.err = errTooLarge
			break
		}
		items = append(items, item)
	}
	return items
}

func (w *walk) framesOf(thread uint64) (frames stacks.Frames) {
	holder := thread
	if w.cFrame != 0 {
		holder = w.uint64(thread + w.cFrame)
	}
	chain := w.list(holder+w.frame, w.previous, maxLinked)
	if len(chain) > maxDepth {
		chain = slices.Delete(chain, maxDepth/2, len(chain)-maxDepth/2)
	}
	for _, frame := range chain {
		if w.owner != 0 && w.byte(frame+w.owner) >= notPython {
			continue
		}
		code := w.uint64(frame+w.code) &^ tagBits
		f := w.functionAt(code)
		located := f.frame
		located.Line = w.lineOf(f, frame, code)
		frames = append(frames, located)
	}
	return frames
}

func (w *walk) lineOf(f *function, frame, code uint64) int {
	// Decoding a table costs as much as reading it, and counts against the same bound.
	w.got += uint64(len(f.lineTable))
	if w.err != nil {
		return 0
	}
	if w.minor == 10 {
		return lineInPairs(f.lineTable, f.firstLine, w.int32(frame+w.instruction))
	}
	const instructionSize = 2
	offset := int64(w.uint64(frame+w.instruction) - code - w.instructions)
	return lineInLocations(f.lineTable, f.firstLine, int(offset/instructionSize))
}

func (w *walk) functionAt(code uint64) *function {
	if known := w.functions[code]; known != nil {
		return known
	}
	// Without this check, a frame that has just been freed could pass off any string as a name.
	if w.uint64(code+w.objectType) != w.codeType {
		_ = w.failure() // Threads returns it
	}
	f := &function{frame: stacks.NewFrame(w.text(w.uint64(code+w.file)), 0, w.text(w.uint64(code+w.name))), firstLine: w.int32(code + w.firstLine)}
	table := w.uint64(code + w.lineTable)
	f.lineTable = w.bytes(table+w.bytesData, min(w.uint64(table+w.bytesSize), maxLineTable))
	w.functions[code] = f
	return f
}

// text reads a string object, and replaces what could steer a terminal.
func (w *walk) text(object uint64) string {
	const widthShift, widthMask, compactBit, asciiBit = 2, 7, 1 << 5, 1 << 6
	state := w.byte(object + w.stringState)
	width := uint64(state >> widthShift & widthMask)
	isWidth := width == 1 || width == 2 || width == 4
	if state&compactBit == 0 || !isWidth {
		_ = w.failure() // Threads returns it
		return ""
	}
	start := object + w.otherData
	if state&asciiBit != 0 {
		start = object + w.asciiData
	}
	length := w.uint64(object + w.stringLength)
	kept := min(length, maxName)
	var text strings.Builder
	for unit := range slices.Chunk(w.bytes(start+(length-kept)*width, kept*width), int(width)) {
		var wide [4]byte
		copy(wide[:], unit)
		character := rune(binary.LittleEndian.Uint32(wide[:]))
		if !unicode.IsPrint(character) {
			character = '?'
		}
		text.WriteRune(character)
	}
	return text.String()
}
