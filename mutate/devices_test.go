package mutate_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/mutate"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/kube"
)

func valueOf(c corev1.Container, name string) string {
	if i := slices.IndexFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == name }); i >= 0 {
		return c.Env[i].Value
	}
	return ""
}

func podAsking(resources string, settings ...string) *corev1.Pod {
	pod := kube.Script("j", "true", settings...).Pod("p")
	pod.Spec.Containers[0].Resources = *expect.YAML[corev1.ResourceRequirements](resources)
	return pod
}

func TestEachDeviceGetsAProcessOrThePodIsRefused(t *testing.T) {
	const refused = "refused"
	for _, c := range []struct{ resources, setting, want string }{
		{"{}", "", "1"},
		{"{limits: {amd.com/gpu: 8, rdma/hca: 1}}", "", "8"},
		{"{limits: {nvidia.com/mig-1g.10gb: 2}}", "", "2"},
		{"{limits: {habana.ai/gaudi: 8}}", "", "8"},
		{"{limits: {aws.amazon.com/neuroncore: 32}}", "", "32"},
		{"{limits: {aws.amazon.com/neuron: 16}}", "", refused},
		{"{claims: [{name: gpus}]}", "", refused},
		{"{claims: [{name: gpus}]}", "slots=8", "8"},
		{"{claims: [{name: network}], limits: {nvidia.com/gpu: 4}}", "", "4"},
		{"{claims: [{name: gpus}]}", "framework=jax", ""},
	} {
		pod := podAsking(c.resources, strings.Fields("framework=pytorch "+c.setting)...)
		_, err := mutate.Pod(pod, mutate.Options{}, mutate.Namespace{})
		got := valueOf(pod.Spec.Containers[0], "PET_NPROC_PER_NODE")
		if err != nil {
			expect.ErrorWith(t, err, "jobwire.io/slots")
			got = refused
		}
		expect.Equal(t, got, c.want)
	}
}

func TestAccelerateIsPutOnCPUsOnlyWhereThereIsNothingElse(t *testing.T) {
	for resources, want := range map[string]string{"{}": "true", "{limits: {example.com/npu: 1}}": ""} {
		pod := podAsking(resources, "framework=pytorch")
		pod.Spec.Containers[0].Command = nil
		expect.Equal(t, valueOf(wire(t, pod, mutate.Namespace{}).Spec.Containers[0], protocol.AccelerateCPUVariable), want)
	}
	wrapped := wire(t, podAsking("{}", "framework=pytorch"), mutate.Namespace{}).Spec.Containers[0]
	expect.Equal(t, slices.Contains(wrapped.Command, "--torch"), true)
}

func TestAnAddedContainerInTheUsersImageGetsNoGPU(t *testing.T) {
	pod := wire(t, podAsking("{}", "inputs=data=s3://b/data#writable", "wait=peers", "tools=probe=tools:1=/opt"), mutate.Namespace{})
	var values []string
	for _, c := range pod.Spec.InitContainers {
		if c.Command[0] == protocol.Wrapper {
			values = append(values, valueOf(c, "NVIDIA_VISIBLE_DEVICES"))
		}
	}
	expect.Equal(t, slices.Compact(values), []string{"void"})
}

func TestTheContainerThatFetchesHasACapabilityOnlyForAVolume(t *testing.T) {
	for url, mayReadAll := range map[string]bool{"s3://b/data": false, "pvc://claim/data": true} {
		rights := wire(t, podAsking("{}", "inputs=data="+url), mutate.Namespace{}).Spec.InitContainers[0].SecurityContext
		expect.Equal(t, *rights.RunAsUser, 0)
		hasNone := slices.Contains(rights.Capabilities.Drop, "ALL") && len(rights.Capabilities.Add) == 0
		expect.Equal(t, hasNone, !mayReadAll)
	}
}
