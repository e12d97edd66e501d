package mutate

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
)

func checkCheckpoint(w *wiring) {
	s := w.settings
	if s.Checkpoint == "" {
		return
	}
	for _, key := range []string{"checkpoint", "checkpoint-volume"} {
		if at := map[string]location.Location{"checkpoint": s.Keeps.To, "checkpoint-volume": s.Keeps.Claim}[key]; at.Scheme != "" {
			w.checkCheckpointURL(key, at)
		}
	}
	if len(w.programs()) > 1 && s.Restarts == nil {
		s.Refuse(s.CheckpointKey(), "a restore for one container would erase the other's work; name one in "+job.Prefix+"containers, or set "+job.Prefix+"max-restarts")
	}
}

func (w *wiring) checkCheckpointURL(key string, at location.Location) {
	w.checkWritable(key, at)
	if at.Has("member") && !isIndexed(w.pod) && metav1.GetControllerOfNoCopy(w.pod) != nil {
		w.settings.Refuse(key, "{member} is the pod's name here, so its replacement would find nothing; write {job}/{rank}, or use a Job with completionMode Indexed")
	}
	if !at.Has("job", "run") {
		w.warn(fmt.Sprintf("jobwire.io/%s has a placeholder, so the job's name is not appended, and any other job with this URL would fail on this one's files; "+
			"write %s://%s/%s", key, at.Scheme, at.Bucket, strings.Replace(at.Path, "{", "{job}/{", 1)))
	}
}

// addCheckpoint adds a sidecar, which outlasts the programs and so can send their last files.
func addCheckpoint(w *wiring) {
	s := w.settings
	main := w.programs()[0]
	if s.Checkpoint == "" {
		return
	}
	s.Keeps.Containers = names(w.programs())
	s.Keeps.Until = len(s.Until) > 0
	s.Keeps.InStep = len(s.Frameworks) > 0
	s.Keeps.StorageLimit = w.storageLimit()
	s.Keeps.Grace = w.gracePeriod()
	files := w.checkpointMount()
	run := scratch(protocol.RunVolume, protocol.RunDir)
	for _, c := range w.programs() {
		w.mount(c, run)
	}
	outputs := w.keepOutputs()
	volumes := []volume{run, signalVolume, stateVolume}
	if s.Shared {
		volumes = append(volumes, secretVolume(protocol.KeyVolume, protocol.KeyDir, job.Key(s.ID)))
	}
	task := protocol.Task{Checkpoint: &s.Keeps}
	if s.Workdir() != "" && s.Keeps.HasStore() {
		task.Workdir = w.workdir(s.Keeps.Folder())
		volumes = append(volumes, w.inputsVolume())
	}
	sidecar := w.sidecar(protocol.CheckpointContainer, protocol.Keep, task, volumes...)
	w.shareSubPathVariables(&sidecar, files)
	files.MountPath = protocol.CheckpointsDir
	sidecar.VolumeMounts = slices.Concat([]corev1.VolumeMount{files}, sidecar.VolumeMounts, outputs)
	if s.Keeps.HasStore() {
		w.addStoreAccess(&sidecar, s.Keeps.To, false)
	}
	if from := s.Keeps.From; from != nil {
		w.addStoreAccess(&sidecar, from.At, true)
	}
	w.shareUser(&sidecar, main)
	// A program that starts as root may go on as another user, whose files the sidecar must hold and give back.
	rights := sidecar.SecurityContext.Capabilities
	rights.Drop = slices.DeleteFunc(slices.Clone(rights.Drop), func(name corev1.Capability) bool { return name == "CHOWN" || name == "FOWNER" || name == "SETUID" })
	w.added.after = append(w.added.after, sidecar)
}

// storageLimit returns the bytes of ephemeral storage past which the kubelet evicts the pod, or zero.
func (w *wiring) storageLimit() (bytes int64) {
	for i := range w.pod.Spec.Containers {
		limit := w.pod.Spec.Containers[i].Resources.Limits[corev1.ResourceEphemeralStorage]
		bytes += limit.Value()
	}
	return bytes
}

// shareUser makes an added container's files the program's own. If the spec does not name its user, only its image can.
func (w *wiring) shareUser(c *corev1.Container, main container) {
	who := w.userOf(main)
	if who.id == nil {
		w.inImage(c, main.Image, main.ImagePullPolicy)
		c.SecurityContext.RunAsUser = nil
		c.SecurityContext.RunAsNonRoot = new(who.nonRoot)
		w.added.setup.Small = false
	}
	// A program that is root can make files that only root's usual rights can read.
	if own := main.SecurityContext; !who.nonRoot && (own == nil || own.Capabilities == nil) {
		c.SecurityContext.Capabilities.Drop = otherCapabilities
	}
}
