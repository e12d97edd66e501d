package job

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"jobwire.io/jobwire/internal/protocol"
)

// ParseSizes reads a value of jobwire.io/size.
func ParseSizes(value string) (sizes protocol.Sizes, _ error) {
	fault := fmt.Errorf(`write how many members run a program, from 1 to %d, as in "8", "4-8" or "4,6,8"`, protocol.MaxNamed)
	for _, entry := range Split(value) {
		first, last, isRange := cut(strings.ReplaceAll(entry, "–", "-"), "-")
		if !isRange {
			last = first
		}
		least, badLeast := strconv.Atoi(first)
		most, badMost := strconv.Atoi(last)
		if cmp.Or(badLeast, badMost) != nil || least < 1 || most < least || most > protocol.MaxNamed {
			return nil, fault
		}
		for size := least; size <= most; size++ {
			sizes = append(sizes, size)
		}
		slices.Sort(sizes)
		sizes = slices.Compact(sizes)
	}
	if len(sizes) == 0 {
		return nil, fault
	}
	return sizes, nil
}

func parseJobSize(s *Settings, value string) (err error) {
	s.Sizes, err = ParseSizes(value)
	return err
}
