package framework

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

const pytorchPort = "29500"

// torchrun takes each of its flags from PET_<FLAG>; Lightning reads NODE_RANK and PL_TRAINER_NUM_NODES; init_process_group reads the others.
var pytorch = Framework{Name: "pytorch", Numbered: true, Resizes: true, Slotted: true, Torch: true, Defaults: waitForPeers, Env: torchEnv("pytorch"), Shared: torchShared}

func torchEnv(framework string) func(slots int) []corev1.EnvVar {
	return func(slots int) []corev1.EnvVar {
		env := []corev1.EnvVar{
			rankIn(framework, "PET_NODE_RANK"),
			rankIn(framework, "NODE_RANK"),
			rankIn(framework, "RANK"),
			{Name: "PET_NPROC_PER_NODE", Value: strconv.Itoa(slots)},
		}
		// Accelerate is distributed only with LOCAL_RANK. With it, Lightning would not start a pod's other processes.
		if slots == 1 {
			env = append(env, corev1.EnvVar{Name: "LOCAL_RANK", Value: "0"}, corev1.EnvVar{Name: "LOCAL_WORLD_SIZE", Value: "1"})
		}
		return env
	}
}

func torchShared(peers []Peer) Shared {
	size := strconv.Itoa(len(peers))
	leader := peers[0].FQDN
	return Shared{Env: map[string]string{
		"PET_NNODES":           size,
		"PET_MASTER_ADDR":      leader,
		"PET_MASTER_PORT":      pytorchPort,
		"PL_TRAINER_NUM_NODES": size,
		"WORLD_SIZE":           size,
		"MASTER_ADDR":          leader,
		"MASTER_PORT":          pytorchPort,
	}}
}
