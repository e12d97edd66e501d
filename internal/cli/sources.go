package cli

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/roster"
	"jobwire.io/jobwire/internal/wire"
)

// source is a result, and the subfolder for it.
type source struct {
	from   location.Location
	folder string
}

// outputsOf finds where a job's pods have saved.
func (d *downloader) outputsOf(ctx context.Context, name string) ([]source, error) {
	api, namespace, err := d.cluster.connect()
	if err != nil {
		return nil, err
	}
	var pods corev1.PodList
	if err := api.List(ctx, &pods, client.InNamespace(namespace), client.MatchingLabels{job.IDLabel: job.ID(name, name)}); err != nil {
		return nil, err
	}
	if len(pods.Items) == 0 {
		return nil, fmt.Errorf("the namespace %q has no pods of a job %q; once they are gone, name the output's URL", namespace, name)
	}
	// Newest first, since a retry replaces what an earlier pod saved.
	slices.SortFunc(pods.Items, func(a, b corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	var sources []source
	for i := range pods.Items {
		for _, s := range savedBy(roster.NewPod(&pods.Items[i], nil, "")) {
			if s.from, err = trusted(s.from); err != nil {
				return nil, err
			}
			if !slices.ContainsFunc(sources, func(other source) bool { return other.from == s.from || other.folder == s.folder }) {
				sources = append(sources, s)
			}
		}
	}
	if len(sources) == 0 {
		return nil, fmt.Errorf("no pod of the job %q has saved anything; see: jobwire status %[1]s", name)
	}
	slices.SortFunc(sources, func(a, b source) int { return strings.Compare(a.folder, b.folder) })
	return sources, nil
}

func savedBy(pod *roster.Pod) []source {
	outcome := pod.Outcome()
	if outcome == nil || !strings.HasPrefix(outcome.Message, wire.MessagePrefix+wire.SavedPrefix) {
		return nil
	}
	var sources []source
	places := roster.Destinations(pod.Pod)
	for _, container := range slices.Sorted(maps.Keys(places)) {
		place := places[container]
		bare := location.Location{Scheme: place.Scheme, Bucket: place.Bucket, Path: place.Path}
		// The message names each place that was written, and a Secret with its version. It may have been cut short.
		named := regexp.MustCompile(` to ` + regexp.QuoteMeta(bare.String()) + `(-v\d+)?([;,]|$)`).FindStringSubmatch(outcome.Message)
		if named == nil && len(outcome.Message) < wire.MaxMessage {
			continue
		}
		if named != nil && place.Scheme == location.Secret {
			place.Bucket += named[1]
		}
		sources = append(sources, source{place, filepath.Join(roster.MemberName(pod.Pod), container)})
	}
	return sources
}

// routes are the parameters that decide where credentials are sent, and the variables by which the user decides it.
var routes = map[string]struct{ parameters, variables []string }{
	location.S3:    {[]string{"endpoint", "disable_https", "hostname_immutable"}, []string{"AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"}},
	location.Azure: {[]string{"storage_account", "domain", "protocol", "localemu"}, []string{"AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_CONNECTION_STRING"}},
}

// trusted makes a URL from a pod safe to use: whoever can create a pod must not get to say where the user's credentials go.
func trusted(from location.Location) (location.Location, error) {
	route, parameters := routes[from.Scheme], from.Parameters()
	if !slices.ContainsFunc(route.parameters, parameters.Has) {
		return from, nil
	}
	if !slices.ContainsFunc(route.variables, func(name string) bool { return os.Getenv(name) != "" }) {
		return from, fmt.Errorf("the pod saved to %q, which names its own endpoint, and your credentials go only where you send them; set %s, or if you trust that URL, give it in place of the job",
			from, route.variables[0])
	}
	for _, name := range route.parameters {
		parameters.Del(name)
	}
	from.Query = parameters.Encode()
	return from, nil
}
