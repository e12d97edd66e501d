package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/result"
)

// source is a result, and the subfolder for it.
type source struct {
	from   location.Location
	folder string
	// author and digest are what the result must have, if a job was named.
	author *protocol.Author
	digest string
	// succeeded refuses all but the whole result of a run that succeeded.
	succeeded bool
	// committer is the pod that writes a checkpoint, if a job with pods was named.
	committer *corev1.Pod
}

// outputsOf finds where the pods of a job's newest run have saved.
func (d *downloader) outputsOf(ctx context.Context, name string) ([]source, result.Choice, error) {
	pods, err := d.cluster.podsOf(ctx, name, "; once they are gone, name the output's URL")
	if err != nil {
		return nil, result.Choice{}, err
	}
	sources, choice, err := sourcesOf(pods)
	if err == nil && len(sources) == 0 {
		err = fmt.Errorf("no pod of the job %q has saved anything; see: jobwire status %[1]s", name)
	}
	return sources, choice, err
}

// sourcesOf chooses among what pods say they have saved as a reader of the store would.
func sourcesOf(pods []corev1.Pod) (sources []source, choice result.Choice, err error) {
	// Newest first, since a retry replaces what an earlier pod saved.
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	var entries []result.Entry
	byFolder := map[string]source{}
	places := map[location.Location]bool{}
	for i := range pods {
		pod := facts.NewPod(&pods[i], nil, "")
		outcome := pod.Outcome()
		writer := pod.Signal().Writer
		if outcome == nil || outcome.ExitCode != 0 || writer == nil {
			continue
		}
		origin := result.OriginOf(*writer)
		origin.Job = pod.Labels[job.IDLabel]
		origin.Pod = pod.Name
		origin.Depth = 2
		origin.Outcome = result.OutcomeOf(pod.Signal().Save)
		origin.SavedAt = outcome.At
		destinations := facts.Destinations(pod.Pod)
		saved := outcome.Completed(destinations).Saved
		for _, container := range slices.Sorted(maps.Keys(destinations)) {
			receipt, has := saved[container]
			s := source{from: destinations[container], folder: facts.MemberName(pod.Pod) + "/" + container, author: &writer.Author, digest: receipt.Digest}
			s.from.Bucket = cmp.Or(receipt.Secret, s.from.Bucket)
			entry := result.Entry{Origin: &origin, Folder: s.folder, State: result.Empty}
			if _, taken := byFolder[s.folder]; has && !taken && !places[s.from] {
				byFolder[s.folder] = s
				places[s.from] = true
				entry.State = result.Whole
			}
			if entry.State == result.Whole || origin.Outcome == result.Succeeded {
				entries = append(entries, entry)
			}
		}
	}
	choice, err = result.Choose(entries, "")
	if err != nil {
		return nil, choice, err
	}
	for _, entry := range choice.Entries {
		s := byFolder[entry.Folder]
		s.from, err = trusted(s.from)
		if err != nil {
			return nil, choice, err
		}
		sources = append(sources, s)
	}
	slices.SortFunc(sources, func(a, b source) int { return strings.Compare(a.folder, b.folder) })
	return sources, choice, nil
}

// trusted makes a URL from a pod safe to use: whoever can create a pod must not get to say where the user's credentials go.
func trusted(from location.Location) (location.Location, error) {
	safe, variable := withOwnEndpoint(from)
	if variable != "" {
		return from, fmt.Errorf("the pod saved to %q, which names its own endpoint, and your credentials go only where you send them; set %s, or if you trust that URL, give it in place of the job",
			from, variable)
	}
	return safe, nil
}

// withOwnEndpoint leaves the endpoint of a URL to the user's environment. If that has none, it returns the variable to set.
func withOwnEndpoint(from location.Location) (_ location.Location, missing string) {
	routes, variables := from.Routes()
	parameters := from.Parameters()
	if !slices.ContainsFunc(routes, parameters.Has) {
		return from, ""
	}
	if !slices.ContainsFunc(variables, func(name string) bool { return os.Getenv(name) != "" }) {
		return from, variables[0]
	}
	for _, name := range routes {
		parameters.Del(name)
	}
	from.Query = parameters.Encode()
	return from, ""
}
