package framework

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/protocol"
)

const (
	mpiLauncher = "launcher"
	// MPICH cannot read Open MPI's "slots=", so it has a file of its own.
	openMPIHostfile = "mpi.hostfile"
	mpichHostfile   = "mpich.hostfile"
)

// mpiRoles returns the launcher's role, and the one that it waits for. Volcano's jobs have names of their own, and list the launcher first.
func mpiRoles(s *protocol.PodSettings) (launcher, worker string) {
	namesLauncher := slices.ContainsFunc(s.Roles, func(r protocol.RoleSize) bool { return r.Name == mpiLauncher })
	if slices.Contains(s.Frameworks, volcano.Name) && len(s.Roles) > 1 && !namesLauncher {
		return s.Roles[0].Name, s.Roles[1].Name
	}
	return mpiLauncher, job.DefaultRole
}

var mpi = Framework{
	Name:     "mpi",
	Keyed:    true,
	Launches: true,
	Slotted:  true,
	FilesDir: protocol.HostsDir,
	Defaults: func(s *job.Settings, pod *corev1.PodSpec) {
		switch launcher, worker := mpiRoles(&s.PodSettings); {
		case s.Role == launcher:
			waitFor(s, worker)
		// Workers that restart for ever are a pool, and serve one launcher after another.
		case !s.Has("until") && pod.RestartPolicy != corev1.RestartPolicyAlways:
			s.Until = []string{launcher}
		}
	},
	Listens: func(s *protocol.PodSettings, role string) int32 {
		if launcher, _ := mpiRoles(s); role == launcher {
			return 0
		}
		return protocol.LaunchPort
	},
	Shared: func(peers []Peer) Shared {
		var openMPI, mpich strings.Builder
		for _, p := range peers {
			if !p.IsLauncher {
				fmt.Fprintf(&openMPI, "%s slots=%d\n", p.FQDN, p.Slots)
				fmt.Fprintf(&mpich, "%s:%d\n", p.FQDN, p.Slots)
			}
		}
		return Shared{
			Files: map[string]string{openMPIHostfile: openMPI.String(), mpichHostfile: mpich.String()},
			Env: map[string]string{
				// Open MPI 4.
				"OMPI_MCA_orte_default_hostfile":    protocol.HostsDir + "/" + openMPIHostfile,
				"OMPI_MCA_orte_keep_fqdn_hostnames": "true",
				"OMPI_MCA_plm_rsh_agent":            protocol.RemoteShell,
				// Open MPI 5.
				"PRTE_MCA_prte_default_hostfile":    protocol.HostsDir + "/" + openMPIHostfile,
				"PRTE_MCA_prte_keep_fqdn_hostnames": "true",
				"PRTE_MCA_plm_ssh_agent":            protocol.RemoteShell,
				// Most images run as root, which Open MPI refuses unless it is told twice.
				"OMPI_ALLOW_RUN_AS_ROOT":         "1",
				"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
				// MPICH.
				"HYDRA_HOST_FILE":     protocol.HostsDir + "/" + mpichHostfile,
				"HYDRA_LAUNCHER":      "rsh",
				"HYDRA_LAUNCHER_EXEC": protocol.RemoteShell,
			},
		}
	},
}
