package observe

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/moves"
)

// answer reads the objects that facts.Questions names from the API server. They are users' own, so no cache holds them.
func (o *Observer) answer(ctx context.Context, j *Observation) error {
	questions := j.Questions()
	j.Absent = map[facts.Need]bool{}
	j.Services = map[string]*corev1.Service{}
	j.Published = map[string]map[string][]string{}
	j.NotReady = map[string]bool{}
	var failures []error
	exists := func(name string, object client.Object) bool {
		err := o.Live.Get(ctx, types.NamespacedName{Namespace: j.Namespace, Name: name}, object)
		failures = append(failures, client.IgnoreNotFound(err))
		return err == nil
	}
	for _, need := range questions.Needs {
		metadata := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: need.Kind}}
		j.Absent[need] = (!o.NoSecrets || need.Kind != "Secret") && !exists(need.Name, metadata)
	}
	for _, name := range questions.Services {
		if service := (&corev1.Service{}); exists(name, service) {
			j.Services[name] = service
		}
	}
	for _, name := range questions.Published {
		var list discoveryv1.EndpointSliceList
		failures = append(failures, o.Live.List(ctx, &list, client.InNamespace(j.Namespace), client.MatchingLabels{discoveryv1.LabelServiceName: name}))
		j.Published[name] = addresses(list.Items)
	}
	for _, name := range questions.Nodes {
		if node := (&corev1.Node{}); o.SeesNodes {
			err := o.Live.Get(ctx, types.NamespacedName{Name: name}, node)
			failures = append(failures, client.IgnoreNotFound(err))
			j.NotReady[name] = !moves.IsReady(node)
		}
	}
	if questions.Budgets {
		var list policyv1.PodDisruptionBudgetList
		failures = append(failures, o.Live.List(ctx, &list, client.InNamespace(j.Namespace)))
		j.Budgets = list.Items
	}
	return cmp.Or(failures...)
}

// addresses returns a Service's published addresses, by hostname.
func addresses(list []discoveryv1.EndpointSlice) map[string][]string {
	found := map[string][]string{}
	for _, slice := range list {
		for _, endpoint := range slice.Endpoints {
			if ready := endpoint.Conditions.Ready; endpoint.Hostname != nil && (ready == nil || *ready) {
				found[*endpoint.Hostname] = append(found[*endpoint.Hostname], endpoint.Addresses...)
			}
		}
	}
	return found
}
