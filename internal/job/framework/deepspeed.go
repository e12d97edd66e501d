package framework

import (
	"fmt"
	"strings"

	"jobwire.io/jobwire/internal/protocol"
)

// Every pod runs "deepspeed", which counts the processes in its hostfile and starts its own pod's.
var deepspeed = Framework{
	Name: "deepspeed", Numbered: true, Resizes: true, Slotted: true, Defaults: waitForPeers, Env: torchEnv("deepspeed"), Launcher: protocol.DeepSpeed, FilesDir: "/job",
	Shared: func(peers []Peer) Shared {
		var hosts strings.Builder
		for _, p := range peers {
			fmt.Fprintf(&hosts, "%s slots=%d\n", p.FQDN, p.Slots)
		}
		return Shared{Env: torchShared(peers).Env, Files: map[string]string{"hostfile": hosts.String()}}
	},
}
