// Package fetch gets an input from the web or a store into a folder.
package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path"
	"time"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/result"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/store"
	"jobwire.io/jobwire/internal/wire"
)

// patience outlasts a store's restart, and does not leave a mistyped host unreported for long.
const patience = 90 * time.Second

// archiveName is where an archive lies while it is unpacked.
const archiveName = wire.ReservedPrefix + "archive"

// Input fills an empty folder and returns the input's version.
// If that is the version known, it leaves the folder empty. An empty version is never known.
func Input(ctx context.Context, in location.Input, known string, to *os.Root) (version string, err error) {
	if in.Web != "" {
		version, err = fromWeb(ctx, in, known, to)
	} else {
		version, err = fromStore(ctx, in, known, to)
	}
	if err != nil || !in.Unpack || Unchanged(known, version) {
		return version, err
	}
	return version, errors.Join(unpack(to, archiveName, defaultLimits), to.Remove(archiveName))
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

func fromStore(ctx context.Context, in location.Input, known string, to *os.Root) (string, error) {
	opened, err := store.Open(ctx, in.Store)
	if err != nil {
		return "", err
	}
	defer opened.Close()
	place := result.Place{Store: opened, Path: in.Store.Path, Patience: patience}
	listing, err := place.List(ctx)
	switch {
	case err != nil:
		return "", err
	case len(listing.Files) == 0:
		return fromObject(ctx, in, place, known, to)
	case in.SHA256 != "" || in.Unpack:
		return "", fmt.Errorf("%s is a folder, and sha256 and unpack are for one file; name the file", in.Store)
	case Unchanged(known, listing.Version):
		return known, nil
	}
	for folder, m := range listing.Manifests {
		slog.Info("verifying against a manifest", "input", in.Name, "folder", folder, "outcome", m.Outcome)
	}
	return listing.Version, place.Download(ctx, listing, to, io.Discard)
}

func fromObject(ctx context.Context, in location.Input, place result.Place, known string, to *os.Root) (string, error) {
	listing, err := place.Find(ctx)
	if err != nil {
		return "", err
	}
	if listing == nil {
		return "", fmt.Errorf("there is nothing at %s", in.Store)
	}
	if Unchanged(known, listing.Version) {
		return known, nil
	}
	file := single(in, listing.Files[0].Path)
	file.SHA256, file.Executable = cmp.Or(file.SHA256, listing.Files[0].SHA256), listing.Files[0].Executable
	return listing.Version, retry.Do(ctx, patience, func(attempt retry.Attempt) error {
		r, err := place.Store.Get(attempt, place.Path)
		if err != nil {
			return err
		}
		defer r.Close()
		return result.Receive(to, file, io.TeeReader(r, attempt))
	})
}
