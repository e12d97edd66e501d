package result

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"jobwire.io/jobwire/internal/wire"
)

// smallFile is the size up to which a file is read once, into memory, for both its checksum and its upload.
const smallFile = 256 << 10

// Check finds a wrong bucket or credential, by the first request that reading or saving would make.
func (p Place) Check(ctx context.Context) error {
	_, err := p.list(ctx, markerPrefix)
	return err
}

// Save replaces the result at a place. about says whose it is; saved is told the size of each finished file.
func (p Place) Save(ctx context.Context, tree *Tree, about Manifest, writer wire.Writer, saved func(size int64)) error {
	markers, err := p.claim(ctx, writer)
	if err != nil {
		return err
	}
	if err := p.clear(ctx, tree, writer, markers[0]); err != nil {
		return err
	}

	group, sending := errgroup.WithContext(ctx)
	group.SetLimit(FilesAtOnce)
	for i := 0; i < len(tree.Files) && sending.Err() == nil; i++ {
		group.Go(func() error {
			err := p.upload(sending, tree, &tree.Files[i])
			if err == nil {
				saved(tree.Files[i].Size)
			}
			return err
		})
	}
	if err := errors.Join(group.Wait(), ctx.Err()); err != nil {
		return err
	}

	about.Version, about.Author, about.SavedAt = manifestVersion, writer.Author, time.Now().UTC().Truncate(time.Second)
	about.Files, about.Links, about.Skipped = tree.Files, tree.Links, tree.Skipped
	data, err := json.MarshalIndent(about, "", " ")
	if err != nil {
		return err
	}
	if err := p.putBytes(ctx, p.key(ManifestName), append(data, '\n')); err != nil {
		return err
	}
	return p.removeAll(ctx, markers)
}

// claim leaves a marker and then looks for others, so that of two members at least one sees the other.
// It returns its own marker, and then those that interrupted runs have left.
func (p Place) claim(ctx context.Context, writer wire.Writer) ([]string, error) {
	author := []byte(wire.Encode(writer.Author))
	own := p.key(fmt.Sprintf("%s%.8x", markerPrefix, sha256.Sum256(author)))
	if err := p.putBytes(ctx, own, author); err != nil {
		return nil, err
	}
	found, err := p.list(ctx, markerPrefix)
	if err != nil {
		return nil, err
	}
	markers := []string{own}
	for _, marker := range found {
		if marker.Key == own {
			continue
		}
		data, err := p.getBytes(ctx, marker.Key)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		var other wire.Author
		if json.Unmarshal(data, &other) == nil && writer.Rival(other) {
			return nil, p.yield(ctx, own, other)
		}
		markers = append(markers, marker.Key)
	}
	return markers, nil
}

func (p Place) yield(ctx context.Context, marker string, to wire.Author) error {
	return errors.Join(fmt.Errorf("the member %s writes to the same place; put {member} or {rank} in jobwire.io/output", to.Member), p.remove(ctx, marker))
}

// clear removes the earlier result's manifest, and its files that this one lacks. Files that no manifest lists are not ours to delete.
func (p Place) clear(ctx context.Context, tree *Tree, writer wire.Writer, marker string) error {
	old, err := p.manifest(ctx, p.key(ManifestName))
	if _, damaged := errors.AsType[damagedError](err); damaged {
		old = &Manifest{}
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if writer.Rival(old.Author) {
		return p.yield(ctx, marker, old.Author)
	}
	if err := p.remove(ctx, p.key(ManifestName)); err != nil {
		return err
	}
	var stale []string
	for _, f := range old.Files {
		if _, kept := tree.sources[f.Path]; !kept && filepath.IsLocal(f.Path) {
			stale = append(stale, p.key(f.Path))
		}
	}
	return p.removeAll(ctx, stale)
}

func (p Place) removeAll(ctx context.Context, keys []string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(FilesAtOnce)
	for _, key := range keys {
		group.Go(func() error { return p.remove(ctx, key) })
	}
	return group.Wait()
}

func (p Place) upload(ctx context.Context, tree *Tree, f *File) error {
	file, err := tree.Open(f.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	before, err := file.Stat()
	if err != nil {
		return err
	}
	f.Size = before.Size()

	digest := sha256.New()
	if f.Size <= smallFile {
		data := make([]byte, f.Size)
		if _, err = io.ReadFull(io.TeeReader(file, digest), data); err == nil {
			err = p.putBytes(ctx, p.key(f.Path), data)
		}
	} else {
		// A store may read parts in any order, and twice, so the checksum makes a pass of its own.
		hashed := make(chan error, 1)
		go func() {
			_, err := io.CopyBuffer(digest, io.NewSectionReader(file, 0, f.Size), make([]byte, smallFile))
			hashed <- err
		}()
		if err = p.put(ctx, p.key(f.Path), file, f.Size); err == nil {
			err = <-hashed
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f.Path, err)
	}
	if after, err := file.Stat(); err != nil || after.Size() != f.Size || !after.ModTime().Equal(before.ModTime()) {
		return fmt.Errorf("%s changed while it was being saved; list the container that writes it in jobwire.io/containers", f.Path)
	}
	f.SHA256 = hex.EncodeToString(digest.Sum(nil))
	return nil
}
