package mutate

import (
	"slices"
	"strings"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/protocol"
)

const labelsPath, annotationsPath = "/metadata/labels", "/metadata/annotations"

// addMembership records what the controller needs to know about the pod.
func addMembership(w *wiring) {
	w.setKey(labelsPath, &w.pod.Labels, job.IDLabel, w.settings.ID)
	w.setKey(labelsPath, &w.pod.Labels, protocol.CanonicalRoleLabel, w.settings.Role)
	w.annotate(protocol.SettingsAnnotation, protocol.Encode(w.settings.PodSettings))
}

func (w *wiring) annotate(key, value string) {
	w.setKey(annotationsPath, &w.pod.Annotations, key, value)
}

// resetState drops the rank and signals that a copied or restored pod brings along.
func resetState(w *wiring) {
	for _, key := range stateKeys(w.pod.Labels) {
		w.removeKey(labelsPath, w.pod.Labels, key)
	}
	for _, key := range stateKeys(w.pod.Annotations) {
		w.removeKey(annotationsPath, w.pod.Annotations, key)
	}
}

func stateKeys(values map[string]string) []string {
	var keys []string
	for key := range values {
		if strings.HasPrefix(key, protocol.StatusPrefix) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}
