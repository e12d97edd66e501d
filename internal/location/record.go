package location

import (
	"errors"
	"path"
	"strings"
)

// ParseRecord reads the URL of a record, and gives each run a folder of its own unless the URL has a layout.
func ParseRecord(text string) (Location, error) {
	if err := checkTyped(text); err != nil {
		return Location{}, err
	}
	scheme, _, hasScheme := strings.Cut(strings.ToLower(strings.TrimSpace(text)), "://")
	if _, known := stores[scheme]; !known || !hasScheme || scheme == Secret {
		return Location{}, schemeError(text, FileStores)
	}
	l, err := Parse(text)
	switch {
	case err != nil:
		return Location{}, err
	case l.Has("member", "rank", "role", "container"):
		return Location{}, errors.New("a record is for the whole job; use only the placeholders {namespace}, {job} and {run}")
	case !strings.Contains(l.Path, "{"):
		l.Path = path.Join(l.Path, "{namespace}/{job}/{run}")
	}
	return l, nil
}
