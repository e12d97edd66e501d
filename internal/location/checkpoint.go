package location

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/duration"
)

// Retention is what a checkpoint's URL says about the generations that stay. Each field is zero if its parameter is absent.
type Retention struct {
	Keep  int
	Every time.Duration
}

// ParseCheckpoint is ParseKept for the annotation, which gives each job a folder of its own.
func ParseCheckpoint(text string) (l Location, kept Retention, err error) {
	if err := checkTyped(text); err != nil {
		return l, kept, err
	}
	l, kept, err = ParseKept(text)
	if err == nil && !strings.Contains(l.Path, "{") {
		l.Path = path.Join(l.Path, "{namespace}/{job}")
	}
	return l, kept, err
}

// ParseKept reads a checkpoint's URL, and takes the parameters keep and every out of it.
func ParseKept(text string) (l Location, kept Retention, err error) {
	text, query, _ := strings.Cut(strings.TrimSpace(text), "?")
	scheme, _, hasScheme := strings.Cut(strings.ToLower(text), "://")
	if scheme == Secret {
		return l, kept, errors.New("a Secret is too small for a checkpoint; write a URL that starts with " + FileStores)
	}
	if _, known := stores[scheme]; !known || !hasScheme {
		return l, kept, schemeError(text, FileStores)
	}
	// Parse reports a query that is malformed.
	if parameters, err := url.ParseQuery(query); err == nil {
		kept, err = takeRetention(parameters)
		if err != nil {
			return l, kept, err
		}
		query = parameters.Encode()
	}
	l, err = Parse(text + "?" + query)
	switch {
	case err != nil:
		return Location{}, kept, err
	case l.Has("role", "container"):
		return Location{}, kept, errors.New("a checkpoint is for the whole job, or with {member} or {rank} for each member; remove {role} and {container}")
	}
	return l, kept, nil
}

func takeRetention(parameters url.Values) (kept Retention, err error) {
	for _, name := range []string{"keep", "every"} {
		if len(parameters[name]) > 1 {
			return kept, repeatedError(name)
		}
	}
	if parameters.Has("keep") {
		if err := checkParameter("keep", parameters.Get("keep")); err != nil {
			return kept, err
		}
		kept.Keep, _ = strconv.Atoi(parameters.Get("keep"))
	}
	if parameters.Has("every") {
		kept.Every, err = duration.Parse(parameters.Get("every"))
		if err != nil {
			return kept, fmt.Errorf("every: %w", err)
		}
	}
	parameters.Del("keep")
	parameters.Del("every")
	return kept, nil
}

// Choice is one of a checkpoint's generations, by number or by the name of a pin. The zero value is the newest.
type Choice struct {
	Generation int    `json:"generation,omitempty"`
	Pin        string `json:"pin,omitempty"`
}

// String returns the choice as it follows a URL.
func (c Choice) String() string {
	switch {
	case c.Pin != "":
		return "#pin=" + c.Pin
	case c.Generation > 0:
		return fmt.Sprint("#generation=", c.Generation)
	}
	return ""
}

var pinName = regexp.MustCompile(`^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$`)

// CheckPin returns an error for a name that no pin can have.
func CheckPin(name string) error {
	if !pinName.MatchString(name) {
		return errors.New("write a pin's name in at most 63 letters, digits, dashes, dots and underscores, with a letter or digit at each end")
	}
	return nil
}

// set takes the option generation or pin.
func (c *Choice) set(key, value string) (err error) {
	if *c != (Choice{}) {
		return errors.New("write only one of #generation=N and #pin=NAME")
	}
	if key == "pin" {
		c.Pin = value
		return CheckPin(value)
	}
	c.Generation, err = strconv.Atoi(value)
	if err != nil || c.Generation < 1 {
		return errors.New("write generation as a number, 1 or more")
	}
	return nil
}

// ParseChoice reads what follows the # of a checkpoint's URL.
func ParseChoice(options string) (c Choice, err error) {
	for _, text := range splitOptions(options) {
		key, value, _ := strings.Cut(text, "=")
		key = strings.ToLower(key)
		if key != "generation" && key != "pin" {
			return c, fmt.Errorf("remove the option %q; a checkpoint takes #generation=N or #pin=NAME", key)
		}
		if err := c.set(key, value); err != nil {
			return c, err
		}
	}
	return c, nil
}

// Source is the checkpoint that a job starts from.
type Source struct {
	At Location `json:"at"`
	Choice
}

func (s Source) String() string {
	at := s.At
	at.Query = ""
	return at.String() + s.Choice.String()
}

// ParseSource reads a checkpoint's URL, and the choice after its #.
func ParseSource(text string) (s Source, err error) {
	text, options, _ := strings.Cut(text, "#")
	s.Choice, err = ParseChoice(options)
	if err != nil {
		return s, err
	}
	if err := checkTyped(text); err != nil {
		return s, err
	}
	s.At, _, err = ParseKept(text)
	if err == nil && s.At.Has("run") {
		err = errors.New("a job starts from another run; write that run's name in place of {run}")
	}
	return s, err
}
