package agent

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/result"
	"jobwire.io/jobwire/internal/wire"
)

const progressEvery = 10 * time.Second

// saver saves one pod's outputs.
type saver struct {
	task    wire.Task
	id      wire.Identity
	signal  wire.Signal
	outcome string
	// checked says that the check at the pod's start ran to its end, and found no fault.
	checked bool
}

// destination is a place and the containers that share it.
type destination struct {
	place      location.Location
	containers []string
}

func (s *saver) destinations() []destination {
	var list []destination
	places := s.task.Destinations(s.id)
	for _, container := range s.task.Output.Containers {
		if i := slices.IndexFunc(list, func(d destination) bool { return d.place == places[container] }); i >= 0 {
			list[i].containers = append(list[i].containers, container)
		} else {
			list = append(list, destination{places[container], []string{container}})
		}
	}
	return list
}

// save tries every destination, so that one container's fault does not lose another's result.
func (s *saver) save(ctx context.Context) ending {
	unix.Umask(0o002) // members with different users share a volume's folders through its group
	var saved, failed []string
	for _, d := range s.destinations() {
		summary, err := s.saveTo(ctx, d)
		if err != nil {
			d.place.Query = ""
			failed = append(failed, fmt.Sprintf("%s: %v", d.place, err))
		} else if summary != "" {
			saved = append(saved, summary)
		}
	}
	switch {
	case len(failed) > 0:
		return failure(wire.ExitNotSaved, fmt.Errorf("outputs were not saved to %s", strings.Join(failed, "; nor to ")))
	case len(saved) == 0:
		return ending{Message: "nothing was saved, because " + wire.OutputsDir + " is empty"}
	case s.outcome != result.Succeeded:
		saved = append(saved, "the run is marked "+s.outcome)
	}
	return ending{Message: wire.SavedPrefix + strings.Join(saved, "; ")}
}

func (s *saver) saveTo(ctx context.Context, d destination) (summary string, err error) {
	tree := &result.Tree{}
	for _, container := range d.containers {
		root, err := os.OpenRoot(path.Join(wire.SavedDir, container))
		if err != nil {
			return "", err
		}
		defer root.Close()
		if err := tree.Add(root); err != nil {
			return "", err
		}
	}
	skipped := strings.Join(tree.Skipped, ", ")
	if len(tree.Files) == 0 && skipped != "" {
		return "", fmt.Errorf("%s holds only what cannot be saved: %s", wire.OutputsDir, skipped)
	} else if len(tree.Files) == 0 {
		return "", nil
	}

	shown := d.place
	if shown.Query = ""; d.place.Scheme == location.Secret {
		shown.Bucket, err = publish(ctx, s.task.Output, d.containers[0], tree)
	} else {
		err = s.withRenewal(ctx, d.place, func(place result.Place) error { return s.upload(ctx, place, tree) })
	}
	summary = fmt.Sprintf("%s (%d bytes) to %s", count(len(tree.Files), "file"), tree.Size(), shown)
	if skipped != "" {
		summary += ", and left out " + skipped
	}
	return summary, err
}

func (s *saver) upload(ctx context.Context, place result.Place, tree *result.Tree) error {
	var files, bytes atomic.Int64
	total := tree.Size()
	logging, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		for ; logging.Err() == nil; time.Sleep(progressEvery) {
			slog.Info("saving", "path", place.Path, "files", files.Load(), "ofFiles", len(tree.Files), "bytes", bytes.Load(), "ofBytes", total)
		}
	}()
	about := result.Manifest{Job: s.id.Job, Pod: s.id.Pod, Outcome: s.outcome, ExitCodes: cmp.Or(s.signal.Save, &wire.Save{}).ExitCodes}
	return place.Save(ctx, tree, about, *cmp.Or(s.signal.Writer, &wire.Writer{}), func(size int64) {
		files.Add(1)
		bytes.Add(size)
	})
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
