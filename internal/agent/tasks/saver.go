package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/workdir"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/result"
	"jobwire.io/jobwire/internal/storage/store"
)

// saver saves one pod's outputs.
type saver struct {
	task     protocol.Task
	id       protocol.Identity
	signal   protocol.Signal
	started  time.Time
	reporter *reporter
	// warnings are those that have been reported.
	warnings []protocol.Warning
	guard    store.Guard
	// lastMoment is closed shortly before the pod's grace period ends. It is nil once that has passed.
	lastMoment <-chan struct{}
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
	for _, name := range s.task.Output.Containers {
		if i := slices.IndexFunc(list, func(d destination) bool { return d.place == places[name] }); i >= 0 {
			list[i].containers = append(list[i].containers, name)
		} else {
			list = append(list, destination{places[name], []string{name}})
		}
	}
	return list
}

// save tries every destination, so that one container's fault does not lose another's result.
func (s *saver) save(ctx context.Context) container.Exit {
	outcome := result.OutcomeOf(s.signal.Save)
	receipts := map[string]protocol.Receipt{}
	var saved, unsaved, failed []string
	for _, d := range s.destinations() {
		summary, receipt, err := s.saveTo(ctx, d)
		d.place.Query = ""
		// Being refused the place fails only a pod that would otherwise succeed.
		_, kept := errors.AsType[result.KeptError](err)
		switch {
		case kept && outcome != result.Succeeded:
			unsaved = append(unsaved, fmt.Sprintf("%s stays as it is: %v", d.place, err))
		case err != nil:
			failed = append(failed, fmt.Sprintf("%s: %v", d.place, err))
		case receipt != nil:
			saved = append(saved, summary)
			receipts[d.containers[0]] = *receipt
		case summary != "":
			unsaved = append(unsaved, summary)
		}
	}
	switch {
	case len(failed) > 0:
		return container.Fail(protocol.ExitNotSaved, fmt.Errorf("outputs were not saved to %s", strings.Join(failed, "; nor to ")))
	case len(saved) == 0:
		return container.Say(0, container.Sentence("nothing was saved, because "+cmp.Or(strings.Join(unsaved, "; "), protocol.OutputsDir+" is empty")))
	case outcome != result.Succeeded:
		saved = append(saved, "the run is marked "+outcome)
	}
	return container.Exit{Ending: protocol.Ending{Sentence: protocol.SavedPrefix + strings.Join(append(saved, unsaved...), "; "), Saved: receipts, Warnings: s.warnings}}
}

// saveTo returns no receipt if there was nothing to save.
func (s *saver) saveTo(ctx context.Context, d destination) (summary string, receipt *protocol.Receipt, err error) {
	tree := &result.Tree{}
	for _, name := range d.containers {
		root, err := os.OpenRoot(path.Join(protocol.SavedDir, name))
		if err != nil {
			return "", nil, err
		}
		defer root.Close()
		if err := tree.Add(root); err != nil {
			return "", nil, err
		}
	}
	if s.task.Workdir != nil && d.containers[0] == s.task.Output.Containers[0] {
		root, err := s.addWorkdir(tree)
		if err != nil {
			return "", nil, err
		}
		defer root.Close()
	}
	toSecret := d.place.Scheme == location.Secret
	switch {
	case len(tree.Files) > 0:
	case tree.Lost:
		return "", nil, fmt.Errorf("%s holds only what cannot be saved: %s", protocol.OutputsDir, strings.Join(tree.Skipped, ", "))
	// Every member may make a folder that only one fills, and the others must not claim the place for it.
	case len(tree.Folders)+len(tree.Links) == 0 || toSecret || !s.ownsPlace():
		if unsaved := append(tree.Skipped, emptyFolders(tree)...); len(unsaved) > 0 {
			summary = protocol.OutputsDir + " holds only " + strings.Join(unsaved, ", ")
		}
		return summary, nil, s.saveNothing(ctx, d)
	}

	receipt = &protocol.Receipt{}
	shown := d.place
	shown.Query = ""
	if toSecret {
		*receipt, err = publish(ctx, s.task.Output, d.containers[0], tree)
		shown.Bucket = receipt.Secret
		tree.Skipped = append(tree.Skipped, beyondSecrets(tree)...)
	} else {
		err = s.withRenewal(ctx, d.place, func(place result.Place) error { return s.upload(ctx, d, place, tree) })
	}
	summary = fmt.Sprintf("%s (%d bytes) to %s", count(len(tree.Files), "file"), tree.Size(), shown)
	if len(tree.Skipped) > 0 {
		summary += ", and left out " + strings.Join(tree.Skipped, ", ")
	}
	return summary, receipt, err
}

// addWorkdir adds the new files of the programs' working folder. The caller closes that.
func (s *saver) addWorkdir(tree *result.Tree) (*os.Root, error) {
	folder, err := workdir.Open(*s.task.Workdir)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(folder.Path)
	if err != nil {
		return nil, err
	}
	tree.AddSome(root, slices.Sorted(maps.Keys(folder.NewFiles())), protocol.WorkdirFolder)
	if crowding := folder.Crowding(); crowding != "" {
		tree.Skipped = append(tree.Skipped, crowding)
	}
	return root, nil
}

func emptyFolders(tree *result.Tree) (names []string) {
	for _, f := range tree.Folders {
		names = append(names, f.Path+" (an empty folder)")
	}
	return names
}

// ownsPlace reports whether no other member saves to the same place.
func (s *saver) ownsPlace() bool {
	members := 0
	for _, role := range s.writer().Roles {
		members += role.Members
	}
	return s.task.Output.To.PerMember() || members == 1
}

func (s *saver) writer() protocol.Writer { return *cmp.Or(s.signal.Writer, &protocol.Writer{}) }

// about returns the manifest without its list of files.
func (s *saver) about() result.Manifest {
	o := result.OriginOf(s.writer())
	o.Job = s.id.Job
	o.Namespace = s.task.Namespace
	o.Pod = s.id.Pod
	o.Outcome = result.OutcomeOf(s.signal.Save)
	o.Ungated = cmp.Or(o.Ungated, s.started.UTC())
	o.Depth = s.task.Output.To.Depth()
	o.Places = len(s.destinations())
	// In a place that members share, only one of them saves.
	o.Roles = slices.Clone(o.Roles)
	if !s.task.Output.To.PerMember() {
		for i := range o.Roles {
			o.Roles[i].Members = 0
		}
	}
	return result.Manifest{Origin: o, ExitCodes: cmp.Or(s.signal.Save, &protocol.Save{}).ExitCodes}
}

func (s *saver) saveNothing(ctx context.Context, d destination) error {
	if d.place.Scheme == location.Secret || !s.task.Output.To.PerMember() {
		return nil
	}
	return s.withRenewal(ctx, d.place, func(place result.Place) error { return place.SaveNothing(ctx, s.about()) })
}

func (s *saver) upload(ctx context.Context, d destination, place result.Place, tree *result.Tree) error {
	slog.Info("saving", "path", place.Path, "files", len(tree.Files), "bytes", tree.Size())
	return s.sparingTheLastMoment(ctx, func(ctx context.Context) error {
		err := place.Save(ctx, tree, s.about(), s.writer())
		s.warnOfStore(d.place)
		return err
	})
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
