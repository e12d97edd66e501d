package store

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// EscapeName makes a file's name fit for JSON. It writes each byte that is not UTF-8 as a NUL, which no name has, and two hexadecimal digits.
func EscapeName(name string) string {
	if utf8.ValidString(name) {
		return name
	}
	var escaped strings.Builder
	for name != "" {
		r, size := utf8.DecodeRuneInString(name)
		if r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&escaped, "\x00%02x", name[0])
		} else {
			escaped.WriteString(name[:size])
		}
		name = name[size:]
	}
	return escaped.String()
}

var escaped = regexp.MustCompile(`\x00[89a-f][0-9a-f]`)

// UnescapeName is the reverse of EscapeName.
func UnescapeName(name string) string {
	return escaped.ReplaceAllStringFunc(name, func(match string) string {
		raw, _ := hex.DecodeString(match[1:]) // the pattern has checked it
		return string(raw)
	})
}
