package result

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync/atomic"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/meter"
	"jobwire.io/jobwire/internal/storage/store"
)

// marker is the content of a file that says "saving". One that 28bd219 has stored has no Origin.
type marker struct {
	protocol.Author
	Origin *Origin `json:"origin,omitempty"`
}

// saving is one pod's attempt to make or replace the result at a place.
//
// It never overwrites a file before its manifest is in place. In an empty place it creates each
// file under its own name, and otherwise stages it under another, to be moved by unstage.
type saving struct {
	Place
	tree     *Tree
	manifest Manifest
	writer   protocol.Writer
	// staging is set once the place is known not to be empty.
	staging atomic.Bool
	// created has, for each file that was created under its own name, that name.
	created []string
	// sent says that all files are in the store.
	sent bool
}

// Save makes or replaces the result at a place. about says whose it is. After an error, Save may be called again.
func (p Place) Save(ctx context.Context, tree *Tree, about Manifest, writer protocol.Writer) error {
	defer meter.Begin(ctx, tree.Size())()
	about.Contents = tree.Contents
	about.Skipped = tree.Skipped
	about.Files = append([]File{}, tree.Files...)
	s := &saving{Place: p, tree: tree, manifest: about, writer: writer, created: make([]string, len(tree.Files))}
	err := s.claim(ctx)
	if err == nil {
		err = store.Contend(ctx, func() error { return s.commit(ctx) })
	}
	if refusal, yields := errors.AsType[yieldError](err); yields {
		s.withdraw(ctx)
		return refusal.error
	} else if err != nil {
		return err
	}
	if err := s.unstage(ctx); err != nil {
		return fmt.Errorf("jobwire can read the result, and other tools cannot, since its files were not moved to their names: %w", err)
	}
	return nil
}

// SaveNothing records that a member had nothing to save. It leaves any result alone.
func (p Place) SaveNothing(ctx context.Context, about Manifest) error {
	about.SavedAt = time.Now().UTC().Truncate(time.Second)
	return store.Contend(ctx, func() error {
		present, version, err := p.readManifest(ctx, p.key(emptyName))
		if version == "" {
			return err
		}
		if kept := present != nil && about.mayReplace(&present.Origin, protocol.Writer{}) != nil; kept {
			return nil
		}
		return p.retrying().PutBytes(ctx, p.key(emptyName), about.encode(), version)
	})
}

// yieldError says that the place is another pod's.
type yieldError struct{ error }

func (s *saving) markerKey() string { return s.key(markerPrefix + s.manifest.order()) }

// claim leaves a marker and then looks for others, so that of two pods at least one sees the other.
func (s *saving) claim(ctx context.Context) error {
	if err := s.retrying().PutBytes(ctx, s.markerKey(), []byte(protocol.Encode(marker{s.writer.Author, &s.manifest.Origin})), store.Unconditional); err != nil {
		return err
	}
	others, err := s.list(ctx, markerPrefix)
	if err != nil {
		return err
	}
	for _, object := range others {
		if object.Key == s.markerKey() {
			continue
		}
		s.staging.Store(true)
		if other, err := s.marker(ctx, object.Key); err != nil {
			return err
		} else if other != nil && s.writer.Rival(other.Author) {
			return yieldError{rivalError(other.Author)}
		}
	}
	return nil
}

// marker returns nil for one that has just been removed.
func (p Place) marker(ctx context.Context, key string) (*marker, error) {
	data, _, err := p.retrying().GetBytes(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var m marker
	_ = json.Unmarshal(data, &m) // a damaged one still says that somebody was saving
	return &m, err
}

// commit sends the files and then the manifest, provided that the manifest which it looked at is still there.
// It fails with store.ErrChanged if that is not, and may then be called again.
func (s *saving) commit(ctx context.Context) error {
	present, version, err := s.readManifest(ctx, s.key(ManifestName))
	switch {
	case version == "":
		return err
	// An earlier request got through, and its answer was lost.
	case present != nil && present.samePod(&s.manifest.Origin):
		return nil
	case present != nil:
		if err := s.manifest.mayReplace(&present.Origin, s.writer); err != nil {
			return yieldError{err}
		}
	}
	// Whoever has committed since may have overwritten the files that were not staged.
	if version != store.IfNotExists {
		s.staging.Store(true)
		s.sent = s.sent && !slices.ContainsFunc(s.manifest.Files, func(f File) bool { return f.Staged == "" })
	}
	if !s.sent {
		if err := store.Each(ctx, s.manifest.Files, s.send); err != nil {
			return err
		}
		// The manifest is read once more, since some stores ignore the condition on writing it.
		s.sent = true
		return s.commit(ctx)
	}
	s.manifest.Stale = s.stale(present)
	s.manifest.SavedAt = time.Now().UTC().Truncate(time.Second)
	return s.retrying().PutBytes(ctx, s.key(ManifestName), s.manifest.encode(), version)
}

// stale returns the earlier results' keys that this one lacks. Files that no manifest lists are not ours to delete.
func (s *saving) stale(present *Manifest) []string {
	present = cmp.Or(present, &Manifest{})
	for _, f := range present.Files {
		present.Stale = append(present.Stale, f.key())
	}
	return unlisted(present.Stale, s.manifest.Files)
}

// send uploads the ith file, unless it is staged already.
func (s *saving) send(ctx context.Context, i int) (err error) {
	f := &s.manifest.Files[i]
	if f.Staged != "" {
		return nil
	}
	if !s.Store.Holds(s.key(f.Path)) && s.Store.Holds(s.Path) {
		f.Key = fmt.Sprintf("%s%.16x", renamedPrefix, sha256.Sum256([]byte(f.Path)))
	}
	staging := s.staging.Load()
	if !staging {
		err = s.upload(ctx, f, f.key(), store.IfNotExists)
		if err == nil {
			s.created[i] = f.key()
		}
	}
	if staging || errors.Is(err, store.ErrChanged) {
		s.staging.Store(true)
		f.Staged = fmt.Sprintf("%s%s-%d", stagedPrefix, s.manifest.order(), i)
		err = s.upload(ctx, f, f.Staged, store.Unconditional)
	}
	return err
}

// smallFile is the size up to which a file is read once, into memory, for both its checksum and its upload.
const smallFile = 256 << 10

// upload sends one file under a name, and fills in its size and checksum.
func (s *saving) upload(ctx context.Context, f *File, name string, expected store.Version) error {
	file, err := s.tree.Open(f.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	before, err := file.Stat()
	if err != nil {
		return err
	}
	size := before.Size()
	digest := sha256.New()
	if size <= smallFile {
		data := make([]byte, size)
		_, err = io.ReadFull(io.TeeReader(file, digest), data)
		if err == nil {
			err = s.retrying().Put(ctx, s.key(name), meter.Source(ctx, bytes.NewReader(data), size), size, expected)
		}
	} else {
		// A store may read parts in any order, and twice, so the checksum makes a pass of its own.
		hashed := make(chan error, 1)
		go func() {
			_, err := io.CopyBuffer(digest, io.NewSectionReader(file, 0, size), make([]byte, smallFile))
			hashed <- err
		}()
		err = s.retrying().Put(ctx, s.key(name), meter.Source(ctx, file, size), size, expected)
		if err == nil {
			err = <-hashed
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f.Path, err)
	}
	if after, err := file.Stat(); err != nil || after.Size() != size || !after.ModTime().Equal(before.ModTime()) {
		return fmt.Errorf("%s changed while it was being saved; list the container that writes it in jobwire.io/containers", f.Path)
	}
	f.Size = size
	f.SHA256 = hex.EncodeToString(digest.Sum(nil))
	return nil
}
