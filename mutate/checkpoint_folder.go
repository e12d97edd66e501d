package mutate

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
)

// checkpointMount gives the programs their checkpoint's folder, and returns the mount that has it. It notes what kind of volume that is.
// It runs after the profiles have added their mounts.
func (w *wiring) checkpointMount() corev1.VolumeMount {
	s, main := w.settings, w.programs()[0]
	folder := s.Keeps.Folder()
	own, hasOwn := main.mountAt(folder)
	mount := own
	switch {
	case s.Keeps.Claim.Scheme != "":
		mount = w.claimMount(s.Keeps.Claim.Bucket)
		mount.MountPath = folder
		mount.SubPathExpr = s.Keeps.Claim.Expand(w.placeholderVariables()).Path
	case !hasOwn:
		mount = w.use(scratch(protocol.CheckpointsVolume, folder))
	}
	for _, c := range w.programs() {
		w.giveFolder(c, mount)
	}
	s.Keeps.Within = strings.TrimPrefix(strings.TrimPrefix(folder, path.Clean("/"+mount.MountPath)), "/")
	s.Keeps.Volume = w.volumeKind(mount)
	if w.isReadOnly(mount) {
		s.Refuse(s.CheckpointKey(), fmt.Sprintf("the volume %q, which has %s, cannot be written to; mount another there", mount.Name, folder))
	}
	if !s.Keeps.HasStore() && !s.Keeps.Lasts() {
		s.Refuse(s.CheckpointKey(), "nothing in "+folder+" would outlive the pod; name a claim in jobwire.io/checkpoint-volume, or a store in jobwire.io/checkpoint")
	}
	s.Unshared = s.Shared && !s.PerPod && s.Keeps.Volume != protocol.SharedVolume
	s.Keeps.IsSized = s.Sizes != nil
	if s.Keeps.IsSized && s.Keeps.Volume == protocol.OwnVolume {
		s.Refuse("size", "a volume of each pod's own would stay with it when its rank changes; put the checkpoint's folder on a shared claim, or on the pod's disk")
	}
	if s.Shared && !s.Keeps.HasStore() && s.Keeps.Volume == protocol.OwnVolume {
		s.Refuse(s.CheckpointKey(), "members with volumes of their own get each other's files through a store; name one in jobwire.io/checkpoint")
	}
	return mount
}

// giveFolder mounts the folder in a container, unless it has it.
func (w *wiring) giveFolder(c container, mount corev1.VolumeMount) {
	s := w.settings
	folder := s.Keeps.Folder()
	for _, m := range c.VolumeMounts {
		if below(m.MountPath, folder) {
			s.Refuse(s.CheckpointKey(), fmt.Sprintf("the container %q mounts the volume %q at %s, below the checkpoint's folder, where no save would be seen; mount it elsewhere, or at %s", c.Name, m.Name, m.MountPath, folder))
		}
	}
	own, hasOwn := c.mountAt(folder)
	isSame := own.Name == mount.Name && own.SubPath == mount.SubPath && own.SubPathExpr == mount.SubPathExpr && sameFolder(own.MountPath, mount.MountPath)
	switch {
	case isSame:
	case hasOwn && (sameFolder(own.MountPath, folder) || !sameFolder(mount.MountPath, folder)):
		s.Refuse(s.CheckpointKey(), fmt.Sprintf("the container %q mounts the volume %q at %s, and %s is to be on the volume %q; keep one of them", c.Name, own.Name, own.MountPath, folder, mount.Name))
	default:
		extend(&w.patch, c.path+"/volumeMounts", &c.VolumeMounts, mount)
	}
}

// mountAt returns the innermost mount that has a folder.
func (c container) mountAt(folder string) (found corev1.VolumeMount, isMounted bool) {
	for _, m := range c.VolumeMounts {
		hasFolder := sameFolder(m.MountPath, folder) || below(folder, m.MountPath)
		if hasFolder && (!isMounted || below(m.MountPath, found.MountPath)) {
			found, isMounted = m, true
		}
	}
	return found, isMounted
}

