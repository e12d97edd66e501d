package framework

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

const pytorchPort = "29500"

// torchrun takes each of its flags from PET_<FLAG>; init_process_group reads the others.
var pytorch = Framework{
	Name:     "pytorch",
	Defaults: waitForPeers,
	Env: func(slots int) []corev1.EnvVar {
		return []corev1.EnvVar{
			rankIn("pytorch", "PET_NODE_RANK"),
			rankIn("pytorch", "RANK"),
			{Name: "PET_NPROC_PER_NODE", Value: strconv.Itoa(slots)},
		}
	},
	Shared: func(peers []Peer) Shared {
		size, leader := strconv.Itoa(len(peers)), peers[0].FQDN
		return Shared{Env: map[string]string{
			"PET_NNODES":      size,
			"PET_MASTER_ADDR": leader,
			"PET_MASTER_PORT": pytorchPort,
			"WORLD_SIZE":      size,
			"MASTER_ADDR":     leader,
			"MASTER_PORT":     pytorchPort,
		}}
	},
}
