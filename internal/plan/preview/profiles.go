package preview

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/mutate"
)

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
