package location

import (
	"errors"
	"net/url"
	"path"
	"strconv"
	"strings"
)

// ParseCheckpoint is ParseKept for the annotation, which gives each job a folder of its own.
func ParseCheckpoint(text string) (l Location, keep int, err error) {
	if err := checkTyped(text); err != nil {
		return l, 0, err
	}
	l, keep, err = ParseKept(text)
	if err == nil && !strings.Contains(l.Path, "{") {
		l.Path = path.Join(l.Path, "{namespace}/{job}")
	}
	return l, keep, err
}

// ParseKept reads a checkpoint's URL, and takes its parameter keep out of it. That is zero if it is absent.
func ParseKept(text string) (l Location, keep int, err error) {
	text, query, _ := strings.Cut(strings.TrimSpace(text), "?")
	scheme, _, hasScheme := strings.Cut(strings.ToLower(text), "://")
	if scheme == Secret {
		return l, 0, errors.New("a Secret is too small for a checkpoint; write a URL that starts with " + FileStores)
	}
	if _, known := stores[scheme]; !known || !hasScheme {
		return l, 0, schemeError(text, FileStores)
	}
	// Parse reports a query that is malformed.
	if parameters, err := url.ParseQuery(query); err == nil && len(parameters["keep"]) == 1 {
		if err := checkParameter("keep", parameters.Get("keep")); err != nil {
			return l, 0, err
		}
		keep, _ = strconv.Atoi(parameters.Get("keep"))
		parameters.Del("keep")
		query = parameters.Encode()
	}
	l, err = Parse(text + "?" + query)
	switch {
	case err != nil:
		return Location{}, 0, err
	case l.Has("role", "container"):
		return Location{}, 0, errors.New("a checkpoint is for the whole job, or with {member} or {rank} for each member; remove {role} and {container}")
	}
	return l, keep, nil
}
