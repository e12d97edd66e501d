package detect

import (
	"strings"
)

// shortestHash is the least length of a run of hexadecimal digits and dashes that is taken for a hash or a UUID.
const shortestHash = 16

// Name returns a path with its numbers set aside. The files of one save have the same names as those of the next.
func Name(file string) string { return mask(file, func(string) {}) }

// split returns a path's name, and its numbers.
func split(file string) (name string, numbers []string) {
	name = mask(file, func(number string) { numbers = append(numbers, number) })
	return name, numbers
}

// mask returns a path with # in place of each number and * in place of each hash. It passes the numbers to visit.
func mask(file string, visit func(number string)) string {
	var masked strings.Builder
	masked.Grow(len(file))
	for file != "" {
		hash, digits := leading(file, isOfHash), leading(file, isDigit)
		switch {
		case hash >= shortestHash && strings.ContainsAny(file[:hash], "abcdef"):
			masked.WriteByte('*')
			file = file[hash:]
		case digits > 0:
			masked.WriteByte('#')
			visit(file[:digits])
			file = file[digits:]
		default:
			masked.WriteByte(file[0])
			file = file[1:]
		}
	}
	return masked.String()
}

func isDigit(b byte) bool  { return '0' <= b && b <= '9' }
func isOfHash(b byte) bool { return isDigit(b) || ('a' <= b && b <= 'f') || b == '-' }

// leading counts the bytes of a kind at a text's start. strings.TrimLeft would take a fifth of the time of a large save.
func leading(text string, is func(byte) bool) (count int) {
	for count < len(text) && is(text[count]) {
		count++
	}
	return count
}

// firstNumber returns "" for a path that has none.
func firstNumber(file string) string {
	if _, numbers := split(file); len(numbers) > 0 {
		return numbers[0]
	}
	return ""
}

// leadingNumbers returns a path's first number, its first two, and so on.
func leadingNumbers(file string) (prefixes []string) {
	_, numbers := split(file)
	for i := range numbers {
		prefixes = append(prefixes, strings.Join(numbers[:i+1], " "))
	}
	return prefixes
}

// IsNumbered reports whether a path has a number.
func IsNumbered(file string) bool { return strings.ContainsAny(file, "0123456789") }

// Shown returns a path for a message.
func Shown(file string) string { return strings.ToValidUTF8(file, "?") }
