package framework

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// Lightning starts a pod's other processes itself. They would inherit RANK, and all take themselves for the same one.
// Its Trainer takes each argument from PL_TRAINER_<NAME>, and Fabric from LT_<NAME>.
var lightning = Framework{
	Name: "lightning", Numbered: true, Resizes: true, Defaults: waitForPeers,
	Env: func(slots int) []corev1.EnvVar {
		env := []corev1.EnvVar{rankIn("lightning", "NODE_RANK")}
		// Otherwise it takes every GPU that it finds, whether or not the pod's limits show them.
		if slots > 1 {
			env = append(env, corev1.EnvVar{Name: "PL_TRAINER_DEVICES", Value: strconv.Itoa(slots)}, corev1.EnvVar{Name: "LT_DEVICES", Value: strconv.Itoa(slots)})
		}
		return env
	},
	Shared: func(peers []Peer) Shared {
		size := strconv.Itoa(len(peers))
		return Shared{Env: map[string]string{"PL_TRAINER_NUM_NODES": size, "LT_NUM_NODES": size, "MASTER_ADDR": peers[0].FQDN, "MASTER_PORT": pytorchPort}}
	},
}
