package poll

import (
	"errors"
	"io/fs"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// coarseTick is the step of the times on some file systems, such as MooseFS and Lustre.
const coarseTick = time.Second

// version is what a scan finds at a path. Its stamp has no time of change, which a kubelet moves whenever it applies an fsGroup.
type version struct {
	track.Stamp
	fingerprint track.Fingerprint
}

func withoutChangeTime(s track.Stamp) track.Stamp {
	s.Changed = 0
	return s
}

func (v version) sameBytes(other version) bool {
	return v.SameBytes(other.Stamp) && v.fingerprint == other.fingerprint
}

// sighting is a version that the tracker is shown.
type sighting struct {
	version
	// at is when it came to be, and seenAt when it was first seen, in Unix nanoseconds.
	at, seenAt int64
	writers    track.Writers
	// settled says that a further write would show in its stamp, so that its content need not be read again.
	settled bool
}

func (s *sighting) isOpen() bool { return s.writers != track.NoWriters }

func (s *sighting) stamp() track.Stamp {
	stamp := s.Stamp
	stamp.Changed = s.at
	return stamp
}

// sight dates a new version. The volume's time orders the changes that one scan finds, which all came after the scan before.
func (p *Poller) sight(v version, writers track.Writers) sighting {
	now := p.Now().UnixNano()
	at := v.Modified + int64(p.Offset)
	// A save that answers SIGTERM must not seem to have begun before it.
	if !p.hasFineTimes {
		at += int64(coarseTick)
	}
	if !p.lookedAt.IsZero() {
		at = max(at, p.lookedAt.UnixNano())
	}
	return sighting{version: v, at: min(at, now), seenAt: now, writers: writers}
}

// scan returns what each path has, or nil if some part of the folder cannot be read.
func (p *Poller) scan() map[string]version {
	p.failure = nil
	found := make(map[string]version, len(p.shown.Values()))
	for ahead := []string{"."}; len(ahead) > 0 && p.failure == nil; ahead = ahead[1:] {
		p.noteFailure(p.volume.List(ahead[0], func(name string, stamp track.Stamp) {
			switch {
			case len(found) > p.Memory.Entries():
				p.failure = p.Memory.Check(len(found), 0)
			case stamp.Kind() == checkpoint.File:
				p.noteFailure(p.volume.Probe(name, func(probe track.Probe) { found[name] = p.versionOf(name, probe) }))
			default:
				found[name] = version{Stamp: withoutChangeTime(stamp)}
				if stamp.IsFolder() {
					ahead = append(ahead, name)
				}
			}
		}))
	}
	if p.failure != nil {
		return nil
	}
	return found
}

// noteFailure passes over what has just gone.
func (p *Poller) noteFailure(err error) {
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		p.failure = err
	}
}

func (p *Poller) versionOf(name string, probe track.Probe) version {
	v := version{Stamp: withoutChangeTime(probe.Stamp)}
	p.hasFineTimes = p.hasFineTimes || v.Modified%int64(coarseTick) != 0
	s, _ := p.shown.Get(name)
	if s != nil && s.settled && s.SameBytes(v.Stamp) {
		v.fingerprint = s.fingerprint
		return v
	}
	isLongSeen := s != nil && p.Now().UnixNano()-s.seenAt > int64(coarseTick)
	v.fingerprint = track.FingerprintOf(probe.Content, v.Size)
	if isLongSeen && s.sameBytes(v) {
		s.settled = true
	}
	return v
}

func (p *Poller) differsOrIsOpen(found map[string]version) bool {
	for name, s := range p.shown.Values() {
		if s.isOpen() || found[name] != s.version {
			return true
		}
	}
	return len(found) != len(p.shown.Values())
}
