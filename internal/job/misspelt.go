package job

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// slips is how many letters of a key may be wrong for it to be taken for one of jobwire's.
const slips = 2

// MeantForJobwire reports whether a key has jobwire's prefix, rightly spelt or not.
func MeantForJobwire(key string) bool {
	prefix, _, _ := strings.Cut(strings.ToLower(key), "/")
	domain := strings.TrimSuffix(Prefix, "/")
	isClose := len(prefix) <= len(domain)+slips && levenshtein.ComputeDistance(prefix, domain) <= slips
	return prefix == "jobwire" || strings.HasPrefix(prefix, "jobwire.") || isClose
}

// ResemblesNameLabel reports whether a key was most likely meant to be NameLabel.
func ResemblesNameLabel(key string) bool {
	name := strings.ToLower(key[strings.LastIndexAny(key, "/.")+1:])
	return MeantForJobwire(key) && (strings.HasPrefix(name, "job") || slices.Contains([]string{"name", "jbo", "jb", "jo"}, name))
}

// doubtPrefixes warns of keys with a misspelt prefix. They are no faults, since they may be another tool's.
func (s *Settings) doubtPrefixes(labels, annotations map[string]string) {
	var misspelt []string
	for _, keys := range []map[string]string{labels, annotations} {
		for key := range keys {
			// Most keys are told apart by their first letters, which costs nothing.
			mayBeOurs := len(key) > 2 && strings.ContainsAny(key[:2], "jJ")
			if mayBeOurs && !strings.HasPrefix(strings.ToLower(key), Prefix) && MeantForJobwire(key) {
				misspelt = append(misspelt, key)
			}
		}
	}
	slices.Sort(misspelt)
	for _, key := range misspelt {
		s.Doubts = append(s.Doubts, key+" has no effect; jobwire's keys start with "+Prefix)
	}
}
