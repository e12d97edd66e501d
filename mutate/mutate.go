// Package mutate turns a labelled pod into a member of its job, as a JSON patch.
// It does no I/O, so the webhook and "jobwire render" run the same code.
package mutate

import (
	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/framework"
	"jobwire.io/jobwire/internal/protocol"
)

// injections apply in this order. Each puts its variables in front of those
// already there, so an earlier one's may refer to a later one's.
var injections = []func(*wiring){
	addProfileSettings,
	addSecrets,
	addSharedMemory,
	addResizing,
	addFrameworks,
	addVariables,
	addHostsFiles,
	addHostname,
	addInputs,
	addTools,
	addRestarts,
	addCheckpoint,
	addBarrier,
	addCommandWrapper,
	addOutput,
	addRecord,
	addHold,
	addContainers,
	addMembership,
}

// Result is what to tell the API server about a pod that is admitted.
type Result struct {
	// Patch only names what jobwire adds, so fields that this program does not know survive.
	Patch    []jsonpatch.Operation
	Warnings []string
}

// Pod wires a pod, in place, and returns the same change as a patch.
// A pod without the label jobwire.io/job is left alone.
//
// An error lists every fault in the pod's settings. The pod is then half changed, and must be discarded.
func Pod(pod *corev1.Pod, options Options, namespace Namespace) (Result, error) {
	// A mirror pod only shows what a kubelet runs from a file of its own.
	if _, labelled := pod.Labels[job.NameLabel]; !labelled || pod.Annotations[corev1.MirrorPodAnnotationKey] != "" {
		return Result{}, nil
	}
	w := &wiring{patch: newPatch(), pod: pod, options: options.withDefaults(), namespace: namespace}

	var copied *corev1.Pod
	if isWired(pod) {
		copied = pod.DeepCopy()
		unwire(w)
	}
	resetState(w)
	if err := w.resolve(); err != nil {
		return Result{}, err
	}
	for _, inject := range injections {
		inject(w)
	}
	checkWired(w)
	if len(w.settings.Faults) > 0 {
		return Result{}, w.settings.Faults
	}
	if copied != nil && equality.Semantic.DeepEqual(copied, pod) {
		w.operations = nil
	}
	return Result{Patch: w.operations, Warnings: w.warnings}, nil
}

// wiring is one pod on its way through the injections.
type wiring struct {
	patch
	pod       *corev1.Pod
	options   Options
	namespace Namespace

	profiles   []*Profile
	settings   *job.Settings
	frameworks []*framework.Framework
	// wired holds the wired containers and then the wired init containers.
	wired    []container
	added    added
	warnings []string
	// following is nil without jobwire.io/size.
	following *protocol.Following
}

// resolve decides what the pod asks for, and whether it can have it.
func (w *wiring) resolve() error {
	addName(w)
	defaults, membership := scopeOf(w.pod)
	faults := loadProfiles(w)
	w.settings = job.Parse(w.pod.Labels, w.pod.Annotations, defaults)
	s := w.settings
	s.Faults = append(faults, s.Faults...)
	s.Membership = membership
	if !s.Has("network-policy") {
		s.Open = w.options.NoNetworkPolicy
	}
	w.frameworks = framework.Apply(s, &w.pod.Spec)
	resolveSize(s)
	// No attempt can start before its members' names resolve, and asking too early makes DNS remember that they do not.
	if s.Restarts != nil && s.Wait == nil {
		s.Wait = &protocol.Wait{Group: true}
	}
	s.CheckCombinations()
	selectContainers(w)
	for _, check := range checks {
		check(w)
	}
	return s.Faults.Err()
}
