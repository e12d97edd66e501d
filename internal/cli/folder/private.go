package folder

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

// isEnvironment reports whether a folder is a virtual environment, which works only on the machine that has made it.
func isEnvironment(folder string) bool {
	return slices.ContainsFunc([]string{"pyvenv.cfg", "conda-meta"}, func(sign string) bool {
		_, err := os.Lstat(filepath.Join(folder, sign))
		return err == nil
	})
}

// maxSearched is far above any file of keys.
const maxSearched = 1 << 20

// credential is a kind of secret. Its pattern needs a value, so that code which handles one does not match. Its word spares most files the pattern.
type credential struct {
	word    string
	pattern *regexp.Regexp
}

var credentials = []credential{
	// Google's service accounts have one of these, too.
	{"private key", regexp.MustCompile(`-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----(\s|\\[rn]|[\w-]+: .*\n)+[\w+/=]{40}`)},
	{"putty-user-key", regexp.MustCompile(`PuTTY-User-Key-File-\d: `)},
	{"access", regexp.MustCompile(`(?i)secret[_ ]?access[_ ]?key["']?\s*[=:]\s*["']?[A-Za-z0-9+/]{40}\b|secret access key\r?\n.*,[A-Za-z0-9+/]{40}`)},
	{"refresh_token", regexp.MustCompile(`"refresh_token"\s*:\s*"[\w./-]{30}`)},
	{"accountkey", regexp.MustCompile(`(?i)AccountKey=[\w+/]{80}`)},
	{"clientsecret", regexp.MustCompile(`"clientSecret"\s*:\s*"[^"\s]{30}`)},
	{"client-key-data", regexp.MustCompile(`client-key-data"?:\s*"?[\w+/]{40}`)},
}

// holdsCredentials reports whether a file has a private key, or a cloud's credentials.
func holdsCredentials(file string, size int64) bool {
	if size > maxSearched {
		return false
	}
	content, _ := os.ReadFile(file) // packing it says what is wrong
	lower := lowerASCII(content)
	return slices.ContainsFunc(credentials, func(c credential) bool { return bytes.Contains(lower, []byte(c.word)) && c.pattern.Match(content) })
}

// lowerASCII decodes no characters. bytes.ToLower does, which takes it 2 s for 100 MiB of binary files.
func lowerASCII(content []byte) []byte {
	lower := make([]byte, len(content))
	for i, b := range content {
		if b-'A' <= 'Z'-'A' {
			b += 'a' - 'A'
		}
		lower[i] = b
	}
	return lower
}
