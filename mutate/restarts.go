package mutate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/framework"
	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/protocol"
)

// attemptsVolume lets the wrapper, and so the program too, report its own job's attempts, and nothing else.
var attemptsVolume = projected(protocol.AttemptsVolume, protocol.AttemptsDir, corev1.VolumeProjection{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{
	Audience: protocol.AttemptsAudience, ExpirationSeconds: new(tokenSeconds), Path: protocol.TokenFile,
}})

func checkRestarts(w *wiring) {
	s := w.settings
	if s.Restarts == nil {
		return
	}
	if w.options.NoSecrets {
		s.Refuse(s.RestartsKey(), "this installation of jobwire has no rights over Secrets, and members know each other by a key that is kept in one; set the chart value rbac.secrets")
	}
	// Nobody needs the name of a Job's only pod. The pod does not show that it is that, so the Job is checked too.
	mayBeAlone := isOfJob(w.pod) && len(s.Roles) <= 1
	if !isIndexed(w.pod) && !mayBeAlone && !framework.IsLauncher(&s.PodSettings, s.Role) {
		s.Refuse(s.RestartsKey(), workload.RenamingAdvice+map[string]string{s.CheckpointKey(): job.SweepAdvice}[s.RestartsKey()])
	}
	for _, c := range w.programs() {
		if c.RestartPolicy != nil {
			s.Refuse(s.RestartsKey(), fmt.Sprintf("the container %q has its own restartPolicy, and would restart alone; use the pod's", c.Name))
		}
		if c.LivenessProbe != nil || c.StartupProbe != nil {
			w.warn(fmt.Sprintf("the container %q is probed while it waits for other members too, and may be killed then; use jobwire.io/stall-timeout in place of liveness and startup probes", c.Name))
		}
	}
}

func addRestarts(w *wiring) {
	s := w.settings
	if s.Restarts == nil {
		return
	}
	s.Restarts.Containers = names(w.programs())
	s.Restarts.Protocol = protocol.PeerProtocol
	s.Reports = true
	for _, c := range w.programs() {
		w.addEnv(c, framework.FromField(protocol.NodeVariable, "spec.nodeName"))
		w.mount(c, secretVolume(protocol.KeyVolume, protocol.KeyDir, job.Key(s.ID)), attemptsVolume, scratch(protocol.RunVolume, protocol.RunDir))
	}
	addEtcHosts(w)
}

// addEtcHosts gives the programs an /etc/hosts that the wrapper can write, whichever user it is.
// The sidecars keep the kubelet's, so that no program can send their credentials elsewhere.
func addEtcHosts(w *wiring) {
	if slices.ContainsFunc(w.programs(), func(c container) bool { return c.hasMount(protocol.EtcHosts) }) {
		return
	}
	w.settings.Restarts.EtcHosts = true
	w.added.setup.EtcHosts = true
	w.added.volumes = append(w.added.volumes, scratch(protocol.RunVolume, protocol.RunDir))
	file := scratch(protocol.RunVolume, protocol.EtcHosts)
	file.subPath = protocol.EtcHostsFile
	for _, c := range w.programs() {
		w.mount(c, file)
	}
}

// together returns nil for a container that restarts with nobody.
func (w *wiring) together(c container) *protocol.Together {
	s := w.settings
	if s.Restarts == nil || c.init {
		return nil
	}
	return &protocol.Together{
		Restarts: *s.Restarts, Container: c.Name, Manager: "https://" + w.options.ManagerService + protocol.AttemptsPath,
		Following: w.following, Timeout: s.WaitTimeout, Grace: w.gracePeriod(),
		FailFast: s.FailFast, Stall: s.StallTimeout, Pattern: s.ProgressPattern, Port: c.probedPort(), Always: w.restartsForEver(), Saves: s.Output.Scheme != "",
	}
}

func (w *wiring) gracePeriod() time.Duration {
	return time.Duration(*cmp.Or(w.pod.Spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))) * time.Second
}

// probedPort returns the port of the container's readiness probe, or zero.
func (c container) probedPort() int32 {
	var port intstr.IntOrString
	switch probe := c.ReadinessProbe; {
	case probe == nil:
	case probe.TCPSocket != nil:
		port = probe.TCPSocket.Port
	case probe.HTTPGet != nil:
		port = probe.HTTPGet.Port
	case probe.GRPC != nil:
		return probe.GRPC.Port
	}
	if i := slices.IndexFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.Name != "" && p.Name == port.StrVal }); i >= 0 {
		return c.Ports[i].ContainerPort
	}
	return port.IntVal
}
