package framework

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/protocol"
)

const tensorflowPort = 2222

var tensorflowRoles = []string{"chief", "worker", "ps", "evaluator"}

var tensorflow = Framework{
	Name:     "tensorflow",
	Numbered: true,
	Defaults: func(s *job.Settings, _ *corev1.PodSpec) {
		if !slices.Contains(tensorflowRoles, s.Role) {
			s.Faults.Add(job.RoleLabel, s.Role, "TensorFlow has no such task type; write one of "+strings.Join(tensorflowRoles, ", "))
		}
		waitFor(s, "")
	},
	// The kubelet joins the shared half to the pod's own, so no pod stores the whole cluster.
	Env: func(int) []corev1.EnvVar {
		return []corev1.EnvVar{{
			Name:  "TF_CONFIG",
			Value: `{"cluster":$(JOBWIRE_TF_CLUSTER),"task":{"type":"$(JOBWIRE_ROLE)","index":$(JOBWIRE_INDEX)}}`,
		}}
	},
	Shared: func(peers []Peer) Shared {
		cluster := map[string][]string{}
		for _, p := range peers {
			// An evaluator serves nothing, and the others must not wait for it.
			if p.Role != "evaluator" {
				cluster[p.Role] = append(cluster[p.Role], p.address(tensorflowPort))
			}
		}
		return Shared{Env: map[string]string{"JOBWIRE_TF_CLUSTER": protocol.Encode(cluster)}}
	},
}
