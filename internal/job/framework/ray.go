package framework

import (
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
)

const (
	rayPort = 6379
	rayHead = "head"
)

var ray = Framework{
	Name: "ray",
	Defaults: func(s *job.Settings, _ *corev1.PodSpec) {
		if s.Role != rayHead {
			waitFor(s, rayHead)
		}
	},
	Listens: func(role string) int32 {
		if role == rayHead {
			return rayPort
		}
		return 0
	},
	Shared: func(peers []Peer) Shared {
		for _, p := range peers {
			if p.Role == rayHead {
				return Shared{Env: map[string]string{"RAY_ADDRESS": p.address(rayPort)}}
			}
		}
		return Shared{}
	},
}
