package observe

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/roster"
)

// facts asks the API server, because users' objects carry no label of ours and are not cached.
// It serves one plan, which is void if err is set.
type facts struct {
	*Observer
	ctx       context.Context
	namespace string
	exists    map[roster.Need]bool
	services  map[string]*corev1.Service
	err       error
}

var _ roster.Facts = (*facts)(nil)

func (f *facts) get(name string, object client.Object) bool {
	err := f.Live.Get(f.ctx, types.NamespacedName{Namespace: f.namespace, Name: name}, object)
	f.err = cmp.Or(f.err, client.IgnoreNotFound(err))
	return err == nil
}

func (f *facts) Exists(need roster.Need) bool {
	exists, known := f.exists[need]
	if !known {
		metadata := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: need.Kind}}
		exists = (f.NoSecrets && need.Kind == "Secret") || f.get(need.Name, metadata)
		f.exists[need] = exists
	}
	return exists
}

func (f *facts) Service(name string) *corev1.Service {
	if _, known := f.services[name]; !known {
		if f.services[name] = (&corev1.Service{}); !f.get(name, f.services[name]) {
			f.services[name] = nil
		}
	}
	return f.services[name]
}

func (f *facts) Addresses(service string) map[string][]string {
	var slices discoveryv1.EndpointSliceList
	if err := f.Live.List(f.ctx, &slices, client.InNamespace(f.namespace), client.MatchingLabels{discoveryv1.LabelServiceName: service}); err != nil {
		f.err = cmp.Or(f.err, fmt.Errorf("listing the endpoints of Service %s: %w", service, err))
	}
	addresses := map[string][]string{}
	for _, slice := range slices.Items {
		for _, endpoint := range slice.Endpoints {
			if ready := endpoint.Conditions.Ready; endpoint.Hostname != nil && (ready == nil || *ready) {
				addresses[*endpoint.Hostname] = append(addresses[*endpoint.Hostname], endpoint.Addresses...)
			}
		}
	}
	return addresses
}

func (f *facts) CA() string { return f.Observer.CA() }
