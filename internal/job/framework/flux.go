package framework

import (
	"fmt"
	"path"
	"strings"

	"jobwire.io/jobwire/internal/protocol"
)

const fluxPort = 8050

var flux = Framework{
	Name:     "flux",
	Numbered: true,
	Keyed:    true,
	Brokered: true,
	FilesDir: protocol.HostsDir,
	Defaults: waitForPeers,
	Shared: func(peers []Peer) Shared {
		var config strings.Builder
		fmt.Fprintf(&config, "[resource]\npath = %q\n\n", protocol.FluxResources)
		fmt.Fprintf(&config, "[bootstrap]\ncurve_cert = %q\n", protocol.FluxCertificate)
		fmt.Fprintf(&config, "default_bind = \"tcp://*:%d\"\nhosts = [\n", fluxPort)
		hostnames := make([]string, len(peers))
		for i, p := range peers {
			// A broker finds its rank by its bare hostname.
			hostnames[i], _, _ = strings.Cut(p.Host, ".")
			fmt.Fprintf(&config, "  {host = %q, connect = \"tcp://%s\"},\n", hostnames[i], p.address(fluxPort))
		}
		config.WriteString("]\n")
		return Shared{Files: map[string]string{path.Base(protocol.FluxConfig): config.String(), path.Base(protocol.FluxHosts): strings.Join(hostnames, ",")}}
	},
}
