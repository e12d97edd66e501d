package mutate

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// agentUser is the user of the agent's image.
const agentUser int64 = 65532

// user is what the pod's spec says about who a container runs as.
type user struct {
	id, group *int64
	nonRoot   bool
}

func (w *wiring) userOf(c container) user {
	pod := cmp.Or(w.pod.Spec.SecurityContext, &corev1.PodSecurityContext{})
	own := cmp.Or(c.SecurityContext, &corev1.SecurityContext{})
	return user{
		id:      cmp.Or(own.RunAsUser, pod.RunAsUser),
		group:   cmp.Or(own.RunAsGroup, pod.RunAsGroup),
		nonRoot: *cmp.Or(own.RunAsNonRoot, pod.RunAsNonRoot, new(false)),
	}
}

// oneUser reports whether the spec gives all wired containers the same user, and not root.
func (w *wiring) oneUser() bool {
	main := w.userOf(w.programs()[0]).id
	return main != nil && *main != 0 && !slices.ContainsFunc(w.programs(), func(c container) bool {
		id := w.userOf(c).id
		return id == nil || *id != *main
	})
}

// mayBeRoot reports whether the pod already allows a wired container to run as root.
func (w *wiring) mayBeRoot() bool {
	return slices.ContainsFunc(w.programs(), func(c container) bool { return !w.userOf(c).nonRoot })
}

// securityContext passes Pod Security "restricted" wherever the pod does.
func (w *wiring) securityContext() *corev1.SecurityContext {
	main := w.userOf(w.programs()[0])
	id := cmp.Or(main.id, new(agentUser))
	// Some policies refuse any profile that a pod names, as OpenShift's anyuid does. A profile of the whole pod's is inherited.
	var seccomp *corev1.SeccompProfile
	if own := w.programs()[0].SecurityContext; own != nil && own.SeccompProfile != nil {
		seccomp = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
	}
	return &corev1.SecurityContext{
		RunAsUser:                id,
		RunAsGroup:               main.group,
		RunAsNonRoot:             new(*id != 0),
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile:           seccomp,
	}
}

// otherCapabilities are those that container runtimes give by default, but for DAC_OVERRIDE.
var otherCapabilities = []corev1.Capability{
	"AUDIT_WRITE", "CHOWN", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE", "NET_RAW", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT",
}

// letOwnAsRoot makes an added container's files root's, where the program may be root. Programs such as git distrust any other owner.
// It gives no capability, and reports whether the container is root.
func (w *wiring) letOwnAsRoot(c *corev1.Container) bool {
	if w.oneUser() || !w.mayBeRoot() {
		return false
	}
	c.SecurityContext.RunAsUser = new(int64(0))
	c.SecurityContext.RunAsNonRoot = new(false)
	return true
}

// letRead lets an added container read private files whose owner the spec does not name, if the pod allows root.
func (w *wiring) letRead(c *corev1.Container) {
	if !w.letOwnAsRoot(c) {
		return
	}
	// Some policies refuse to add any capability, and others demand that all be dropped. The main container shows which may hold.
	if own := w.programs()[0].SecurityContext; own != nil && own.Capabilities != nil && slices.Contains(own.Capabilities.Drop, "ALL") {
		c.SecurityContext.Capabilities.Add = []corev1.Capability{"DAC_OVERRIDE"}
	} else {
		c.SecurityContext.Capabilities.Drop = otherCapabilities
	}
}
