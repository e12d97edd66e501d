package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/workload"
)

// This file is for the kinds of other operators, such as PyTorchJob. Their fields have no types here.

func isForeign(raw *unstructured.Unstructured) bool {
	return !scheme.Scheme.Recognizes(raw.GroupVersionKind()) && workload.SetKindOf(raw.GetKind()) == nil
}

// podsOf returns a pod for each pod template of a foreign object that mentions jobwire, at any depth.
func podsOf(raw *unstructured.Unstructured) (pods []*unstructured.Unstructured) {
	visitTemplates(raw.Object["spec"], "", func(template, parent map[string]any, part string) {
		pod := (&unstructured.Unstructured{Object: template}).DeepCopy()
		if mentioned, _ := checkMetadata(pod); !mentioned {
			return
		}
		owner := cmp.Or(raw.GetName(), raw.GetGenerateName()+"xxxxx")
		pod.SetAPIVersion("v1")
		pod.SetKind("Pod")
		pod.SetName(job.Hostname(fmt.Sprint(owner, "-", strings.ToLower(cmp.Or(part, "pod")), "-0")))
		pod.SetNamespace(raw.GetNamespace())
		pod.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: raw.GetAPIVersion(), Kind: raw.GetKind(), Name: owner, UID: types.UID(owner), Controller: new(true)}})
		// Kubeflow's kinds have the policy beside the template. The others' pods are not known to restart for ever.
		spec := pod.Object["spec"].(map[string]any)
		if policy := parent["restartPolicy"]; policy == "Always" || policy == "OnFailure" {
			spec["restartPolicy"] = policy
		} else if spec["restartPolicy"] == nil {
			spec["restartPolicy"] = "Never"
		}
		pods = append(pods, pod)
	})
	return pods
}

// visitTemplates finds the maps with spec.containers. part is the name of the nearest field or item around one.
func visitTemplates(value any, part string, visit func(template, parent map[string]any, part string)) {
	items, _ := value.([]any)
	for i, item := range items {
		fields, _ := item.(map[string]any)
		group, _ := fields["groupName"].(string)
		name, _ := fields["name"].(string)
		visitTemplates(item, cmp.Or(group, name, fmt.Sprint(part, i)), visit)
	}
	fields, _ := value.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		child, _ := fields[name].(map[string]any)
		spec, _ := child["spec"].(map[string]any)
		if spec["containers"] != nil {
			visit(child, fields, part)
		} else {
			visitTemplates(fields[name], strings.TrimSuffix(name, "GroupSpec"), visit)
		}
	}
}

func foreignWarnings(raw *unstructured.Unstructured, origin string, pods int) []string {
	if pods > 0 {
		return []string{fmt.Sprintf("%s: each pod template is shown as one pod, without the names, variables and containers that the operator of %s gives its pods", origin, raw.GetKind())}
	}
	if mentioned, _ := checkMetadata(raw); mentioned {
		return []string{fmt.Sprintf("%s: no pod template of this %s has jobwire's keys; they count only on pods, so put them wherever that kind takes its pods' metadata", origin, raw.GetKind())}
	}
	return nil
}
