package cli

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/spf13/cobra"

	"jobwire.io/jobwire/internal/cli/defaults"
	"jobwire.io/jobwire/internal/cli/runstore"
	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/internal/cli/submit"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/storage/store"
)

// storeFlag is the value of --store, which may come from jobwire.yaml.
type storeFlag struct {
	url, volume string
	// isTyped says that it comes from the command line.
	isTyped bool
	parsed  *submit.Store
}

// applyDefaults gives a command's flags the values in a folder's jobwire.yaml, and returns those.
func (s *storeFlag) applyDefaults(cmd *cobra.Command, folder string) (taken []string, err error) {
	s.isTyped = cmd.Flags().Changed("store")
	known := (&runner{}).flags()
	known.AddFlag(cmd.Flags().Lookup("namespace"))
	file, err := defaults.Read(folder, known)
	if err == nil {
		taken, err = file.Apply(cmd.Flags())
	}
	if err == nil && s.url != "" {
		s.parsed, err = submit.ParseStore(s.url)
	}
	return taken, err
}

// addStoreFlags is for the commands that need a store, and make no Job.
func addStoreFlags(cmd *cobra.Command) *storeFlag {
	s := &storeFlag{}
	cmd.Flags().StringVar(&s.url, "store", "", "the `URL` that jobwire run was given (default that in jobwire.yaml)")
	cmd.Flags().StringVar(&s.volume, "volume", "", volumeUsage)
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if _, err := s.applyDefaults(cmd, "."); err != nil || s.parsed != nil {
			return err
		}
		return errors.New("give the --store of your runs, or name it in " + defaults.Name)
	}
	return s
}

// use uses the store with the user's own credentials.
func (s *storeFlag) use(ctx context.Context, use func(runstore.Store) error) error {
	at, missing := s.parsed.Location, ""
	if !s.isTyped {
		at, missing = withOwnEndpoint(at)
	}
	if missing != "" {
		return fmt.Errorf("the store in %s names its own endpoint, and your credentials go only where you send them; set %s, or give --store yourself", defaults.Name, missing)
	}
	opened, err := openStore(ctx, at, s.volume)
	if err == nil {
		defer opened.Close()
		err = use(runstore.Store{Retrying: store.WithRetry(opened, timeout), Path: at.Path})
	}
	if err == nil {
		return nil
	}
	var lines []string
	for line := range strings.SplitSeq(location.Redact(err.Error()), "\n") {
		lines = append(lines, status.Plain(line))
	}
	text := strings.Join(lines, "\n  ")
	if errors.Is(err, store.ErrNoCredentials) || errors.Is(err, store.ErrRefused) {
		text += "; this machine needs credentials of its own in its environment, since --storage-secret is only for the pods"
	}
	return fmt.Errorf("--store %s: %s", location.Redact(s.url), text)
}

// urlOf returns that of a folder of the store, for people.
func (s *storeFlag) urlOf(names ...string) string {
	return location.Location{Scheme: s.parsed.Scheme, Bucket: s.parsed.Bucket, Path: path.Join(s.parsed.Path, path.Join(names...))}.String()
}
