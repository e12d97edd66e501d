// Package preview shows what would become of a workload, with the code that the cluster runs.
package preview

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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

// Admit wires the first labelled pod of an object, or of each part of a set.
func Admit(object workload.Object, options mutate.Options, namespace mutate.Namespace) (all []*Admitted, err error) {
	set, err := workload.SetOf(object, protocol.Membership{})
	if err != nil {
		return nil, err
	}
	var faults job.Faults
	if set == nil {
		admitted, err := admit(object, workload.Of(object), options, namespace)
		if admitted == nil {
			return nil, err
		}
		all = append(all, admitted)
	}
	for _, part := range cmp.Or(set, &workload.Set{}).Parts {
		if admitted, err := AdmitPart(set, part, options, namespace); err != nil {
			for _, fault := range Faults(err) {
				faults = append(faults, part.Name+": "+fault)
			}
		} else if admitted != nil {
			all = append(all, admitted)
		}
	}
	for _, admitted := range all {
		admitted.Warnings = append(admitted.Warnings, beyondQuota(object, admitted.Pod)...)
	}
	return all, faults.Err()
}

// CheckNew refuses what only a workload that exists already may go on with.
func CheckNew(all []*Admitted) error {
	members := map[string]int{}
	for _, part := range all {
		members[part.Settings.Checkpoint] += max(cmp.Or(part.Owner, &workload.Workload{}).Size, 1)
	}
	var faults job.Faults
	if slices.ContainsFunc(all, func(part *Admitted) bool { return part.Settings.UncountedDevices }) {
		return job.Faults{job.SlotsAdvice}
	}
	for _, part := range all {
		if s := part.Settings; s.Unshared && (members[s.Checkpoint] > 1 || len(s.Roles) > 1) && len(faults) == 0 {
			faults.Add(job.Prefix+"checkpoint", s.Checkpoint, "several members share this checkpoint, and each would have a disk of its own, on which a program that reads another's files goes wrong in silence; "+
				"set jobwire.io/checkpoint-volume to a claim that they share, as in pvc://CLAIM, or to "+job.PerPod+" if no member reads another's files before a restart")
		}
	}
	return faults.Err()
}

// AdmitPart returns nil for a part whose pods have no label.
func AdmitPart(set *workload.Set, part workload.Part, options mutate.Options, namespace mutate.Namespace) (*Admitted, error) {
	owner := workload.Of(part.First)
	if _, id := set.Role(part); id != "" {
		owner = set.Workload(part, nil)
	}
	return admit(part.First, owner, options, namespace)
}

func admit(object workload.Object, owner *workload.Workload, options mutate.Options, namespace mutate.Namespace) (*Admitted, error) {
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
	admitted := &Admitted{Result: result, Pod: pod, Settings: settings, Owner: owner}
	if owner != nil {
		admitted.Warnings = slices.Concat(admitted.Warnings, owner.Warnings(pod.Labels[protocol.CanonicalRoleLabel], settings))
		faults := owner.Check(pod.Labels[protocol.CanonicalRoleLabel], settings)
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

// Templates returns the pod templates of a workload, or of a set's parts.
func Templates(object workload.Object) (templates []*corev1.PodTemplateSpec) {
	if w := workload.Of(object); w != nil {
		return []*corev1.PodTemplateSpec{w.Template}
	}
	// Admit tells of a set that cannot be read.
	if set, _ := workload.SetOf(object, protocol.Membership{}); set != nil {
		for _, part := range set.Parts {
			templates = append(templates, workload.Of(part.First).Template)
		}
	}
	return templates
}

// Misplaced warns of jobwire's keys that are on a workload and not in its pod template, where alone they count.
func Misplaced(object workload.Object) (warnings []string) {
	templates := Templates(object)
	for _, keysOf := range []func(metav1.Object) map[string]string{metav1.Object.GetLabels, metav1.Object.GetAnnotations} {
		for _, key := range slices.Sorted(maps.Keys(keysOf(object))) {
			inTemplate := slices.ContainsFunc(templates, func(t *corev1.PodTemplateSpec) bool { _, has := keysOf(t)[key]; return has })
			if strings.HasPrefix(key, job.Prefix) && len(templates) > 0 && !inTemplate {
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
