package result

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"jobwire.io/jobwire/internal/storage/store"
)

// unstage moves a committed result's staged files to their names, and removes what earlier pods have left.
//
// A pod may be cut off here and come back after a later one has saved. It can then do no harm: the later pod
// has deleted its staged files, so it has nothing to move, and it deletes only the versions that it has seen.
func (s *saving) unstage(ctx context.Context) error {
	m, version, err := s.readManifest(ctx, s.key(ManifestName))
	if err != nil {
		return err
	}
	if m == nil || !m.samePod(&s.manifest.Origin) {
		s.withdraw(ctx)
		return nil
	}
	if err := s.removeEarlier(ctx, stagedPrefix); err != nil {
		return err
	}
	if len(m.Stale) > 0 || slices.ContainsFunc(m.Files, func(f File) bool { return f.Staged != "" }) {
		err = s.moveIn(ctx, m, version)
	}
	if err != nil && !errors.Is(err, store.ErrChanged) {
		return err
	}
	return cmp.Or(s.removeEarlier(ctx, markerPrefix), s.retrying().Delete(ctx, s.markerKey(), store.Unconditional))
}

func (s *saving) moveIn(ctx context.Context, m *Manifest, version store.Version) error {
	if len(m.Stale) > 0 {
		if err := s.removeSeen(ctx, m.Stale, func(now store.Version) bool { return now == version }); err != nil {
			return err
		}
	}
	err := store.Each(ctx, m.Files, func(ctx context.Context, i int) error {
		f := &m.Files[i]
		if f.Staged == "" {
			return nil
		}
		// If it is gone, it has been moved already, or a later pod has taken over and the last step fails.
		if err := s.retrying().Move(ctx, store.Object{Key: s.key(f.Staged), Size: f.Size}, s.key(f.key())); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s: %w", f.Path, err)
		}
		f.Staged = ""
		return nil
	})
	m.Stale = nil
	if err != nil {
		return err
	}
	// The manifest is read once more, since some stores ignore the condition on writing it.
	if _, now, err := s.readManifest(ctx, s.key(ManifestName)); now != version {
		return err
	}
	return s.retrying().PutBytes(ctx, s.key(ManifestName), m.encode(), version)
}

// removeSeen deletes some files, but for those of the present manifest, if that is as expected. It lists them
// before it reads the manifest, so a file that a later result has put there has another version, and stays.
func (s *saving) removeSeen(ctx context.Context, names []string, expected func(store.Version) bool) error {
	objects, err := s.list(ctx, "")
	if err != nil {
		return err
	}
	m, version, err := s.readManifest(ctx, s.key(ManifestName))
	if m == nil || !expected(version) {
		return err
	}
	unwanted := unlisted(names, m.Files)
	return store.Each(ctx, objects, func(ctx context.Context, i int) error {
		if _, found := slices.BinarySearch(unwanted, s.relative(objects[i].Key)); !found {
			return nil
		}
		if err := s.retrying().Delete(ctx, objects[i].Key, objects[i].Version); !errors.Is(err, store.ErrChanged) {
			return err
		}
		return nil
	})
}

// unlisted returns, in order, the names that are no file's key.
func unlisted(names []string, files []File) []string {
	listed := map[string]bool{}
	for _, f := range files {
		listed[f.key()] = true
	}
	return slices.Compact(slices.DeleteFunc(slices.Sorted(slices.Values(names)), func(name string) bool { return name == "" || listed[name] }))
}

// removeEarlier deletes the staged files or markers of earlier pods, which can no longer commit.
func (s *saving) removeEarlier(ctx context.Context, prefix string) error {
	objects, err := s.list(ctx, prefix)
	own := s.manifest.order()
	return cmp.Or(err, store.Each(ctx, objects, func(ctx context.Context, i int) error {
		// A shorter name is from release 28bd219.
		if order, _, _ := strings.Cut(strings.TrimPrefix(objects[i].Key, s.key(prefix)), "-"); len(order) == len(own) && order >= own {
			return nil
		}
		return s.retrying().Delete(ctx, objects[i].Key, store.Unconditional)
	}))
}

// withdraw removes what a pod has sent to a place that is another's. Readers ignore whatever it fails to remove.
func (s *saving) withdraw(ctx context.Context) {
	staged, _ := s.list(ctx, stagedPrefix+s.manifest.order())
	_ = store.Each(ctx, staged, func(ctx context.Context, i int) error {
		return s.retrying().Delete(ctx, staged[i].Key, store.Unconditional)
	})
	if cmp.Or(s.created...) != "" {
		_ = s.removeSeen(ctx, s.created, func(store.Version) bool { return true })
	}
	_ = s.retrying().Delete(ctx, s.markerKey(), store.Unconditional)
}
