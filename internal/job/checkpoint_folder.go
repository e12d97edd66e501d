package job

import (
	"errors"
	"path"
	"slices"
	"strings"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
)

// PerPod is the value of jobwire.io/checkpoint-volume that gives each member a disk of its own.
const PerPod = "per-pod"

// takenFolders are those in which no checkpoint can be.
var takenFolders = []string{"/proc", "/sys", "/dev", "/.jobwire", protocol.HostsDir, protocol.ToolsDir}

func parseCheckpointDir(s *Settings, value string) error {
	dir := path.Clean(strings.Trim(value, `"'`))
	isWithin := func(folder string) bool { return strings.HasPrefix(dir+"/", folder+"/") }
	switch {
	case !path.IsAbs(dir) || dir == "/" || strings.ContainsAny(dir, "{}$:,\r\n\x00"):
		return errors.New("write the absolute path of one folder, such as /workspace/out, with no placeholder or variable")
	// A folder within an input is the program's own.
	case slices.ContainsFunc(takenFolders, isWithin), dir == protocol.InputsDir, path.Dir(dir) == protocol.InputsDir:
		return errors.New("that folder belongs to the system or to jobwire; choose another, such as /workspace/out")
	case dir != protocol.CheckpointsDir:
		s.Keeps.Dir = dir
	}
	return nil
}

func parseCheckpointVolume(s *Settings, value string) error {
	if strings.EqualFold(value, PerPod) {
		s.PerPod = true
		return nil
	}
	if !strings.HasPrefix(strings.ToLower(value), location.Volume+"://") {
		return errors.New(`write pvc://CLAIM/PATH for a claim that the members share, or "per-pod"; a bucket goes in jobwire.io/checkpoint`)
	}
	claim, kept, err := location.ParseCheckpoint(value)
	if err == nil && kept != (location.Retention{}) {
		return errors.New("the program itself keeps its saves there; move keep and every to the URL in jobwire.io/checkpoint")
	}
	if strings.Contains(claim.Path, "$") {
		return errors.New("write the path without $")
	}
	s.Keeps.Claim = claim
	return err
}

func parseCheckpointRestore(s *Settings, value string) error {
	switch strings.ToLower(value) {
	case "auto":
	case "all":
		s.Keeps.All = true
	case "own":
		s.Keeps.Own = true
	default:
		return errors.New(`write "auto", "all" or "own"`)
	}
	return nil
}

// CheckpointKey returns the annotation that gives the pod a checkpoint, or "".
func (s *Settings) CheckpointKey() string {
	switch {
	case s.Has("checkpoint"):
		return "checkpoint"
	case s.Keeps.Claim.Scheme != "":
		return "checkpoint-volume"
	case s.Has("checkpoint-dir"):
		return "checkpoint-dir"
	}
	return ""
}

// checkCheckpointVolume refuses a claim whose folders do not go with the store's.
func (s *Settings) checkCheckpointVolume() {
	c := &s.Keeps
	switch {
	case c.Claim.Scheme == "" || !c.HasStore():
	case c.To.PerMember() && !c.Claim.PerMember():
		s.Refuse("checkpoint-volume", "each member has a checkpoint of its own, and so needs a folder of its own; end this in /{namespace}/{job}/{rank}")
	case c.To.Scheme == location.Volume && c.To.Bucket == c.Claim.Bucket && strings.HasPrefix(c.To.Path+"/", c.Claim.Path+"/"):
		s.Refuse("checkpoint", "the generations would lie in the folder that they are made of; choose another path, or another store")
	}
}
