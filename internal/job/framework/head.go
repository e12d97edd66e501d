package framework

import (
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/protocol"
)

// withHead returns a framework in which one role listens on a port, and the others wait for that and are told where it is.
func withHead(name, head string, port int32, variables func(address string) map[string]string) Framework {
	return Framework{
		Name: name,
		Defaults: func(s *job.Settings, _ *corev1.PodSpec) {
			if s.Role != head {
				waitFor(s, head)
			}
		},
		Listens: func(_ *protocol.PodSettings, role string) int32 {
			if role == head {
				return port
			}
			return 0
		},
		Shared: func(peers []Peer) Shared {
			for _, p := range peers {
				if p.Role == head {
					return Shared{Env: variables(p.address(int(port)))}
				}
			}
			return Shared{}
		},
	}
}
