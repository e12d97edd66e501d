package facts

import (
	"crypto/sha256"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/protocol"
)

// maxCommits is the most inputs that a pod can have.
const maxCommits = 256

// AgreedCommit is the one at which a run reads a revision on the Hub.
type AgreedCommit struct {
	// Key is a digest of the run and the revision.
	Key    string `json:"key"`
	Commit string `json:"commit"`
}

// Agree returns the commit that a pod's run uses, and reports whether the pod is the first to name one.
// A rollout looks the revision up again, since a server's run never ends.
func (s *State) Agree(pod *corev1.Pod, found protocol.HubCommit) (commit string, isNew bool) {
	template := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] + pod.Labels[appsv1.ControllerRevisionHashLabelKey]
	key := fmt.Sprintf("%.12x", sha256.Sum256([]byte(pod.Annotations[protocol.RunAnnotation]+" "+template+" "+found.Revision)))
	if i := slices.IndexFunc(s.Commits, func(c AgreedCommit) bool { return c.Key == key }); i >= 0 {
		return s.Commits[i].Commit, false
	}
	s.Commits = append(s.Commits[max(len(s.Commits)+1-maxCommits, 0):], AgreedCommit{key, found.Commit})
	return found.Commit, true
}
