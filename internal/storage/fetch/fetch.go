// Package fetch gets an input from the web or a store into a folder.
package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/job/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/internal/storage/result"
	"jobwire.io/jobwire/internal/storage/retry"
	"jobwire.io/jobwire/internal/storage/store"
)

// patience outlasts a store's restart, and does not leave a mistyped host unreported for long.
const patience = 90 * time.Second

// archiveName is where an archive lies while it is unpacked.
const archiveName = protocol.ReservedPrefix + "archive"

// Fetched describes an input that has arrived.
type Fetched struct {
	// Version changes when the content does. An empty one is never taken for known.
	Version string
	// Warnings say why it may not be what the user expects.
	Warnings []string
}

// Input fills an empty folder. If the input has the version known, it leaves the folder empty.
func Input(ctx context.Context, in location.Input, known string, to *os.Root) (got Fetched, err error) {
	if in.Web != "" {
		got.Version, err = fromWeb(ctx, in, known, to)
	} else {
		got, err = fromStore(ctx, in, known, to)
	}
	if err != nil || !in.Unpack || Unchanged(known, got.Version) {
		return got, err
	}
	return got, errors.Join(unpack(to, archiveName, defaultLimits), to.Remove(archiveName))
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

var web = &http.Client{
	// A .tgz that a server calls gzip-encoded must arrive as it is, or its checksum fails.
	Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableCompression: true, ForceAttemptHTTP2: true},
	CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		next.Header.Del("Referer") // it would hand a signed URL to the next host
		if len(earlier) >= 10 {
			return retry.Permanent(errors.New("too many redirects"))
		}
		return nil
	},
}

func fromWeb(ctx context.Context, in location.Input, known string, to *os.Root) (version string, err error) {
	address, err := url.Parse(in.Web)
	if err != nil {
		return "", err
	}
	err = retry.Do(ctx, patience, func(attempt retry.Attempt) error {
		req, err := http.NewRequestWithContext(attempt, http.MethodGet, in.Web, http.NoBody)
		if err != nil {
			return retry.Permanent(err)
		}
		response, err := web.Do(req)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return retry.ForStatus(response.StatusCode, fmt.Errorf("%s answered %s", location.Redact(in.Web), response.Status))
		}
		if version = cmp.Or(in.SHA256, response.Header.Get("ETag"), response.Header.Get("Last-Modified")); Unchanged(known, version) {
			return nil
		}
		return result.Receive(to, single(in, path.Base(address.Path)), io.TeeReader(response.Body, attempt))
	})
	return version, err
}

func fromStore(ctx context.Context, in location.Input, known string, to *os.Root) (Fetched, error) {
	opened, err := store.Open(ctx, in.Store)
	if err != nil {
		return Fetched{}, err
	}
	defer opened.Close()
	return FromPlace(ctx, result.Place{Store: opened, Path: in.Store.Path, Patience: patience}, in, known, to)
}

// FromPlace is Input for a store that is open, but for the unpacking.
func FromPlace(ctx context.Context, place result.Place, in location.Input, known string, to *os.Root) (Fetched, error) {
	listing, err := place.List(ctx)
	if errors.Is(err, result.ErrCheckpoint) {
		return fromCheckpoint(ctx, checkpoint.Place{Patient: store.Patient{Store: place.Store, Patience: place.Patience}, Path: place.Path}, in, known, to)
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
	if listing.Single {
		file, wanted := &listing.Files[0], single(in, listing.Files[0].Path)
		if wanted.SHA256 != "" && file.SHA256 != "" && wanted.SHA256 != file.SHA256 {
			return Fetched{}, fmt.Errorf("%s was saved with the checksum %s, and should have %s", file.Path, file.SHA256, wanted.SHA256)
		}
		file.Path, file.SHA256 = wanted.Path, cmp.Or(wanted.SHA256, file.SHA256)
	} else if in.SHA256 != "" || in.Unpack {
		return Fetched{}, fmt.Errorf("%s is a folder, and sha256 and unpack are for one file; name the file", in.Store)
	}
	got := Fetched{Version: listing.Version, Warnings: slices.Concat(listing.Doubts, listing.LeftOut)}
	if Unchanged(known, got.Version) {
		return got, nil
	}
	listing.Share()
	return got, place.Download(ctx, listing, to, io.Discard)
}
