// Package preview shows what would become of a workload, with the code that the cluster runs.
package preview

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/mutate"
)

// Admitted is a workload's first pod after admission.
type Admitted struct {
	mutate.Result
	Pod      *corev1.Pod
	Settings *protocol.PodSettings
	// Owner is nil for a bare pod.
	Owner *workload.Workload
}

// Admit wires the first pod of an object. It returns nil if the object leads to no labelled pod.
func Admit(object workload.Object, options mutate.Options, namespace mutate.Namespace) (*Admitted, error) {
	pod := workload.FirstPod(object)
	if pod == nil {
		return nil, nil
	}
	if _, labelled := pod.Labels[job.NameLabel]; !labelled {
		return nil, nil
	}
	result, err := mutate.Pod(pod, options, namespace)
	if err != nil {
		return nil, err
	}
	settings, err := protocol.ParsePodSettings(pod.Annotations[protocol.SettingsAnnotation])
	if err != nil {
		return nil, err
	}
	admitted := &Admitted{Result: result, Pod: pod, Settings: settings, Owner: workload.Of(object)}
	if owner := admitted.Owner; owner != nil {
		admitted.Warnings = slices.Concat(admitted.Warnings, owner.Warnings(pod.Labels[protocol.CanonicalRoleLabel], settings))
		faults := owner.Check(settings)
		job.CheckFQDN(&faults, &pod.Spec, owner.LongestHostname(pod.Spec.Hostname), pod.Namespace, cmp.Or(options.ClusterDomain, job.DefaultClusterDomain))
		if len(faults) > 0 {
			return nil, faults
		}
	}
	return admitted, nil
}

// Faults returns the separate faults in an error of Admit's.
func Faults(err error) []string {
	if faults, ok := errors.AsType[job.Faults](err); ok {
		return faults
	}
	return []string{err.Error()}
}

// Misplaced warns of jobwire's keys that are on a workload and not in its pod template, where alone they count.
func Misplaced(object workload.Object) []string {
	w := workload.Of(object)
	if w == nil {
		return nil
	}
	var warnings []string
	for _, pair := range [][2]map[string]string{{object.GetLabels(), w.Template.Labels}, {object.GetAnnotations(), w.Template.Annotations}} {
		for _, key := range slices.Sorted(maps.Keys(pair[0])) {
			if _, inTemplate := pair[1][key]; strings.HasPrefix(key, job.Prefix) && !inTemplate {
				warnings = append(warnings, key+" has no effect on the workload itself; move it to the metadata of the pod template")
			}
		}
	}
	return warnings
}

// ProfileKey returns where the profile is that a pod in a namespace calls name.
func ProfileKey(home, namespace, name string) types.NamespacedName {
	if short, shared := strings.CutPrefix(name, job.SharedProfile); shared {
		return types.NamespacedName{Namespace: home, Name: short}
	}
	return types.NamespacedName{Namespace: namespace, Name: name}
}

// ParseProfile reads a ConfigMap, which must say that it is a profile.
func ParseProfile(configMap *corev1.ConfigMap) (*mutate.Profile, error) {
	if _, labelled := configMap.Labels[job.ProfileLabel]; !labelled {
		return nil, fmt.Errorf("the ConfigMap %q is no profile; give it the label %s", configMap.Name, job.ProfileLabel)
	}
	return mutate.ParseProfile(configMap)
}
