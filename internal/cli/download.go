package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/publish"
	"jobwire.io/jobwire/internal/result"
	"jobwire.io/jobwire/internal/store"
)

// patience is short, because someone is watching and can try again.
const patience = 15 * time.Second

type downloader struct {
	cluster       cluster
	volume        string
	out, progress io.Writer
}

func (d *downloader) download(ctx context.Context, from location.Location, folder string) error {
	get := d.fromStore
	if from.Scheme == location.Secret {
		get = d.fromSecret
	}
	files, err := get(ctx, from, folder)
	if from.Query = ""; err != nil {
		return fmt.Errorf("%s: %s", from, location.Redact(err.Error()))
	}
	_, err = fmt.Fprintf(d.out, "%s: %d verified, in %s\n", from, files, folder)
	return err
}

func openFolder(folder string) (*os.Root, error) {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return nil, err
	}
	return os.OpenRoot(folder)
}

func (d *downloader) fromSecret(ctx context.Context, from location.Location, folder string) (files int, err error) {
	api, namespace, err := d.cluster.connect()
	if err != nil {
		return 0, err
	}
	var secret corev1.Secret
	if err := api.Get(ctx, types.NamespacedName{Namespace: namespace, Name: from.Bucket}, &secret); err != nil {
		return 0, err
	}
	if err := publish.Verify(&secret); err != nil {
		return 0, err
	}
	root, err := openFolder(folder)
	if err != nil {
		return 0, err
	}
	defer root.Close()
	for name, data := range secret.Data {
		err = errors.Join(err, root.WriteFile(name, data, 0o600))
	}
	return len(secret.Data), err
}

func (d *downloader) open(ctx context.Context, from location.Location) (store.Store, error) {
	switch {
	case from.Scheme != location.Volume:
		return store.Open(ctx, from)
	case d.volume == "":
		return nil, errors.New("a volume is reached from a pod, through jobwire.io/inputs; if this machine has it mounted, name the folder with --volume")
	}
	return store.OpenFolder(d.volume)
}

func (d *downloader) fromStore(ctx context.Context, from location.Location, folder string) (files int, err error) {
	opened, err := d.open(ctx, from)
	if err != nil {
		return 0, err
	}
	defer opened.Close()
	place := result.Place{Store: opened, Path: from.Path, Patience: patience}
	listing, err := place.List(ctx)
	if err != nil {
		return 0, err
	}
	if len(listing.Manifests) == 0 {
		return 0, errors.New("there is no " + result.ManifestName + " at or below this folder, and so no result")
	}
	listing.Files = slices.DeleteFunc(listing.Files, func(f result.File) bool { return f.SHA256 == "" })
	for _, name := range slices.Sorted(maps.Keys(listing.Manifests)) {
		if m := listing.Manifests[name]; m.Outcome != result.Succeeded {
			fmt.Fprintf(d.progress, "Warning: the run of pod %q ended as %q\n", m.Pod, m.Outcome)
		}
	}
	root, err := openFolder(folder)
	if err != nil {
		return 0, err
	}
	defer root.Close()
	bar := io.Discard
	if isTerminal(d.progress) && listing.Size() > 0 {
		shown := progressbar.NewOptions64(listing.Size(), progressbar.OptionSetWriter(d.progress), progressbar.OptionShowBytes(true),
			progressbar.OptionClearOnFinish(), progressbar.OptionThrottle(100*time.Millisecond))
		defer shown.Close()
		bar = lenient{shown}
	}
	return len(listing.Files), place.Download(ctx, listing, root, bar)
}

// lenient keeps a download going when a retry has pushed the bar past its end.
type lenient struct{ io.Writer }

func (l lenient) Write(p []byte) (int, error) {
	_, _ = l.Writer.Write(p)
	return len(p), nil
}
