package detect

import (
	"path"
	"strings"

	"jobwire.io/jobwire/internal/protocol"
)

// shortestHash is the least length of a run of hexadecimal digits and dashes that is taken for a hash or a UUID.
const shortestHash = 16

// Name returns a path with its numbers set aside. The files of one save have the same names as those of the next.
func Name(file string) string {
	name, _ := split(file)
	return name
}

// split returns a path with # in place of each number and * in place of each hash, and the numbers.
func split(file string) (name string, numbers []string) {
	var masked strings.Builder
	for file != "" {
		hash := len(file) - len(strings.TrimLeft(file, "0123456789abcdef-"))
		digits := len(file) - len(strings.TrimLeft(file, "0123456789"))
		switch {
		case hash >= shortestHash && strings.ContainsAny(file[:hash], "abcdef"):
			masked.WriteByte('*')
			file = file[hash:]
		case digits > 0:
			masked.WriteByte('#')
			numbers = append(numbers, file[:digits])
			file = file[digits:]
		default:
			masked.WriteByte(file[0])
			file = file[1:]
		}
	}
	return masked.String(), numbers
}

// firstNumber returns "" for a path that has none.
func firstNumber(file string) string {
	if _, numbers := split(file); len(numbers) > 0 {
		return numbers[0]
	}
	return ""
}

// leadingNumbers returns a path's first number, its first two, and so on.
func leadingNumbers(file string) (leading []string) {
	_, numbers := split(file)
	for i := range numbers {
		leading = append(leading, strings.Join(numbers[:i+1], " "))
	}
	return leading
}

// IsNumbered reports whether a path has a number.
func IsNumbered(file string) bool { return strings.ContainsAny(file, "0123456789") }

// Shown returns a path as the program knows it.
func Shown(file string) string {
	return path.Join(protocol.CheckpointsDir, strings.ToValidUTF8(file, "?"))
}
