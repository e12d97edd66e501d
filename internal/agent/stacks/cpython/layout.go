package cpython

import (
	"errors"
	"fmt"
)

// layout has the offsets of the fields that lead to a stack, in a 64-bit build.
type layout struct {
	minor int

	interpreters             uint64
	nextInterpreter, threads uint64
	// frame is in a thread's state. If cFrame is set, frame is in the structure that this points to.
	nextThread, frame, cFrame uint64
	// instruction is an index in 3.10, and later an address in the code object's instructions. owner is zero before 3.12.
	previous, code, instruction, owner             uint64
	file, name, lineTable, firstLine, instructions uint64

	objectType, bytesSize, bytesData uint64
	// asciiData and otherData are where the characters of the two kinds of string begin.
	stringLength, stringState, asciiData, otherData uint64
}

// fixedLayouts come from each version's headers, and hold for all its patch releases.
var fixedLayouts = map[int]layout{
	10: {
		minor: 10, interpreters: 32, threads: 8, nextThread: 8, frame: 24,
		previous: 24, code: 32, instruction: 96, file: 104, name: 112, lineTable: 120, firstLine: 40,
		objectType: 8, bytesSize: 16, bytesData: 32, stringLength: 16, stringState: 32, asciiData: 48, otherData: 72,
	},
	11: {
		minor: 11, interpreters: 40, threads: 16, nextThread: 8, cFrame: 56, frame: 8,
		previous: 48, code: 32, instruction: 56, file: 112, name: 120, lineTable: 136, firstLine: 72, instructions: 184,
		objectType: 8, bytesSize: 16, bytesData: 32, stringLength: 16, stringState: 32, asciiData: 48, otherData: 72,
	},
	12: {
		minor: 12, interpreters: 40, threads: 72, nextThread: 8, cFrame: 56, frame: 0,
		previous: 8, code: 0, instruction: 56, owner: 70, file: 112, name: 120, lineTable: 136, firstLine: 68, instructions: 192,
		objectType: 8, bytesSize: 16, bytesData: 32, stringLength: 16, stringState: 32, asciiData: 40, otherData: 56,
	},
}

// debugOffsets has, for each field, the place in _Py_DebugOffsets at which a process tells that field's offset.
var debugOffsets = map[int]layout{
	13: {
		interpreters: 40, nextInterpreter: 64, threads: 72, nextThread: 168, frame: 184,
		previous: 232, code: 240, instruction: 248, owner: 264, file: 280, name: 288, lineTable: 304, firstLine: 312, instructions: 344,
		objectType: 360, bytesSize: 520, bytesData: 528, stringState: 544, stringLength: 552, asciiData: 560,
	},
	14: {
		interpreters: 40, nextInterpreter: 64, threads: 72, nextThread: 192, frame: 208,
		previous: 256, code: 264, instruction: 272, owner: 288, file: 320, name: 328, lineTable: 344, firstLine: 352, instructions: 384,
		objectType: 408, bytesSize: 600, bytesData: 608, stringState: 624, stringLength: 632, asciiData: 640,
	},
}

const (
	// debugCookie starts _Py_DebugOffsets, and freeThreadedAt is the place of a flag in it.
	debugCookie    = "xdebugpy"
	freeThreadedAt = 16
	// utf8Cache is the size of the two fields that a string has only if it is not ASCII.
	utf8Cache = 16
)

func (m *memory) layoutOf(minor int, runtime uint64) (layout, error) {
	if fixed, known := fixedLayouts[minor]; known {
		return fixed, nil
	}
	l, known := debugOffsets[minor]
	if !known {
		return l, fmt.Errorf("it runs CPython 3.%d, and jobwire reads 3.10 to 3.14", minor)
	}
	if string(m.bytes(runtime, uint64(len(debugCookie)))) != debugCookie {
		return l, m.failure()
	}
	if m.uint64(runtime+freeThreadedAt) != 0 {
		return l, errors.New("it runs a free-threaded build of CPython")
	}
	for _, field := range []*uint64{
		&l.interpreters, &l.nextInterpreter, &l.threads, &l.nextThread, &l.frame, &l.previous, &l.code, &l.instruction, &l.owner,
		&l.file, &l.name, &l.lineTable, &l.firstLine, &l.instructions, &l.objectType, &l.bytesSize, &l.bytesData, &l.stringState, &l.stringLength, &l.asciiData,
	} {
		*field = m.uint64(runtime + *field)
	}
	l.minor = minor
	l.otherData = l.asciiData + utf8Cache
	return l, m.err
}
