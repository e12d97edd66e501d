package job

import (
	"cmp"
	"errors"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"jobwire.io/jobwire/internal/duration"
	"jobwire.io/jobwire/internal/gitignore"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
)

const defaultKeep = 2

// alwaysIgnored is what a new disk has.
var alwaysIgnored = []string{"/lost+found"}

func parseCheckpoint(s *Settings, value string) error {
	to, kept, err := location.ParseCheckpoint(value)
	s.Keeps.To = to
	s.Keeps.Keep = kept.Keep
	s.Keeps.Every = kept.Every
	return err
}

func parseCheckpointFrom(s *Settings, value string) error {
	from, err := location.ParseSource(value)
	if err == nil {
		s.Keeps.From = &from
	}
	return err
}

// severalThings matches a marker's name that goes on into another name, or another rule.
var severalThings = regexp.MustCompile(`(?i)[,;|\r\n]|\s(and|or|auto)(\s|$)|[\s&+](quiet|marker)\b`)

func parseCheckpointWhen(s *Settings, value string) (err error) {
	switch kind, rest, has := cut(value, ":"); strings.ToLower(kind) {
	case "auto":
		if !has {
			return nil
		}
	case "quiet":
		s.Keeps.Quiet = protocol.DefaultQuiet
		if has {
			s.Keeps.Quiet, err = duration.Parse(rest)
		}
		if err == nil {
			return nil
		}
	case "marker":
		rest = strings.Trim(strings.TrimRight(rest, ", "), `"'`)
		s.Keeps.Marker = strings.TrimPrefix(path.Clean(rest), s.Keeps.Folder()+"/")
		isOneName := rest != "" && !strings.ContainsAny(rest, "*?{$") && !severalThings.MatchString(rest)
		isWithin := !path.IsAbs(s.Keeps.Marker) && !slices.Contains([]string{".", ".."}, strings.Split(s.Keeps.Marker, "/")[0])
		if isOneName && isWithin {
			return nil
		}
	}
	return errors.New(`write one rule: "auto"; or a quiet time of a second or more, as in quiet:5s; or the name of one file, as in marker:DONE`)
}

func parseCheckpointIgnore(s *Settings, _, value string) []error {
	var patterns []string
	for line := range strings.Lines(strings.ReplaceAll(value, "\r", "\n")) {
		if !strings.HasPrefix(strings.TrimSpace(line), "#") {
			patterns = append(patterns, gitignore.Split(line)...)
		}
	}
	return each(patterns, func(pattern string) error {
		if rest, whole := strings.CutPrefix(pattern, s.Keeps.Folder()+"/"); whole {
			pattern = "/" + rest
		}
		s.Keeps.Ignore = append(s.Keeps.Ignore, pattern)
		s.doubtPatterns("checkpoint-ignore", pattern)
		return gitignore.Check(pattern)
	})
}

func (s *Settings) doubtPatterns(key string, patterns ...string) {
	for _, pattern := range patterns {
		if doubt := gitignore.Doubt(pattern); doubt != "" {
			s.Doubts = append(s.Doubts, Prefix+key+": "+doubt)
		}
	}
}

// completeCheckpoint gives a checkpoint its defaults, and what it implies.
func (s *Settings) completeCheckpoint() {
	c := &s.Keeps
	if !c.HasStore() && (s.Has("checkpoint") || s.CheckpointKey() == "") {
		return
	}
	s.checkCheckpointVolume()
	c.Keep = cmp.Or(c.Keep, defaultKeep)
	c.Ignore = slices.Concat(alwaysIgnored, c.Ignore)
	if c.Marker == "" {
		c.Auto = c.Quiet == 0
		c.Quiet = cmp.Or(c.Quiet, protocol.DefaultQuiet)
	} else if gitignore.Patterns(c.Ignore).Cover(c.Marker, false) {
		s.Refuse("checkpoint-ignore", "this ignores the marker "+strconv.Quote(c.Marker)+", which would never be seen; leave that out")
	}
	s.Checkpoint = c.To.String()
	if !c.HasStore() {
		s.Checkpoint = c.Folder()
	}
	if !c.HasStore() && c.Claim.Scheme != "" {
		s.Checkpoint += " on " + c.Claim.String()
	}
	s.Shared = !c.IsPerMember()
	if s.Shared {
		s.Restarts = cmp.Or(s.Restarts, &protocol.Restarts{})
	}
}

// RestartsKey returns the annotation that makes a pod restart together with others.
func (s *Settings) RestartsKey() string {
	if s.Has("max-restarts") {
		return "max-restarts"
	}
	return s.CheckpointKey()
}

// SweepAdvice ends a refusal that is due to a checkpoint which the members share.
const SweepAdvice = "; or if each member works alone, end the checkpoint's URL in /{namespace}/{job}/{rank}"
