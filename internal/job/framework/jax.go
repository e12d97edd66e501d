package framework

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

const jaxPort = 1234

var jax = Framework{
	Name:     "jax",
	Numbered: true,
	Resizes:  true,
	Defaults: waitForPeers,
	Env:      func(int) []corev1.EnvVar { return []corev1.EnvVar{rankIn("jax", "JAX_PROCESS_ID")} },
	Shared: func(peers []Peer) Shared {
		return Shared{Env: map[string]string{
			"JAX_COORDINATOR_ADDRESS": peers[0].address(jaxPort),
			"JAX_NUM_PROCESSES":       strconv.Itoa(len(peers)),
		}}
	},
}
