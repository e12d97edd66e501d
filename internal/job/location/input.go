package location

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

// Input is something to fetch into the folder /inputs/<Name>.
type Input struct {
	Name string `json:"name"`
	// Exactly one of Web and Store is set.
	Web    string   `json:"web,omitempty"`
	Store  Location `json:"store,omitzero"`
	SHA256 string   `json:"sha256,omitempty"`
	Unpack bool     `json:"unpack,omitempty"`
	// Succeeded refuses all but the whole result of a run that succeeded.
	Succeeded bool `json:"succeeded,omitempty"`
}

var (
	checksum = regexp.MustCompile(`^[0-9a-f]{64}$`)
	userinfo = regexp.MustCompile(`://[^/?\s]*@`)
	query    = regexp.MustCompile(`(://[^\s"?]*)\?[^\s"#]+`)
)

// ParseInput reads URL#sha256=HEX&unpack&succeeded, where each option is optional.
func ParseInput(name, text string) (Input, error) {
	text, options, _ := strings.Cut(text, "#")
	in := Input{Name: name}
	for _, option := range strings.FieldsFunc(strings.ToLower(options), func(r rune) bool { return r == '&' || r == ' ' }) {
		key, value, _ := strings.Cut(option, "=")
		switch isSwitch := value == "" || value == "true" || value == "false"; {
		case key == "unpack" && isSwitch:
			in.Unpack = value != "false"
		case key == "succeeded" && isSwitch:
			in.Succeeded = value != "false"
		case key == "sha256" && checksum.MatchString(value):
			in.SHA256 = value
		case key == "sha256":
			return in, errors.New("write sha256 as 64 hexadecimal digits")
		default:
			return in, fmt.Errorf("remove the option %q; an input takes #sha256=HEX&unpack&succeeded", key)
		}
	}
	text = strings.TrimSpace(text)
	scheme, _, _ := strings.Cut(strings.ToLower(text), "://")
	if scheme == "http" || scheme == "https" {
		if u, err := url.Parse(text); err != nil || u.Host == "" {
			return in, errors.New("write the URL as https://HOST/PATH")
		}
		if in.Succeeded {
			return in, errors.New("remove #succeeded, which needs the manifest of a result in " + FileStores)
		}
		in.Web = text
		return in, nil
	}
	if scheme == Secret {
		return in, errors.New("mount a Secret with jobwire.io/secrets instead")
	}
	if _, known := stores[scheme]; !known {
		return in, errors.New("write a URL that starts with https://, http://, " + FileStores)
	}
	var err error
	if in.Store, err = Parse(text); in.Store.Has("container") {
		err = errors.New("containers share their inputs; write the container's name in place of {container}")
	} else if in.Store.Has("run") {
		err = errors.New("an input comes from another run; write that run's name in place of {run}")
	}
	return in, err
}

// Redact removes credentials and query strings, which may be signatures, from every URL in text.
func Redact(text string) string {
	return query.ReplaceAllString(userinfo.ReplaceAllString(text, "://…@"), "$1?…")
}
