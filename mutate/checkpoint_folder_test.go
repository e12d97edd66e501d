package mutate_test

import (
	"fmt"
	"path"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/mutate"
	"jobwire.io/jobwire/test/expect"
)

func TestTheSidecarKeepsTheVolumeThatHasTheFolder(t *testing.T) {
	const store, claim = `@checkpoint: "s3://b"`, "persistentVolumeClaim: {claimName: c}"
	mounting := func(mount, volume string) string {
		return fmt.Sprintf("containers: [{name: main, command: [x], volumeMounts: [{name: v, %s}]}], volumes: [{name: v, %s}]", mount, volume)
	}
	profile := mutate.Namespace{Profile: func(string) (*mutate.Profile, error) {
		return mutate.ParseProfile(&corev1.ConfigMap{Data: map[string]string{
			"pod.yaml": `spec: {volumes: [{name: v, emptyDir: {}}], containers: [{name: "*", volumeMounts: [{name: v, mountPath: /checkpoints}]}]}`,
		}})
	}}
	const bare = "containers: [{name: main, command: [x]}]"
	for _, c := range []struct {
		annotations, spec string
		volume            protocol.Volume
		// within is the path from the sidecar's mount to the folder.
		subPath, within string
	}{
		{store, bare, protocol.PodDisk, "", ""},
		{store + ", @checkpoint-dir: /workspace/out/", bare, protocol.PodDisk, "", ""},
		{store + ", @profile: p", bare, protocol.PodDisk, "", ""},
		{store, mounting("mountPath: /checkpoints", "ephemeral: {}"), protocol.PodDisk, "", ""},
		{store, mounting("mountPath: /checkpoints, subPath: a", claim), protocol.SharedVolume, "a", ""},
		{store, mounting("mountPath: /checkpoints", "nfs: {server: s, path: /}"), protocol.SharedVolume, "", ""},
		{"@checkpoint-dir: /data/runs/a", mounting("mountPath: /data", claim), protocol.SharedVolume, "", "runs/a"},
		{`@checkpoint-volume: "PVC://c/p"`, bare, protocol.SharedVolume, "p/$(JOBWIRE_NAMESPACE)/$(JOBWIRE_JOB)", ""},
		{`@checkpoint-volume: "pvc://c/{job}/{rank}"`, bare, protocol.OwnVolume, "$(JOBWIRE_JOB)/$(JOBWIRE_RANK)", ""},
		{store + ", @checkpoint-volume: Per-Pod", mounting("mountPath: /checkpoints", claim), protocol.OwnVolume, "", ""},
		{store, mounting("mountPath: /checkpoints", "persistentVolumeClaim: {claimName: v-p}"), protocol.OwnVolume, "", ""},
	} {
		t.Run(c.annotations, func(t *testing.T) {
			pod := podOf(t, c.annotations+`, batch.kubernetes.io/job-completion-index: "0"`, c.spec)
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: "j", Controller: new(true)}}
			spec := wire(t, pod, profile).Spec
			sidecar := spec.InitContainers[slices.IndexFunc(spec.InitContainers, func(c corev1.Container) bool { return c.Name == protocol.CheckpointContainer })]
			keeps := expect.Must(protocol.ParseTask(sidecar.Args[0])).Checkpoint
			kept := sidecar.VolumeMounts[slices.IndexFunc(sidecar.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == protocol.CheckpointsDir })]
			expect.Equal(t, []string{string(keeps.Volume), kept.SubPath + kept.SubPathExpr, keeps.Within}, []string{string(c.volume), c.subPath, c.within})
			hasTheFolder := func(m corev1.VolumeMount) bool {
				return m.Name == kept.Name && m.SubPath+m.SubPathExpr == c.subPath && path.Join(m.MountPath, c.within) == keeps.Folder()
			}
			expect.Equal(t, slices.ContainsFunc(spec.Containers[0].VolumeMounts, hasTheFolder), true)
		})
	}
}
