package mutate

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"jobwire.io/jobwire/internal/job/framework"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
)

// maxContainers is ten times the largest pods in use, and bounds the size of a patch.
const maxContainers = 256

// checks refuse, or warn of, what the settings cannot do in this particular pod.
var checks = []func(*wiring){checkSize, checkScope, checkNames, checkDNS, checkSecretRights, checkOutput, checkInputs, checkCommands, checkDevices, checkRestarts, checkResizing, checkMoves, checkCheckpoint, checkRecord, warnOfClosedPorts, warnOfIdleSettings}

func checkSize(w *wiring) {
	if count := len(w.pod.Spec.Containers) + len(w.pod.Spec.InitContainers); count > maxContainers {
		w.settings.Faults.Add("spec.containers", strconv.Itoa(count), fmt.Sprintf("a labelled pod has at most %d containers and init containers", maxContainers))
	}
	if w.pod.Name == "" && w.pod.GenerateName == "" {
		w.settings.Faults.Add("metadata.name", "", "write a name or a generateName")
	}
}

func checkDNS(w *wiring) {
	s := w.settings
	spec := &w.pod.Spec
	switch {
	case spec.HostNetwork && (spec.DNSPolicy == "" || spec.DNSPolicy == corev1.DNSClusterFirst):
		s.Faults.Add("spec.dnsPolicy", string(corev1.DNSClusterFirst), "with hostNetwork this cannot resolve the job's members; write ClusterFirstWithHostNet")
	case spec.DNSPolicy != corev1.DNSDefault:
	case s.Wait != nil || s.Output.Scheme == location.Secret:
		s.Faults.Add("spec.dnsPolicy", string(spec.DNSPolicy), "jobwire.io/wait and secret:// outputs need the cluster's DNS; write ClusterFirst, or ClusterFirstWithHostNet with hostNetwork")
	default:
		w.warn("with dnsPolicy Default the pod cannot resolve the job's members")
	}
}

func checkSecretRights(w *wiring) {
	if !w.options.NoSecrets {
		return
	}
	const why = "this installation of jobwire has no rights over Secrets; "
	if w.settings.Output.Scheme == location.Secret {
		w.settings.Refuse("output", why+"save to "+location.FileStores)
	}
	for _, f := range w.frameworks {
		if f.Keyed {
			w.settings.Refuse("framework", why+f.Name+" keeps the job's key in one, so set the chart value rbac.secrets")
		}
	}
}

func checkOutput(w *wiring) {
	s := w.settings
	if s.Output.Scheme == "" {
		return
	}
	if w.restartsForEver() {
		s.Refuse("output", "containers with restartPolicy Always never finish; use a Job, or restartPolicy Never or OnFailure")
	}
	w.checkWritable("output", s.Output)
	for _, c := range w.programs() {
		if c.RestartPolicy != nil {
			s.Refuse("output", fmt.Sprintf("the container %q has its own restartPolicy, so its last exit cannot be told; use the pod's", c.Name))
		}
		for _, m := range c.VolumeMounts {
			if _, inside := withinOutputs(m); inside && m.SubPathExpr != "" {
				s.Refuse("output", fmt.Sprintf("the container %q mounts %s with subPathExpr, which the saving container cannot follow; use subPath", c.Name, m.MountPath))
			}
		}
	}
}

func (w *wiring) restartsForEver() bool {
	return w.pod.Spec.RestartPolicy == corev1.RestartPolicyAlways
}

func checkCommands(w *wiring) {
	s := w.settings
	if len(s.Until) > 0 && w.restartsForEver() {
		s.Refuse("until", "a container with restartPolicy Always starts again when it is stopped; use a Job, or restartPolicy Never or OnFailure")
	}
	if len(w.programs()) == 0 {
		return
	}
	for _, c := range w.wired {
		if len(c.Command) > 0 {
			continue
		}
		// A worker that only serves has no program, and so nothing to wrap or to give arguments to.
		idle := w.serves(c) && len(c.Args) == 0
		var needs []string
		for i, commands := range []job.PerContainer[string]{s.Pre, s.Wrap, s.Post} {
			if key := []string{"pre", "wrap", "post"}[i]; len(c.hook(commands)) > 0 && (!idle || key == "wrap") {
				needs = append(needs, job.Prefix+key)
			}
		}
		switch {
		case idle || c.init:
		case s.Restarts != nil || s.Checkpoint != "":
			needs = append(needs, job.Prefix+s.RestartsKey())
		case s.Record != "":
			needs = append(needs, job.Prefix+"record")
		case s.Has("until"):
			needs = append(needs, job.Prefix+"until")
		case len(s.Until) > 0 || w.serves(c) || w.isBrokered(c) || len(framework.Launchers(w.frameworks)) > 0:
			needs = append(needs, job.Prefix+"framework")
		}
		if len(needs) > 0 {
			s.Faults.Add(c.field()+".command", "", fmt.Sprintf(
				"%s needs the command of the container %q, since a webhook cannot see an image's entrypoint; write it, or leave the container out of %scontainers",
				strings.Join(needs, " and "), c.Name, job.Prefix))
		}
	}
}

// checkNames keeps a pod's author from speaking as jobwire to the controller and the CLI, and a volume from being taken for one of jobwire's.
func checkNames(w *wiring) {
	for _, c := range w.containers() {
		if protocol.IsReserved(c.Name) {
			w.settings.Faults.Add(c.field()+".name", c.Name, "this name is reserved for a container that jobwire adds; choose another")
		}
	}
	for i, v := range w.pod.Spec.Volumes {
		if protocol.IsAddedVolume(v.Name) {
			w.settings.Faults.Add(fmt.Sprintf("spec.volumes[%d].name", i), v.Name, "this name is reserved for a volume that jobwire adds; choose another")
		}
	}
}

// checkWired refuses a pod that the wiring has taken past a limit of the API server's or the kubelet's.
func checkWired(w *wiring) {
	spec := &w.pod.Spec
	faults := &w.settings.Faults
	job.CheckFQDN(faults, spec, spec.Hostname, w.pod.Namespace, w.options.ClusterDomain)
	if spec.OS != nil && spec.OS.Name == corev1.Windows && slices.ContainsFunc(spec.InitContainers, isAdded) {
		faults.Add("spec.os.name", string(spec.OS.Name), "the containers that jobwire adds run on Linux alone; remove nodeName, and the annotations that need them")
	}
	// The controller needs room for the rank and the signals.
	const room = 2 << 10
	size := room
	for key, value := range w.pod.Annotations {
		size += len(key) + len(value)
	}
	if size > apivalidation.TotalAnnotationSizeLimitB {
		faults.Add("metadata.annotations", fmt.Sprint(size, " bytes"), "with jobwire's own they pass the limit of 256 KiB; move some to a ConfigMap")
	}
}
