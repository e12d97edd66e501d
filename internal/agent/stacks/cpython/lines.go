package cpython

// Both functions take the index of an instruction. They return the nearest line before it if it has none of its own.

// lineInPairs decodes the table of 3.10, in which each pair of bytes has a count of code bytes and a change of line.
func lineInPairs(table []byte, line, instruction int) int {
	const noLine, instructionSize = -128, 2
	end := 0
	for ; len(table) >= 2 && end <= instruction*instructionSize; table = table[2:] {
		end += int(table[0])
		if change := int(int8(table[1])); change != noLine {
			line += change
		}
	}
	return line
}

// lineInLocations decodes the table of 3.11 and later. Only the first byte of an entry has its top bit set.
// That byte has the entry's form, and its count of instructions.
func lineInLocations(table []byte, line, instruction int) int {
	const startsEntry, oneLine, noColumns, long = 0x80, 10, 13, 14
	end := 0
	for i := 0; i < len(table) && end <= instruction; i++ {
		if table[i]&startsEntry == 0 {
			continue
		}
		end += int(table[i]&7) + 1
		switch form := int(table[i] >> 3 & 15); {
		case form == noColumns || form == long:
			line += signedVarint(table[i+1:])
		case form >= oneLine && form < noColumns:
			line += form - oneLine
		}
	}
	return line
}

// signedVarint decodes a number that has six bits in each byte, the lowest first, and its sign in the lowest bit of all.
func signedVarint(data []byte) int {
	const bits, more, maxBytes = 6, 0x40, 6
	value := 0
	for i, b := range data[:min(len(data), maxBytes)] {
		value |= int(b&(more-1)) << (bits * i)
		if b&more == 0 {
			break
		}
	}
	if value&1 != 0 {
		return -(value >> 1)
	}
	return value >> 1
}
