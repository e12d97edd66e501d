// Package inputs gets an input from the web or a store into a folder.
package inputs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/internal/storage/download"
	"jobwire.io/jobwire/internal/storage/meter"
	"jobwire.io/jobwire/internal/storage/result"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/drivers"
)

// timeout outlasts a store's restart, and does not leave a mistyped host unreported for long.
const timeout = 90 * time.Second

// archiveName is where an archive lies while it is unpacked.
const archiveName = protocol.ReservedPrefix + "archive"

// Fetched describes an input that has arrived.
type Fetched struct {
	// Version changes when the content does. It is empty if the source gives none, and the input is then always fetched.
	Version string
	// Warnings say why it may not be what the user expects.
	Warnings []string
	// Commit is the one at which it was read from the Hub.
	Commit string
}

// Input fills an empty folder. If the input has the version known, it leaves the folder empty.
func Input(ctx context.Context, in location.Input, known string, to *os.Root) (got Fetched, err error) {
	switch {
	case in.Secret.Name != "":
		return got, fromSecret(in, to)
	case in.Web != "":
		got.Version, err = fromWeb(ctx, in, known, to)
	case in.Hub.Repository != "":
		got, err = fromHub(ctx, in, known, to)
	default:
		got, err = fromStore(ctx, in, known, to)
	}
	if err != nil || !in.Unpack || Unchanged(known, got.Version) {
		return got, err
	}
	return got, errors.Join(unpackIn(to, in), to.Remove(archiveName))
}

func unpackIn(to *os.Root, in location.Input) error {
	archive, err := to.Open(archiveName)
	if err != nil {
		return err
	}
	defer archive.Close()
	return unpack(archive, to, defaultLimits, in)
}

// fromSecret unpacks an archive that the kubelet has mounted.
func fromSecret(in location.Input, to *os.Root) error {
	archive, err := os.Open(path.Join(protocol.ArchivesDir, in.Name, in.Secret.Key))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the Secret %s has no key %q", in.Secret.Name, in.Secret.Key)
	} else if err != nil {
		return err
	}
	defer archive.Close()
	return unpack(archive, to, defaultLimits, in)
}

// Unchanged reports whether Input had no need to fetch.
func Unchanged(known, version string) bool { return known != "" && known == version }

// single describes an input that is one file.
func single(in location.Input, name string) result.File {
	switch {
	case in.Unpack:
		name = archiveName
	case name == "/" || name == "." || name == "..":
		name = in.Name
	}
	return result.File{Path: name, SHA256: in.SHA256}
}

var (
	errKnown      = errors.New("it has not changed")
	errNoneWanted = errors.New("#include and #exclude leave no file; correct the patterns, which are relative to the input's folder")
)

func fromWeb(ctx context.Context, in location.Input, known string, to *os.Root) (version string, err error) {
	address, err := url.Parse(in.Web)
	if err != nil {
		return "", err
	}
	defer meter.Begin(ctx, 0)()
	var size int64
	opened := func(content store.Content) error {
		version = cmp.Or(in.SHA256, string(content.Version))
		if Unchanged(known, version) {
			return errKnown
		}
		meter.Expect(ctx, max(content.Size, 0)-size)
		size = max(content.Size, 0)
		return download.CheckRoom(to, size)
	}
	err = download.File{
		Object: download.Object{From: download.Web{}.Source(in.Web), Timeout: timeout, Opened: opened}, Path: single(in, path.Base(address.Path)).Path, Mode: 0o644, Sum: in.SHA256,
	}.Save(ctx, to)
	if errors.Is(err, errKnown) {
		return version, nil
	}
	return version, err
}

// checkOptions refuses those that are for one file on a folder, and the other way round.
func checkOptions(in location.Input, what string, isFile bool) error {
	if !isFile && (in.SHA256 != "" || in.Unpack) {
		return fmt.Errorf("%s is a folder, and sha256 and unpack are for one file; name the file", what)
	} else if isFile && in.Chooses() && !in.Unpack {
		return fmt.Errorf("%s is one file, and include and exclude are for a folder or an archive; remove them", what)
	}
	return nil
}

func fromStore(ctx context.Context, in location.Input, known string, to *os.Root) (Fetched, error) {
	opened, err := drivers.Open(ctx, in.Store)
	if err != nil {
		return Fetched{}, err
	}
	defer opened.Close()
	return FromPlace(ctx, result.Place{Store: opened, Path: in.Store.Path, Timeout: timeout}, in, known, to)
}

// FromPlace is like Input for a store that is already open. It does not unpack.
func FromPlace(ctx context.Context, place result.Place, in location.Input, known string, to *os.Root) (Fetched, error) {
	asCheckpoint := checkpoint.Place{Retrying: store.WithRetry(place.Store, place.Timeout), Path: place.Path}
	if in.Choice != (location.Choice{}) {
		return fromCheckpoint(ctx, asCheckpoint, in, known, to)
	}
	listing, err := place.List(ctx)
	if errors.Is(err, result.ErrCheckpoint) {
		return fromCheckpoint(ctx, asCheckpoint, in, known, to)
	} else if errors.Is(err, result.ErrNothing) {
		return Fetched{}, fmt.Errorf("there is nothing at %s", in.Store)
	} else if err != nil {
		return Fetched{}, err
	}
	if in.Succeeded {
		if err := listing.CheckSucceeded(); err != nil {
			return Fetched{}, err
		}
	}
	if err := checkOptions(in, in.Store.String(), listing.Single); err != nil {
		return Fetched{}, err
	}
	if listing.Single {
		file := &listing.Files[0]
		wanted := single(in, listing.Files[0].Path)
		if wanted.SHA256 != "" && file.SHA256 != "" && wanted.SHA256 != file.SHA256 {
			return Fetched{}, fmt.Errorf("%s was saved with the checksum %s, and should have %s", file.Path, file.SHA256, wanted.SHA256)
		}
		file.Path = wanted.Path
		file.SHA256 = cmp.Or(wanted.SHA256, file.SHA256)
	} else if in.Chooses() {
		listing.Keep(in.Wants)
		if len(listing.Files) == 0 {
			return Fetched{}, errNoneWanted
		}
	}
	got := Fetched{Version: listing.Version, Warnings: slices.Concat(listing.Doubts, listing.LeftOut)}
	if Unchanged(known, got.Version) {
		return got, nil
	}
	listing.Share()
	return got, place.Download(ctx, listing, to)
}
