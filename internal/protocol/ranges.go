package protocol

import (
	"fmt"
	"strconv"
	"strings"
)

// RangesSuffix ends the name of a hosts file that is stored as Ranges.
const RangesSuffix = ".ranges"

// Ranges stands for a file whose lines mostly differ by a number that counts up.
type Ranges struct {
	Version int     `json:"v"`
	Lines   []Range `json:"lines"`
}

// Range is Count lines, with the numbers from First on between Before and After. Without Count, it is Before alone.
type Range struct {
	Before string `json:"before"`
	First  int    `json:"first,omitempty"`
	Count  int    `json:"count,omitempty"`
	After  string `json:"after,omitempty"`
}

// RangesOf looks for the number at the end of each line's first label, where an indexed member's hostname has it.
func RangesOf(text string) Ranges {
	r := Ranges{Version: Version}
	for line := range strings.Lines(text) {
		label, _, _ := strings.Cut(line, ".")
		start := strings.LastIndexByte(label, '-') + 1
		number, err := strconv.Atoi(label[start:])
		next := Range{line[:start], number, 1, line[len(label):]}
		last := len(r.Lines) - 1
		switch {
		case err != nil || strconv.Itoa(number) != label[start:]:
			r.Lines = append(r.Lines, Range{Before: line})
		case last >= 0 && r.Lines[last].Count > 0 && r.Lines[last] == Range{next.Before, number - r.Lines[last].Count, r.Lines[last].Count, next.After}:
			r.Lines[last].Count++
		default:
			r.Lines = append(r.Lines, next)
		}
	}
	return r
}

// Text returns the file.
func (r Ranges) Text() (text []byte) {
	for _, lines := range r.Lines {
		if lines.Count == 0 {
			text = append(text, lines.Before...)
		}
		for i := range lines.Count {
			text = fmt.Append(text, lines.Before, lines.First+i, lines.After)
		}
	}
	return text
}
