package cpython

import (
	"bytes"
	"encoding/binary"
	"os"
	"testing"
	"unicode/utf8"

	"jobwire.io/jobwire/internal/protocol/stacks"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/servers"
)

// The addresses in a made-up process. Real ones are read by the tests of the package inspect.
const versionAt, runtimeAt, interpreterAt, threadAt, cFrameAt, frameAt, codeAt, nameAt, tableAt, codeType = 8, 16, 64, 160, 232, 240, 320, 520, 600, 7

var symbols = Symbols{Version: versionAt, Runtime: runtimeAt, CodeType: codeType}

// image returns the memory of a CPython 3.12 with one frame, after some words have been changed.
func image(changes map[uint64]uint64) []byte {
	l := fixedLayouts[12]
	data := make([]byte, 1024)
	for _, words := range []map[uint64]uint64{{
		versionAt: 0x030c00f0, runtimeAt + l.interpreters: interpreterAt, interpreterAt + l.threads: threadAt, threadAt + l.cFrame: cFrameAt, cFrameAt: frameAt,
		frameAt + l.code: codeAt, frameAt + l.instruction: codeAt + l.instructions + 2,
		codeAt + l.objectType: codeType, codeAt + l.file: nameAt, codeAt + l.name: nameAt, codeAt + l.lineTable: tableAt, codeAt + l.firstLine: 40,
		nameAt + l.stringLength: 2, nameAt + l.stringState: 0x64, nameAt + l.asciiData: 'f' | 0x1b<<8,
		tableAt + l.bytesSize: 4, tableAt + l.bytesData: 0x06e8_02e8,
	}, changes} {
		for address, value := range words {
			binary.LittleEndian.PutUint64(data[address:], value)
		}
	}
	return data
}

func threadsIn(data []byte) ([]stacks.Thread, error) {
	reader, err := NewReader(bytes.NewReader(data), symbols)
	if err != nil {
		return nil, err
	}
	return reader.Threads()
}

func TestAFrameIsReadAndItsNamesAreMadeHarmless(t *testing.T) {
	expect.Equal(t, expect.Must(threadsIn(image(nil))), []stacks.Thread{{Frames: stacks.Frames{{File: "f?", Line: 44, Function: "f?"}}}})
}

func TestMemoryThatMisleadsGivesAnError(t *testing.T) {
	l := fixedLayouts[12]
	for name, c := range map[string]struct {
		address, value uint64
		want           string
	}{
		"a cycle of frames":       {frameAt + l.previous, frameAt, "too large"},
		"a cycle of threads":      {threadAt + l.nextThread, threadAt, "too large"},
		"a cycle of interpreters": {interpreterAt, interpreterAt, "too large"},
		"another object as code":  {codeAt + l.objectType, 9, "does not hold"},
		"a wild pointer":          {frameAt + l.code, 1 << 63, "does not hold"},
		"an endless name":         {nameAt + l.stringLength, 1 << 62, "EOF"},
		"an endless table":        {tableAt + l.bytesSize, 1 << 62, "EOF"},
		"a later version":         {versionAt, 0x030f00f0, "CPython 3.15, and jobwire reads 3.10 to 3.14"},
		"no offsets in 3.13":      {versionAt, 0x030d00f0, "does not hold"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := threadsIn(image(map[uint64]uint64{c.address: c.value}))
			expect.ErrorWith(t, err, c.want)
		})
	}
}

func FuzzMemory(f *testing.F) {
	f.Add(image(nil))
	for _, version := range []uint64{0x030a00f0, 0x030b00f0, 0x030d00f0, 0x030e00f0} {
		f.Add(image(map[uint64]uint64{versionAt: version, runtimeAt: binary.LittleEndian.Uint64([]byte(debugCookie))}))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		threads, _ := threadsIn(data)
		frames := 0
		for _, thread := range threads {
			frames += len(thread.Frames)
			for _, frame := range thread.Frames {
				if utf8.RuneCountInString(frame.File+frame.Function) > 2*maxName || bytes.ContainsAny([]byte(frame.String()), "\x1b\n\r") {
					t.Fatalf("%q", frame)
				}
			}
		}
		if frames > maxReads {
			t.Fatal(frames)
		}
	})
}

func FuzzProgram(f *testing.F) {
	f.Add(expect.Must(os.ReadFile("/bin/true")))
	f.Fuzz(func(t *testing.T, data []byte) {
		if found, err := FindSymbols(bytes.NewReader(data)); err == nil && (found.Runtime == 0 || found.CodeType == 0) {
			t.Fatalf("%+v", found)
		}
	})
}

func TestOnlyAnInterpreterHasTheSymbols(t *testing.T) {
	for program, want := range map[string]string{expect.Must(servers.Python("debian")): "", "/bin/true": "exports no CPython", "cpython.go": "malformed"} {
		_, err := FindSymbols(bytes.NewReader(expect.Must(os.ReadFile(program))))
		expect.ErrorWith(t, err, want)
	}
}
