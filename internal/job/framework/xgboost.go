package framework

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// The lowest rank runs the tracker, through which the others find each other.
var xgboost = Framework{
	Name: "xgboost", Numbered: true, Resizes: true, Defaults: waitForPeers,
	Env: func(int) []corev1.EnvVar { return []corev1.EnvVar{rankIn("xgboost", "DMLC_TASK_ID")} },
	Shared: func(peers []Peer) Shared {
		return Shared{Env: map[string]string{"DMLC_TRACKER_URI": peers[0].FQDN, "DMLC_TRACKER_PORT": "9091", "DMLC_NUM_WORKER": strconv.Itoa(len(peers))}}
	},
}
