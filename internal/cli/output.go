package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/result"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/drivers"
	"jobwire.io/jobwire/internal/storage/store/volume"
)

// timeout is short, because someone is watching and can try again.
const timeout = 15 * time.Second

const volumeUsage = "for pvc://, the folder where this machine has the volume"

type downloader struct {
	cluster        cluster
	volume, folder string
	// workdir chooses the working folder's checkpoint.
	workdir       bool
	out, progress io.Writer
	warned        []string
}

// get downloads what a job's name or a URL stands for.
func (d *downloader) get(ctx context.Context, what string) (err error) {
	what, succeeded := strings.CutSuffix(what, "#succeeded")
	sources := []source{{folder: "."}}
	choice := result.Choice{}
	if strings.Contains(what, "://") {
		sources[0].from, err = location.Parse(what)
		if err != nil {
			return fmt.Errorf("%s: %w", location.Redact(what), err)
		}
	} else {
		sources, choice, err = d.outputsOf(ctx, what)
	}
	if err == nil && succeeded {
		err = choice.CheckSucceeded()
	}
	if err != nil {
		return err
	}
	if present, _ := os.ReadDir(d.folder); len(present) > 0 {
		d.warn(d.folder + " is not empty; what this result does not replace stays there, and is no part of it")
	}
	var failures []error
	for _, s := range sources {
		s.succeeded = succeeded
		failures = append(failures, d.download(ctx, s))
	}
	d.warn(slices.Concat(choice.LeftOut, choice.Doubts)...)
	return errors.Join(failures...)
}

func (d *downloader) warn(warnings ...string) {
	for _, warning := range warnings {
		if !slices.Contains(d.warned, warning) {
			d.warned = append(d.warned, warning)
			fmt.Fprintln(d.progress, "Warning:", status.Plain(warning))
		}
	}
}

func (d *downloader) download(ctx context.Context, s source) error {
	get := d.fromStore
	if s.from.Scheme == location.Secret {
		get = d.fromSecret
	}
	files, err := get(ctx, s)
	s.from.Query = ""
	if err != nil {
		return fmt.Errorf("%s: %s", s.from, status.Plain(location.Redact(err.Error())))
	}
	_, err = fmt.Fprintf(d.out, "%s: %d verified, in %s\n", s.from, files, filepath.Join(d.folder, s.folder))
	return err
}

// openFolder goes through os.Root, since a pod's author has had a say in the subfolder's name.
func (d *downloader) openFolder(subfolder string) (*os.Root, error) {
	if err := os.MkdirAll(d.folder, 0o755); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(d.folder)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if err := root.MkdirAll(subfolder, 0o755); err != nil {
		return nil, err
	}
	return root.OpenRoot(subfolder)
}

func (d *downloader) fromSecret(ctx context.Context, s source) (files int, err error) {
	api, namespace, err := d.cluster.connect()
	if err != nil {
		return 0, err
	}
	var secret corev1.Secret
	if err := api.Get(ctx, types.NamespacedName{Namespace: namespace, Name: s.from.Bucket}, &secret); err != nil {
		return 0, err
	}
	switch stored := secret.Annotations[protocol.DigestAnnotation]; {
	case stored == "":
		return 0, fmt.Errorf("the Secret %s is not an output of jobwire's", secret.Name)
	case !strings.HasPrefix(stored, s.digest):
		return 0, fmt.Errorf("the Secret %s was deleted, and now holds another output", secret.Name)
	case stored != protocol.Digest(secret.Data):
		return 0, fmt.Errorf("the Secret %s has been changed since it was saved; its versions, %[1]s-v1 and so on, cannot be", secret.Name)
	}
	root, err := d.openFolder(s.folder)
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
	return openStore(ctx, from, d.volume)
}

// openStore uses the user's own credentials. mounted is the value of --volume.
func openStore(ctx context.Context, from location.Location, mounted string) (store.Store, error) {
	switch {
	case from.Scheme != location.Volume:
		return drivers.Open(ctx, from)
	case mounted == "":
		return nil, errors.New("a volume is reached from a pod, through jobwire.io/inputs; if this machine has it mounted, name the folder with --volume")
	}
	return volume.OpenFolder(mounted)
}

func (d *downloader) fromStore(ctx context.Context, s source) (files int, err error) {
	opened, err := d.open(ctx, s.from)
	if err != nil {
		return 0, err
	}
	defer opened.Close()
	place := result.Place{Store: opened, Path: s.from.Path, Timeout: timeout}
	listing, err := place.List(ctx)
	if errors.Is(err, result.ErrNothing) || (err == nil && len(listing.Entries) == 0) {
		return 0, errors.New("no " + result.ManifestName + " at, above or below this place has it, and so there is no result")
	} else if err != nil {
		return 0, err
	}
	listing.Files = slices.DeleteFunc(listing.Files, func(f result.File) bool { return f.SHA256 == "" })
	if err := s.check(listing); err != nil {
		return 0, err
	}
	// When a job was named, get reports the doubts once, from its pods.
	d.warn(listing.LeftOut...)
	if s.author == nil {
		d.warn(listing.Doubts...)
	}
	root, err := d.openFolder(s.folder)
	if err != nil {
		return 0, err
	}
	defer root.Close()
	ctx, stop := showProgress(ctx, d.progress)
	defer stop()
	return len(listing.Files), place.Download(ctx, listing, root)
}

func (s source) check(listing *result.Listing) error {
	if s.author != nil {
		i := slices.IndexFunc(listing.Entries, func(e result.Entry) bool { return e.Folder == s.from.Path })
		if i < 0 {
			return errors.New("the job's result is no longer there")
		}
		if found := listing.Entries[i]; found.Author != *s.author {
			return fmt.Errorf("the job's result has been replaced by that of %s; to keep them apart, put {namespace} or {run} in jobwire.io/output", found.Origin)
		}
	}
	if s.succeeded {
		return listing.CheckSucceeded()
	}
	return nil
}

func outputCommand(cluster cluster) *cobra.Command {
	d := downloader{cluster: cluster}
	get := &cobra.Command{
		Use:   "get JOB|URL [DIR]",
		Short: "Download outputs and verify them",
		Long: `Download outputs, with your own credentials, and verify each file against its manifest.
A job's go to DIR/MEMBER/CONTAINER, and a URL's keep the layout below it. DIR defaults to "outputs".
Only the job's newest run is taken. With #succeeded after the job or URL, one that failed or lacks members is refused.`,
		Example: `  jobwire output get train
  jobwire output get s3://models/train/worker-0/main ./model
  jobwire output get secret://creds-v2`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: completeJobs(cluster),
		RunE: func(cmd *cobra.Command, args []string) error {
			d.out = cmd.OutOrStdout()
			d.progress = cmd.ErrOrStderr()
			d.folder = append(args, "outputs")[1]
			return d.get(cmd.Context(), args[0])
		},
	}
	get.Flags().StringVar(&d.volume, "volume", "", volumeUsage)
	cmd := group("output", "Work with saved outputs")
	cmd.AddCommand(get)
	return cmd
}
