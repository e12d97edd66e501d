package mutate

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/version"
)

// Options are the settings of one installation. The zero value is that of the chart's defaults.
type Options struct {
	// AgentImage runs the added containers. Default: this release's.
	AgentImage string
	// AgentPullPolicy defaults to IfNotPresent.
	AgentPullPolicy corev1.PullPolicy
	// AgentPullSecrets are added to pods that use AgentImage. Default: none.
	AgentPullSecrets []string
	// AgentImageVolume mounts AgentImage as a volume, in place of an init container that copies from it.
	AgentImageVolume bool
	// SidecarCPU and SidecarMemory are for each added sidecar. Default: 250m and 128Mi.
	SidecarCPU, SidecarMemory resource.Quantity
	// ManagerService is the Service that takes secret:// outputs. Default: jobwire.jobwire-system.svc.
	ManagerService string
	// ClusterDomain defaults to cluster.local.
	ClusterDomain string
	// NoNetworkPolicy makes "none" the default of jobwire.io/network-policy.
	NoNetworkPolicy bool
	// NoSecrets refuses what needs the manager to write a Secret.
	NoSecrets bool
	// NoMoves refuses jobwire.io/move-after.
	NoMoves bool
}

var defaultSidecarCPU, defaultSidecarMemory = resource.MustParse("250m"), resource.MustParse("128Mi")

func (o Options) withDefaults() Options {
	o.AgentImage = cmp.Or(o.AgentImage, version.AgentImage())
	o.AgentPullPolicy = cmp.Or(o.AgentPullPolicy, corev1.PullIfNotPresent)
	o.ManagerService = cmp.Or(o.ManagerService, "jobwire.jobwire-system.svc")
	o.ClusterDomain = cmp.Or(o.ClusterDomain, job.DefaultClusterDomain)
	if o.SidecarCPU.IsZero() {
		o.SidecarCPU = defaultSidecarCPU
	}
	if o.SidecarMemory.IsZero() {
		o.SidecarMemory = defaultSidecarMemory
	}
	return o
}

// Namespace is what surrounds a pod. The zero value is a namespace with nothing in it.
type Namespace struct {
	// Profile finds a profile by the name in jobwire.io/profile. It returns nil, nil if there is none.
	Profile func(name string) (*Profile, error)
	// LimitRanges is asked only if a sidecar is added.
	LimitRanges func() []corev1.LimitRange
}
