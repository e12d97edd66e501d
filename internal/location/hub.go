package location

import (
	"cmp"
	"errors"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

// HubScheme starts the URL of an input from the Hugging Face Hub.
const HubScheme = "hf"

// Hub is a repository there, or a folder or a file in one.
type Hub struct {
	Dataset bool `json:"dataset,omitempty"`
	// Repository is OWNER/NAME.
	Repository string `json:"repository"`
	Revision   string `json:"revision"`
	Path       string `json:"path,omitempty"`
}

// The Hub's own refs hold slashes. In any other revision, a slash is written as %2F.
var hubURL = regexp.MustCompile(`^(?i:(datasets/)|models/)?(\w[\w.-]*/\w[\w.-]*)(?:@(refs/(?:pr/\d+|convert/\w+)|[^/\s?]+))?(?:/([^?\r\n]*))?$`)

func parseHub(text string) (Hub, error) {
	const advice = "write hf://OWNER/NAME or hf://datasets/OWNER/NAME, and then, if need be, @REVISION and /PATH"
	found := hubURL.FindStringSubmatch(text)
	if owner, _, _ := strings.Cut(strings.ToLower(cmp.Or(append(found, "", "", "")[2], "spaces")), "/"); owner == "datasets" || owner == "spaces" {
		return Hub{}, errors.New(advice)
	}
	revision, err := url.PathUnescape(cmp.Or(found[3], "main"))
	segments := strings.FieldsFunc(found[4], func(r rune) bool { return r == '/' })
	if err != nil || slices.Contains(segments, "..") || slices.Contains(segments, ".") {
		return Hub{}, errors.New(advice)
	}
	return Hub{Dataset: found[1] != "", Repository: found[2], Revision: revision, Path: strings.Join(segments, "/")}, nil
}

func (h Hub) String() string {
	text := h.Repository + "@" + h.Revision
	if h.Dataset {
		text = "datasets/" + text
	}
	return HubScheme + "://" + path.Join(text, h.Path)
}
