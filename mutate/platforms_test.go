package mutate_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/mutate"
)

func added(pod *corev1.Pod) []corev1.Container {
	return slices.DeleteFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool { return c.Name == "main" })
}

// OpenShift's anyuid allows no added capability and no seccomp profile.
func TestAddedContainersPassAnyUID(t *testing.T) {
	const admitted = `containers: [{name: main, command: [x], securityContext: {capabilities: {drop: [MKNOD]}}}]`
	for _, c := range added(wire(t, podOf(t, everything, admitted), mutate.Namespace{})) {
		context := c.SecurityContext
		dropped := slices.Contains(context.Capabilities.Drop, "MKNOD") || slices.Contains(context.Capabilities.Drop, "ALL")
		if context.SeccompProfile != nil || len(context.Capabilities.Add) > 0 || !dropped {
			t.Errorf("%s: %v", c.Name, context)
		}
	}
}

// The kubelet pins CPUs only for a container of a Guaranteed pod that asks for whole ones.
func TestNoAddedContainerIsPinnedToCPUs(t *testing.T) {
	const whole = `containers: [{name: main, command: [x], resources: {requests: {cpu: "8", memory: 1Gi}, limits: {cpu: "8", memory: 1Gi}}}]`
	for _, c := range added(wire(t, podOf(t, everything, whole), mutate.Namespace{})) {
		if cpu := c.Resources.Limits.Cpu(); cpu.MilliValue()%1000 == 0 || cpu.MilliValue() > 8000 || cmp.Diff(c.Resources.Requests, c.Resources.Limits) != "" {
			t.Errorf("%s: %v", c.Name, c.Resources)
		}
	}
}

func TestHostsFilesGiveWayToAMountThatTheyWouldBreak(t *testing.T) {
	for spec, want := range map[string]bool{
		`volumeMounts: [{name: disk, mountPath: /etc}]`:                            true,
		`volumeMounts: [{name: map, mountPath: /etc, readOnly: true}]`:             true,
		`volumeMounts: [{name: disk, mountPath: /etc/jobwire/more}]`:               true,
		`volumeMounts: [{name: disk, mountPath: /etc/, readOnly: true}]`:           false,
		`volumeMounts: [{name: map, mountPath: /etc/jobwire/file, subPath: file}]`: false,
		`volumeDevices: [{name: disk, devicePath: /etc/jobwire}]`:                  false,
	} {
		pod := podOf(t, "", `volumes: [{name: disk, emptyDir: {}}, {name: map, configMap: {name: m}}], containers: [{name: main, `+spec+`}]`)
		result, err := mutate.Pod(pod, mutate.Options{}, mutate.Namespace{})
		mounted := slices.ContainsFunc(pod.Spec.Containers[0].VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == "jobwire-hosts" })
		if err != nil || mounted != want || (len(result.Warnings) == 0) != want {
			t.Errorf("%s: mounted: %t, %v, %v", spec, mounted, result.Warnings, err)
		}
	}
}
