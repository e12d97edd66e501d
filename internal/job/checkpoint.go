package job

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/glob"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
)

const (
	usualKeep  = 2
	usualQuiet = 5 * time.Second
)

// usuallyIgnored are TensorBoard's event files, which stay open for the whole run, and what a new disk has.
var usuallyIgnored = []string{"*.tfevents.*", "/lost+found"}

func parseCheckpoint(s *Settings, value string) (err error) {
	s.Keeps.To, s.Keeps.Keep, err = location.ParseCheckpoint(value)
	return err
}

func parseCheckpointWhen(s *Settings, value string) (err error) {
	switch kind, rest, has := cut(value, ":"); strings.ToLower(kind) {
	case "quiet":
		if s.Keeps.Quiet, err = time.ParseDuration(strings.ReplaceAll(rest, " ", "")); !has || (err == nil && s.Keeps.Quiet >= time.Second) {
			return nil
		}
	case "marker":
		if s.Keeps.Marker = strings.TrimPrefix(path.Clean(rest), protocol.CheckpointsDir+"/"); rest != "" && !path.IsAbs(s.Keeps.Marker) && !strings.ContainsAny(rest, "*?") &&
			!slices.Contains([]string{".", ".."}, strings.Split(s.Keeps.Marker, "/")[0]) {
			return nil
		}
	}
	return errors.New("write quiet: and a duration of a second or more, as in quiet:5s, or marker: and a file's name, as in marker:DONE")
}

func parseCheckpointIgnore(s *Settings, _, value string) []error {
	var patterns []string
	for line := range strings.Lines(strings.ReplaceAll(value, "\r", "\n")) {
		if !strings.HasPrefix(strings.TrimSpace(line), "#") {
			patterns = append(patterns, Split(line)...)
		}
	}
	return each(patterns, func(pattern string) error {
		if rest, whole := strings.CutPrefix(pattern, protocol.CheckpointsDir+"/"); whole {
			pattern = "/" + rest
		}
		s.Keeps.Ignore = append(s.Keeps.Ignore, pattern)
		return glob.Check(pattern)
	})
}

// completeCheckpoint gives a checkpoint its defaults, and what it implies.
func (s *Settings) completeCheckpoint() {
	c := &s.Keeps
	if c.To.Scheme == "" {
		return
	}
	c.Keep, c.Ignore = cmp.Or(c.Keep, usualKeep), slices.Concat(usuallyIgnored, c.Ignore)
	if c.Marker == "" {
		c.Quiet = cmp.Or(c.Quiet, usualQuiet)
	} else if glob.Patterns(c.Ignore).Cover(c.Marker, false) {
		s.Refuse("checkpoint-ignore", "this ignores the marker "+strconv.Quote(c.Marker)+", which would never be seen; leave that out")
	}
	if s.Checkpoint, s.Shared = c.To.String(), !c.To.PerMember(); s.Shared {
		s.Restarts = cmp.Or(s.Restarts, &protocol.Restarts{})
	}
}

// RestartsKey returns the annotation that makes a pod restart together with others.
func (s *Settings) RestartsKey() string {
	if s.Has("max-restarts") {
		return "max-restarts"
	}
	return "checkpoint"
}

// SweepAdvice ends a refusal that is due to a checkpoint which the members share.
const SweepAdvice = "; or if each member works alone, put {rank} in the checkpoint's URL"
