package job

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// DefaultRole is the role of a pod that names none.
const DefaultRole = "worker"

// DefaultClusterDomain is Kubernetes' own.
const DefaultClusterDomain = "cluster.local"

// maxName is the length of a DNS label, which bounds Services, hostnames and label values alike.
const maxName = 63

// ID returns the identifier of the job that a pod's label names. workload stands in for "auto".
func ID(label, workload string) string { return Defaults{Workload: workload}.ID(label) }

// Role returns the role that a pod's label names.
func Role(label string) string {
	if label == "" {
		return DefaultRole
	}
	return strings.ToLower(label)
}

// Hostname returns the hostname of a pod with this name.
func Hostname(pod string) string { return legal(pod, "", false) }

// GeneratedName makes a name of a generateName as the API server does, within a DNS label.
func GeneratedName(base, suffix string) string {
	return base[:min(len(base), maxName-len(suffix))] + suffix
}

// Derived returns the name <id>-<suffix>, made legal for any kind of object.
func Derived(id, suffix string) string {
	if len(suffix) < maxName/2 && isLabel(suffix) {
		return legal(id, "-"+suffix, true)
	}
	return legal(id+"-"+suffix, "", true)
}

// Peers returns the name of a job's headless Service and NetworkPolicy.
func Peers(id string) string { return Derived(id, "peers") }

// Hosts returns the name of the ConfigMap with a job's files.
func Hosts(id string) string { return Derived(id, "hosts") }

// Env returns the name of the ConfigMap with a job's variables.
func Env(id string) string { return Derived(id, "env") }

// IsEnv reports whether a ConfigMap holds variables of a job's: its own, or a framework's.
func IsEnv(configMap, id string) bool { return strings.HasPrefix(configMap+".", Part(Env(id), "")) }

// Key returns the name of the Secret with a job's key.
func Key(id string) string { return Derived(id, "key") }

// Attempts returns the name of the ConfigMap with a job's attempts.
func Attempts(id string) string { return Derived(id, "attempts") }

// Part names a companion of a ConfigMap. No ID has a dot, so no other job can have this name.
func Part(configMap, part string) string { return configMap + "." + part }

// Overflow returns the name of the ConfigMap with the role files that do not fit beside the hosts file.
func Overflow(id string) string { return Part(Hosts(id), "roles") }

// Variable returns a role as it appears in the names of variables.
func Variable(role string) string {
	return strings.ToUpper(underscores.Replace(role))
}

var underscores = strings.NewReplacer("-", "_", ".", "_")

// VariableClash is the error for two roles that have the same Variable.
func VariableClash(first, second string) error {
	return fmt.Errorf("the roles %q and %q would share JOBWIRE_%s_HOSTS; rename one", first, second, Variable(second))
}

// legal returns name+suffix if that is a DNS label, and else a likeness that a hash keeps distinct.
func legal(name, suffix string, letterFirst bool) string {
	fits := isLabel(name) && len(name)+len(suffix) <= maxName
	if fits && (!letterFirst || name[0] >= 'a') {
		return name + suffix
	}
	sum := sha256.Sum256([]byte(name))
	suffix = "-" + hex.EncodeToString(sum[:4]) + suffix
	likeness := strings.Trim(strings.Map(func(r rune) rune {
		if isLabelRune(r) {
			return r
		}
		return '-'
	}, strings.ToLower(name)), "-")
	if likeness == "" || (letterFirst && likeness[0] < 'a') {
		likeness = "j" + likeness
	}
	return strings.TrimRight(likeness[:min(len(likeness), maxName-len(suffix))], "-") + suffix
}

func isLabel(name string) bool {
	return name != "" && strings.Trim(name, "-") == name &&
		!strings.ContainsFunc(name, func(r rune) bool { return !isLabelRune(r) })
}

func isLabelRune(r rune) bool {
	return strings.ContainsRune("abcdefghijklmnopqrstuvwxyz0123456789-", r)
}

// maxKernelHostname is Linux's limit.
const maxKernelHostname = 64

// CheckFQDN records a fault if the kubelet could not start a wired pod with this hostname.
func CheckFQDN(faults *Faults, spec *corev1.PodSpec, hostname, namespace, clusterDomain string) {
	if spec.SetHostnameAsFQDN == nil || !*spec.SetHostnameAsFQDN || spec.HostNetwork {
		return
	}
	if fqdn := strings.Join([]string{hostname, spec.Subdomain, namespace, "svc", clusterDomain}, "."); len(fqdn) > maxKernelHostname {
		faults.Add("spec.setHostnameAsFQDN", "true", fmt.Sprintf("the hostname would be %s, which is %d characters over the kubelet's limit of %d; "+
			"remove this, or shorten the names of the workload or the job", fqdn, len(fqdn)-maxKernelHostname, maxKernelHostname))
	}
}