// placeholderVariables has the kubelet fill a path's placeholders in.
func (w *wiring) placeholderVariables() location.Writer {
	member := "$(JOBWIRE_POD_NAME)"
	if isIndexed(w.pod) {
		member = "$(JOBWIRE_ROLE)-$(JOBWIRE_INDEX)"
	}
	return location.Writer{Job: "$(JOBWIRE_JOB)", Member: member, Rank: "$(JOBWIRE_RANK)", Namespace: "$(JOBWIRE_NAMESPACE)", Run: "$(JOBWIRE_RUN)"}
}

var variableReference = regexp.MustCompile(`\$\(([^)]+)\)`)

// shareSubPathVariables gives the sidecar those of the main container's variables that its mount needs.
func (w *wiring) shareSubPathVariables(sidecar *corev1.Container, mount corev1.VolumeMount) {
	main := w.programs()[0]
	for _, match := range variableReference.FindAllStringSubmatch(mount.SubPathExpr, -1) {
		isNamed := func(v corev1.EnvVar) bool { return v.Name == match[1] }
		switch i := slices.IndexFunc(main.Env, isNamed); {
		case slices.ContainsFunc(sidecar.Env, isNamed):
		case i < 0 || variableReference.MatchString(main.Env[i].Value):
			w.settings.Refuse(w.settings.CheckpointKey(), fmt.Sprintf("the subPathExpr of %s has $(%s), which the sidecar cannot follow; set that in the container's env, from no other variable", mount.MountPath, match[1]))
		default:
			sidecar.Env = append(sidecar.Env, main.Env[i])
		}
	}
}

var perMemberVariable = regexp.MustCompile(`\$\(JOBWIRE_(RANK|INDEX|POD_NAME)\)`)

func (w *wiring) volumeKind(mount corev1.VolumeMount) protocol.Volume {
	// A StatefulSet's template lacks the volumes that come from its claim templates, and its pods name each claim after themselves.
	v := w.volumeNamed(mount.Name)
	isOfTemplate := v == nil || (v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == v.Name+"-"+w.pod.Name)
	switch {
	case v != nil && (v.EmptyDir != nil || v.Ephemeral != nil || v.VolumeSource == corev1.VolumeSource{}):
		return protocol.PodDisk
	case !w.settings.Shared || w.settings.PerPod || isOfTemplate || perMemberVariable.MatchString(mount.SubPathExpr):
		return protocol.OwnVolume
	}
	return protocol.SharedVolume
}

func (w *wiring) volumeNamed(name string) *corev1.Volume {
	if i := slices.IndexFunc(w.pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == name }); i >= 0 {
		return &w.pod.Spec.Volumes[i]
	}
	return nil
}

func (w *wiring) isReadOnly(mount corev1.VolumeMount) bool {
	v := w.volumeNamed(mount.Name)
	isProjected := v != nil && (v.ConfigMap != nil || v.Secret != nil || v.Projected != nil || v.DownwardAPI != nil)
	return mount.ReadOnly || isProjected || w.isSealed(mount)
}

// keepOutputs shows the sidecar each program's /outputs, unless that outlives the pod by itself or is the checkpoint's folder.
func (w *wiring) keepOutputs() (mounts []corev1.VolumeMount) {
	s := w.settings
	for _, c := range w.programs() {
		if s.Output.Scheme == "" || sameFolder(s.Keeps.Folder(), protocol.OutputsDir) {
			break
		}
		w.mount(c, scratch(protocol.VolumeFor(protocol.OutputsVolume, c.Name), protocol.OutputsDir))
		if mount, _ := c.mountAt(protocol.OutputsDir); w.volumeKind(mount) == protocol.PodDisk && mount.SubPathExpr == "" {
			mounts = append(mounts, corev1.VolumeMount{Name: mount.Name, SubPath: mount.SubPath, MountPath: path.Join(protocol.SavedDir, c.Name)})
			s.Keeps.Outputs = append(s.Keeps.Outputs, c.Name)
		}
	}
	return mounts
}
