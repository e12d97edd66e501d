// Package framework knows what each distributed framework expects of its pods.
// A new one is one file, and one line in all.
package framework

import (
	"fmt"
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/protocol"
)

var all = []*Framework{&pytorch, &accelerate, &lightning, &deepspeed, &tensorflow, &jax, &xgboost, &ray, &dask, &mpi, &volcano, &flux}

// Framework describes one framework. Only Name and Shared are required.
type Framework struct {
	Name string
	// Defaults fills in what the user left unset, and refuses what cannot work.
	Defaults func(s *job.Settings, pod *corev1.PodSpec)
	// Env returns the variables that differ between pods or containers.
	Env func(slots int) []corev1.EnvVar
	// Shared returns what is the same for all. peers is in rank order and never empty.
	Shared func(peers []Peer) Shared
	// FilesDir is where Shared.Files appear.
	FilesDir string
	// Listens returns the port on which a role shows that it is ready, or zero.
	Listens func(s *protocol.PodSettings, role string) int32
	// Numbered says that a program takes its rank, the size and the leader as fixed, and needs ranks with no gaps.
	Numbered bool
	// Resizes says that it needs only its rank, the size and the leader, and so can run under jobwire.io/size.
	Resizes bool
	// Slotted says that it starts one process for each slot. Torch says that it has PyTorch's variables.
	Slotted, Torch bool
	// Keyed says that its pods need the job's key. Launches says that they start commands in each other.
	Keyed, Launches bool
	// Brokered says that the command runs inside a Flux instance.
	Brokered bool
	// Launcher is a program that the wrapper must give flags to.
	Launcher string
	// BareSubdomain makes the subdomain <id> and not <id>-peers.
	BareSubdomain bool
}

// Peer is a member that names the framework.
type Peer struct {
	Role string
	// Host is <hostname>.<subdomain>, and FQDN its fully qualified form.
	Host, FQDN string
	Slots      int
	// IsLauncher is as the function of that name says.
	IsLauncher bool
}

// Shared is the content of a framework's two ConfigMaps.
type Shared struct {
	Env, Files map[string]string
}

// Named returns the known frameworks among names.
func Named(names []string) []*Framework {
	var found []*Framework
	for _, f := range all {
		if slices.Contains(names, f.Name) {
			found = append(found, f)
		}
	}
	return found
}

// Numbered returns the first of these frameworks that is numbered, or "".
func Numbered(names []string) string {
	for _, f := range Named(names) {
		if f.Numbered {
			return f.Name
		}
	}
	return ""
}

// IsLauncher reports whether a role starts commands in the others' pods, and takes none itself.
func IsLauncher(s *protocol.PodSettings, role string) bool {
	return slices.ContainsFunc(Named(s.Frameworks), func(f *Framework) bool { return f.Launches && f.Listens(s, role) == 0 })
}

// FillsSlots reports whether a role's pods run one process for each slot.
func FillsSlots(s *protocol.PodSettings, role string) bool {
	return !IsLauncher(s, role) && slices.ContainsFunc(Named(s.Frameworks), func(f *Framework) bool { return f.Slotted })
}

// NeedKey reports whether any of these frameworks needs the job's key.
func NeedKey(names []string) bool {
	return slices.ContainsFunc(Named(names), func(f *Framework) bool { return f.Keyed })
}

// Launchers returns those of some frameworks.
func Launchers(frameworks []*Framework) (names []string) {
	for _, f := range frameworks {
		if f.Launcher != "" {
			names = append(names, f.Launcher)
		}
	}
	return names
}

// Keyed reports whether a pod needs the job's key.
func Keyed(s *protocol.PodSettings) bool {
	return s != nil && (s.Restarts != nil || NeedKey(s.Frameworks))
}

// Names returns the name of every framework.
func Names() []string {
	names := make([]string, len(all))
	for i, f := range all {
		names[i] = f.Name
	}
	return names
}

// Apply gives the settings their frameworks' defaults, and returns those frameworks.
func Apply(s *job.Settings, pod *corev1.PodSpec) []*Framework {
	for _, name := range s.Frameworks {
		if !slices.Contains(Names(), name) {
			s.Refuse("framework", fmt.Sprintf("%q is unknown; %s", name, job.Suggest(name, Names())))
		}
	}
	frameworks := Named(s.Frameworks)
	for _, f := range frameworks {
		if f.Defaults != nil {
			f.Defaults(s, pod)
		}
	}
	return frameworks
}

// waitFor sets the default barrier. A role that is Ready also resolves, so that is the stronger wish.
func waitFor(s *job.Settings, readyRole string) {
	if !s.Has("wait") && (s.Wait == nil || readyRole != "") {
		s.Wait = &protocol.Wait{Ready: readyRole}
	}
}

func waitForPeers(s *job.Settings, _ *corev1.PodSpec) { waitFor(s, "") }

// FromField returns a variable that the downward API fills in.
func FromField(name, field string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{
		FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: field},
	}}
}

// AnnotationField returns the downward API's path to an annotation.
func AnnotationField(key string) string { return "metadata.annotations['" + key + "']" }

func rankIn(framework, variable string) corev1.EnvVar {
	return FromField(variable, AnnotationField(protocol.FrameworkRankAnnotation(framework)))
}

func (p Peer) address(port int) string { return net.JoinHostPort(p.FQDN, strconv.Itoa(port)) }

// Subdomain returns the subdomain that jobwire gives a pod with these frameworks.
func Subdomain(id string, frameworks []*Framework) string {
	if slices.ContainsFunc(frameworks, func(f *Framework) bool { return f.BareSubdomain }) {
		return id
	}
	return job.Peers(id)
}
