package mutate

import (
	"cmp"
	"slices"

	"jobwire.io/jobwire/internal/job/workload"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/framework"
	"jobwire.io/jobwire/internal/protocol"
)

func addFrameworks(w *wiring) {
	s := w.settings
	for _, f := range w.frameworks {
		for _, c := range w.wired {
			if f.Env != nil {
				w.addEnv(c, f.Env(cmp.Or(s.Slots, accelerators(c), 1))...)
			}
			w.addEnvFrom(c, job.Part(job.Env(s.ID), f.Name))
			// With a command, the wrapper looks at the devices themselves.
			if f.Torch && len(c.Command) == 0 && !w.mayHaveDevices(c) {
				w.addEnv(c, corev1.EnvVar{Name: protocol.AccelerateCPUVariable, Value: "true"})
			}
		}
		if f.Listens != nil {
			addReadiness(w, f.Listens(&s.PodSettings, s.Role))
		}
		if f.Brokered {
			w.mount(w.programs()[0], secretVolume(protocol.KeyVolume, protocol.KeyDir, job.Key(s.ID)), scratch(protocol.RunVolume, protocol.RunDir))
		}
		if f.Launches {
			addLaunching(w)
		}
	}
	if len(w.frameworks) > 0 {
		s.Slots = cmp.Or(s.Slots, accelerators(w.programs()[0]), 1)
	}
}

func addReadiness(w *wiring, port int32) {
	if main := w.programs()[0]; port != 0 && main.ReadinessProbe == nil {
		set(&w.patch, main.path+"/readinessProbe", &main.ReadinessProbe, &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(port)}},
			PeriodSeconds: 1,
		})
	}
}

// addLaunching lets the pod start commands in its peers.
func addLaunching(w *wiring) {
	s := w.settings
	spec := &w.pod.Spec
	for _, c := range w.programs() {
		w.mount(c, w.wrapperVolume(), secretVolume(protocol.KeyVolume, protocol.KeyDir, job.Key(s.ID)))
	}
	// MPICH's processes call back to the launcher by its bare hostname.
	subdomain := cmp.Or(workload.Subdomain(w.pod), framework.Subdomain(s.ID, w.frameworks))
	search := subdomain + "." + w.pod.Namespace + ".svc." + w.options.ClusterDomain
	if spec.DNSConfig == nil {
		set(&w.patch, "/spec/dnsConfig", &spec.DNSConfig, &corev1.PodDNSConfig{Searches: []string{search}})
	} else if !slices.Contains(spec.DNSConfig.Searches, search) {
		extend(&w.patch, "/spec/dnsConfig/searches", &spec.DNSConfig.Searches, search)
	}
}

// serves reports whether the agent in this container accepts commands from a launcher.
func (w *wiring) serves(c container) bool {
	return !c.init && c.Name == w.programs()[0].Name && slices.ContainsFunc(w.frameworks, func(f *framework.Framework) bool {
		return f.Launches && f.Listens(&w.settings.PodSettings, w.settings.Role) != 0
	})
}

// isBrokered reports whether a container's command runs inside a Flux instance.
func (w *wiring) isBrokered(c container) bool {
	return !c.init && c.Name == w.programs()[0].Name && slices.ContainsFunc(w.frameworks, func(f *framework.Framework) bool { return f.Brokered })
}
