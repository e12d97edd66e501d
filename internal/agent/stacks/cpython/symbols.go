package cpython

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
)

// maxTable is twenty times the size of CPython's tables of symbols and of their names.
const maxTable = 4 << 20

// ErrNoRuntime is for a file that does not hold the interpreter, such as a program that loads it from a library.
var ErrNoRuntime = errors.New("its program exports no CPython 3.10 or later")

// FindSymbols returns the addresses that a program or a library gives, counted from the start of its first mapping.
// It needs only the symbols that extension modules link to, which a stripped build keeps.
func FindSymbols(file io.ReaderAt) (found Symbols, err error) {
	// The package elf does not promise to survive a malformed file.
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("its program is malformed: %v", fault)
		}
	}()
	program, err := elf.NewFile(file)
	if err != nil {
		return found, fmt.Errorf("its program is malformed: %w", err)
	}
	table := program.SectionByType(elf.SHT_DYNSYM)
	isBounded := table != nil && table.Size <= maxTable && program.Sections[table.Link].Size <= maxTable
	if program.Class != elf.ELFCLASS64 || !isBounded {
		return found, ErrNoRuntime
	}
	symbols, err := program.DynamicSymbols()
	if err != nil {
		return found, fmt.Errorf("its program is malformed: %w", err)
	}
	base := firstAddress(program)
	// This function came with 3.10.
	var witness uint64
	wanted := map[string]*uint64{"_PyRuntime": &found.Runtime, "PyCode_Type": &found.CodeType, "Py_Version": &found.Version, "PyObject_GetAIter": &witness}
	for _, symbol := range symbols {
		if address := wanted[symbol.Name]; address != nil && symbol.Section != elf.SHN_UNDEF {
			*address = symbol.Value - base
		}
	}
	if found.Runtime == 0 || found.CodeType == 0 || witness == 0 {
		return found, ErrNoRuntime
	}
	return found, nil
}

// firstAddress returns the address that a file gives its own first byte.
func firstAddress(program *elf.File) uint64 {
	for _, segment := range program.Progs {
		if segment.Type == elf.PT_LOAD {
			return segment.Vaddr - segment.Off
		}
	}
	return 0
}

// At returns the addresses in a process that has mapped the file from start on.
func (s Symbols) At(start uint64) Symbols {
	s.Runtime += start
	s.CodeType += start
	if s.Version != 0 {
		s.Version += start
	}
	return s
}
