package dir

import (
	"context"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// This file is for a shared volume, of which each node may have stale news until it opens a file or a folder.

const (
	// shortPatience allows for a cache that no opening refreshes, as FUSE has for a second.
	shortPatience = 3 * time.Second
	seeInterval   = 100 * time.Millisecond
)

// Prove implements operations.Volume.
func (d *Directory) Prove(id string) error {
	name := commit.ProofPath(id)
	return errors.Join(d.disk.root.RemoveAll(path.Dir(name)), d.disk.root.MkdirAll(path.Dir(name), 0o775), d.disk.root.WriteFile(name, nil, 0o664))
}

// clockOffset returns how far the node's clock is ahead of the one that stamps the volume's files.
func (d *Directory) clockOffset() time.Duration {
	// Less than this may come from coarse stamps.
	const measurable = 2 * time.Second
	_ = d.Prove("clock") // without the file, the clocks are taken to agree
	stamp, err := d.disk.Stat(commit.ProofPath("clock"))
	if offset := time.Since(time.Unix(0, stamp.Modified)); err == nil && offset.Abs() > measurable {
		return offset
	}
	return 0
}

// See implements operations.Volume.
func (d *Directory) See(ctx context.Context, sights []commit.Sight, patience time.Duration) string {
	deadline := time.Now().Add(patience)
	for _, sight := range sights {
		for !d.looksRight(sight) {
			if time.Now().After(deadline) || ctx.Err() != nil {
				return detect.Shown(sight.Path) + " does not look as it does from another node"
			}
			retry.Progress(ctx, 1)
			time.Sleep(seeInterval)
			d.refresh(path.Dir(sight.Path))
		}
		retry.Progress(ctx, 1)
	}
	return ""
}

// refresh lists a folder and those above it.
func (d *Directory) refresh(folder string) {
	if folder != "." {
		d.refresh(path.Dir(folder))
	}
	if opened, err := d.disk.root.OpenFile(folder, os.O_RDONLY|syscall.O_DIRECTORY, 0); err == nil {
		_, _ = opened.Readdirnames(1) // only the request matters
		opened.Close()
	}
}

func (d *Directory) looksRight(sight commit.Sight) bool {
	if sight.Absent || sight.Modified == 0 {
		_, err := d.disk.Stat(sight.Path)
		return isAbsent(err) == sight.Absent
	}
	file, _, err := d.disk.open(sight.Path)
	if err != nil {
		return false
	}
	defer file.Close()
	return hasContent(file, sight)
}

func hasContent(file *os.File, sight commit.Sight) bool {
	stamp, err := stampOfOpen(file)
	hasStamp := err == nil && stamp.Size == sight.Size && stamp.Modified == sight.Modified
	return hasStamp && (sight.Fingerprint == 0 || track.FingerprintOf(file, sight.Size) == sight.Fingerprint)
}

// ReadParts implements operations.Volume.
func (d *Directory) ReadParts(ctx context.Context, parts []commit.Part, use func(read func(part int, buffer []byte, offset int64) error) error) error {
	var files []*os.File
	defer func() {
		for _, file := range files {
			file.Close()
		}
	}()
	for _, part := range parts {
		unseen := d.See(ctx, []commit.Sight{part.Sight}, shortPatience)
		file, _, err := d.disk.open(part.Path)
		if err != nil && !isAbsent(err) {
			return err
		}
		if err == nil {
			files = append(files, file)
		}
		if err != nil || unseen != "" {
			return overwritten(part.Name)
		}
	}
	err := use(func(part int, buffer []byte, offset int64) error {
		_, err := files[part].ReadAt(buffer, offset)
		if errors.Is(err, io.EOF) || errors.Is(err, syscall.ESTALE) {
			return overwritten(parts[part].Name)
		}
		return err
	})
	for i, part := range parts {
		// Opening it again brings news of a writer on another node. A file that has only been deleted or replaced was read whole.
		if again, _, err := d.disk.open(part.Path); err == nil {
			again.Close()
		}
		if !hasContent(files[i], part.Sight) {
			return overwritten(part.Name)
		}
		retry.Progress(ctx, 1)
	}
	return err
}

// awaitOthersWrites returns once this node sees the sizes of the files that the members have staged between them.
func (d *Directory) awaitOthersWrites(entries []checkpoint.Entry) error {
	isShort := func(e checkpoint.Entry) bool {
		if e.Kind != checkpoint.File || len(e.Pieces) == 0 {
			return false
		}
		file, stamp, err := d.disk.open(checkpoint.StagedPath(e))
		if err == nil {
			file.Close()
		}
		d.disk.progressed()
		return err != nil || stamp.Size != e.Size
	}
	for deadline := time.Now().Add(shortPatience); slices.ContainsFunc(entries, isShort); d.refresh(checkpoint.Staging) {
		if time.Now().After(deadline) {
			return errors.New("the files that the members have downloaded have yet to show on this node")
		}
		time.Sleep(seeInterval)
	}
	return nil
}
