package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/mutate"
	"jobwire.io/jobwire/test/expect"
)

// The resources of a user's container.
const (
	withRequests    = "requests: {cpu: 1, memory: 1Gi}"
	withMemoryLimit = withRequests + ", limits: {memory: 1Gi}"
)

// defaultLimits returns those that the webhook gives a checkpoint's sidecar, with the chart's default values.
func defaultLimits(resources string) corev1.ResourceList {
	pod := expect.YAML[corev1.Pod](`{metadata: {name: p, labels: {jobwire.io/job: j}, annotations: {jobwire.io/checkpoint: "s3://b/{job}/{rank}"}},
		spec: {containers: [{name: main, command: [x], resources: {` + resources + `}}]}}`)
	must(mutate.Pod(pod, mutate.Options{}, mutate.Namespace{}))
	added := pod.Spec.InitContainers
	return added[slices.IndexFunc(added, func(c corev1.Container) bool { return c.Name == protocol.CheckpointContainer })].Resources.Limits
}

// confine puts a process in a cgroup with a container's limit of memory, so that the kernel kills it as it would in a pod.
func confine(b *testing.B, process *exec.Cmd, limits corev1.ResourceList) {
	if !limits.Cpu().IsZero() {
		b.Fatal("the sidecar has a limit of CPU:", limits.Cpu())
	}
	if limits.Memory().IsZero() {
		return
	}
	root, limitFile := "/sys/fs/cgroup", "memory.max"
	if _, err := os.Stat(root + "/memory/memory.limit_in_bytes"); err == nil {
		root, limitFile = root+"/memory", "memory.limit_in_bytes"
	}
	group := must(os.MkdirTemp(root, "jobwire-bench-"))
	b.Cleanup(func() {
		_ = process.Wait() // it has been killed
		check(os.Remove(group))
	})
	check(os.WriteFile(filepath.Join(group, limitFile), fmt.Append(nil, limits.Memory().Value()), 0))
	check(os.WriteFile(filepath.Join(group, "cgroup.procs"), fmt.Append(nil, process.Process.Pid), 0))
}
