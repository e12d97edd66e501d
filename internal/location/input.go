package location

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"jobwire.io/jobwire/internal/gitignore"
)

// Input is something to fetch into the folder /inputs/<Name>.
type Input struct {
	Name string `json:"name"`
	// Exactly one of Web, Hub, Store and Secret is set.
	Web    string    `json:"web,omitempty"`
	Hub    Hub       `json:"hub,omitzero"`
	Store  Location  `json:"store,omitzero"`
	Secret SecretKey `json:"secret,omitzero"`
	SHA256 string    `json:"sha256,omitempty"`
	Unpack bool      `json:"unpack,omitempty"`
	// Writable makes the files the program's own, with the modes that an archive gives them.
	Writable bool `json:"writable,omitempty"`
	// Workdir says that the program works in it, so that the files which it adds are kept. Such an input is Writable.
	Workdir bool `json:"workdir,omitempty"`
	// Succeeded refuses all but the whole result of a run that succeeded.
	Succeeded bool `json:"succeeded,omitempty"`
	// Choice is for a checkpoint.
	Choice
	// Include and Exclude choose among a folder's files.
	Include gitignore.Patterns `json:"include,omitempty"`
	Exclude gitignore.Patterns `json:"exclude,omitempty"`
}

// SecretKey is an archive in a Secret.
type SecretKey struct {
	Name string `json:"name"`
	Key  string `json:"key"`
}

var secretKey = regexp.MustCompile(`^\w[-\w.]{0,252}$`)

func (in *Input) parseSecret(text string) error {
	name, key, _ := strings.Cut(text, "/")
	hasOtherOptions := in.SHA256 != "" || in.Succeeded || in.Choice != (Choice{})
	if !in.Unpack || !secretKey.MatchString(key) || hasOtherOptions {
		return errors.New("mount a Secret with jobwire.io/secrets instead; or for an archive in one, write secret://NAME/KEY#unpack")
	}
	in.Secret = SecretKey{Name: name, Key: key}
	return checkObjectName("Secret", name)
}

// Chooses reports whether any files may be left out.
func (in Input) Chooses() bool { return len(in.Include)+len(in.Exclude) > 0 }

// Wants reports whether a path within the input is to be fetched.
func (in Input) Wants(name string, folder bool) bool {
	return (len(in.Include) == 0 || in.Include.Cover(name, folder)) && !in.Exclude.Cover(name, folder)
}

var (
	checksum = regexp.MustCompile(`^[0-9a-f]{64}$`)
	// An option ends at a space, unless its value is patterns, which may hold those.
	option   = regexp.MustCompile(`(?i)(in|ex)clude\s*=[^&#]*|[^&#\s]+`)
	userinfo = regexp.MustCompile(`://[^/?\s]*@`)
	query    = regexp.MustCompile(`(://[^\s"?]*)\?[^\s"#]+`)
)

var spacedChoice = regexp.MustCompile(`(?i)\b(generation|pin)\s*=\s*`)

func splitOptions(text string) []string {
	return option.FindAllString(spacedChoice.ReplaceAllString(text, "$1="), -1)
}

func (in *Input) parseOption(text string) error {
	key, value, _ := strings.Cut(text, "=")
	key = strings.ToLower(strings.TrimSpace(key))
	lower := strings.ToLower(value)
	switch isSwitch := lower == "" || lower == "true" || lower == "false"; {
	case key == "unpack" && isSwitch:
		in.Unpack = lower != "false"
	case key == "writable" && isSwitch:
		in.Writable = lower != "false"
	case key == "workdir" && isSwitch:
		in.Workdir = lower != "false"
	case key == "succeeded" && isSwitch:
		in.Succeeded = lower != "false"
	case key == "sha256" && checksum.MatchString(lower):
		in.SHA256 = lower
	case key == "sha256":
		return errors.New("write sha256 as 64 hexadecimal digits")
	case key == "generation" || key == "pin":
		return in.set(key, value)
	case key == "include":
		return addPatterns(&in.Include, value)
	case key == "exclude":
		return addPatterns(&in.Exclude, value)
	default:
		return fmt.Errorf("remove the option %q; an input takes #sha256=HEX&unpack&writable&workdir&succeeded&include=GLOB&exclude=GLOB, and generation=N or pin=NAME", key)
	}
	return nil
}

func addPatterns(to *gitignore.Patterns, list string) error {
	patterns := gitignore.Split(list)
	if len(patterns) == 0 {
		return gitignore.Check("")
	}
	for _, text := range patterns {
		if err := gitignore.Check(text); err != nil {
			return err
		}
		*to = append(*to, text)
	}
	return nil
}

// ParseInput reads a URL, and the options after its #.
func ParseInput(name, text string) (in Input, err error) {
	text, options, _ := strings.Cut(text, "#")
	in.Name = name
	for _, text := range splitOptions(options) {
		if err := in.parseOption(text); err != nil {
			return in, err
		}
	}
	in.Writable = in.Writable || in.Workdir
	text = strings.TrimSpace(text)
	scheme, _, _ := strings.Cut(strings.ToLower(text), "://")
	if in.Succeeded && slices.Contains([]string{"http", "https", HubScheme}, scheme) {
		return in, errors.New("remove #succeeded, which needs the manifest of a result in " + FileStores)
	}
	if in.Choice != (Choice{}) && slices.Contains([]string{"http", "https", HubScheme}, scheme) {
		return in, errors.New("remove #generation and #pin, which are for a checkpoint in " + FileStores)
	}
	if scheme == HubScheme {
		in.Hub, err = parseHub(text[min(len(HubScheme+"://"), len(text)):])
		return in, err
	}
	if scheme == "http" || scheme == "https" {
		if u, err := url.Parse(text); err != nil || u.Host == "" {
			return in, errors.New("write the URL as https://HOST/PATH")
		}
		if in.Chooses() && !in.Unpack {
			return in, errors.New("remove #include and #exclude, which are for a folder or an archive with #unpack")
		}
		in.Web = text
		return in, nil
	}
	if scheme == Secret {
		err = in.parseSecret(text[min(len(Secret+"://"), len(text)):])
		return in, err
	}
	if _, known := stores[scheme]; !known {
		return in, schemeError(text, "https://, http://, hf://, "+FileStores)
	}
	if err := checkTyped(text); err != nil {
		return in, err
	}
	in.Store, err = Parse(text)
	if in.Store.Has("container") {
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
