//go:build integration

package integration

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"jobwire.io/jobwire/test/kube"
)

// someTemplate draws a pod with no annotation of jobwire's, and with names, paths and sizes at and around the limits.
func someTemplate(t *rapid.T) corev1.PodTemplateSpec {
	maybe := func(choices ...string) string {
		return rapid.SampledFrom(append(make([]string, 4*len(choices)), choices...)).Draw(t, "field")
	}
	container := func(name string) string {
		return fmt.Sprintf("{name: %s, image: i, %s %s %s %s}", cmp.Or(maybe("jobwire-"+name, "jobwire-setup", "istio-proxy"), name),
			maybe("env: [{name: JOBWIRE_RANK, value: own}],", "envFrom: [{prefix: A, secretRef: {name: s}}],"),
			maybe("volumeMounts: [{name: v, mountPath: /etc/jobwire/}],", "volumeMounts: [{name: v, mountPath: /etc, readOnly: true}],", "volumeDevices: [{name: v, devicePath: /etc/jobwire}],"),
			maybe("resources: {limits: {cpu: 2, memory: 4Mi}},", "resources: {requests: {cpu: 1m}},", "ports: [{containerPort: 80}],"),
			maybe("securityContext: {runAsUser: 0},", "securityContext: {privileged: true},", "securityContext: {runAsNonRoot: true},"))
	}
	text := fmt.Sprintf(`{metadata: {labels: {app: a}, %s}, spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: c}}, %s], containers: [%s, %s], %s %s %s %s %s %s %s}}`,
		maybe("annotations: {large: "+strings.Repeat("x", 256<<10-rapid.IntRange(10, 4000).Draw(t, "room"))+"}"), maybe("{name: jobwire-hosts, emptyDir: {}}", "{name: jobwire-mine, emptyDir: {}}"),
		container("main"), maybe(container("second")), maybe("initContainers: ["+container("first")+"],"),
		maybe("setHostnameAsFQDN: true,", "setHostnameAsFQDN: true,", "setHostnameAsFQDN: true,"), maybe("hostname: "+someName(t, 63)+",", "subdomain: "+someName(t, 63)+","),
		maybe("nodeName: node,", "nodeName: node,", "schedulingGates: [{name: other}],"), maybe("os: {name: windows},", "os: {name: linux},"),
		maybe("hostNetwork: true,", "hostNetwork: true, dnsPolicy: ClusterFirstWithHostNet,", "dnsPolicy: Default,", "dnsPolicy: None, dnsConfig: {nameservers: [10.0.0.1]},"),
		maybe("hostPID: true,", "shareProcessNamespace: true,", "securityContext: {runAsUser: 5, runAsNonRoot: true},", "automountServiceAccountToken: false,"))
	var template corev1.PodTemplateSpec
	if err := yaml.UnmarshalStrict([]byte(text), &template); err != nil {
		t.Fatal(err)
	}
	return template
}

func someName(t *rapid.T, longest int) string {
	return strings.Repeat("n", rapid.OneOf(rapid.IntRange(1, 16), rapid.IntRange(longest-12, longest)).Draw(t, "length"))
}

// lastPod returns a workload of some kind, and the pod with the longest name that its controller would create.
func lastPod(t *rapid.T, template kube.Template) (client.Object, *corev1.Pod) {
	size := rapid.SampledFrom([]int32{1, 10, 11, 1001}).Draw(t, "size")
	var owner client.Object
	switch name := someName(t, 58); rapid.IntRange(0, 5).Draw(t, "kind") {
	case 0:
		pod := template.Pod(rapid.SampledFrom([]string{name, "9." + name, strings.Repeat(name+".", 3) + "x"}).Draw(t, "name"))
		return pod.DeepCopy(), pod
	case 1:
		owner = template.Job(name, size)
	case 2:
		owner = template.IndexedJob(name, size)
	case 3:
		set := template.StatefulSet(name, size)
		set.Spec.ServiceName, owner = rapid.SampledFrom([]string{"", "own"}).Draw(t, "service"), set
	default:
		owner = template.Deployment(name, size)
	}
	owner.SetUID("owner")
	pod := kube.PodOf(owner, int(size)-1)
	if _, deployed := owner.(*appsv1.Deployment); deployed {
		const hash = "5d4f8b7c96"
		pod.GenerateName, pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = pod.GenerateName+hash+"-", hash
		pod.OwnerReferences[0].Kind, pod.OwnerReferences[0].Name = "ReplicaSet", owner.GetName()+"-"+hash
	}
	owner.SetUID("")
	return owner, pod
}

// kubeletStarts holds the kubelet's one limit on names that the API server does not check.
func kubeletStarts(pod *corev1.Pod) bool {
	fqdn := pod.Spec.SetHostnameAsFQDN != nil && pod.Spec.Subdomain != "" && !pod.Spec.HostNetwork
	return !fqdn || len(fmt.Sprintf("%s.%s.%s.svc.cluster.local", cmp.Or(pod.Spec.Hostname, pod.Name), pod.Spec.Subdomain, pod.Namespace)) <= 64
}

func TestTheLabelAloneKeepsAValidPodValidOrIsRefusedAtApply(t *testing.T) {
	n, outcomes := parallel(t), map[string]int{}
	create := func(object client.Object) error { return n.API.Create(t.Context(), object, client.DryRunAll) }
	_, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "400")
	rapid.Check(t, func(t *rapid.T) {
		template := kube.Template{PodTemplateSpec: someTemplate(t)}
		template.Spec.RestartPolicy = corev1.RestartPolicyNever
		template.Labels["jobwire.io/job"] = rapid.SampledFrom([]string{"auto", "", "j", "9_Lives.x", someName(t, 63)}).Draw(t, "label")
		owner, pod := lastPod(t, template)
		plain := pod.DeepCopy()
		delete(plain.Labels, "jobwire.io/job")
		if create(plain) != nil || !kubeletStarts(plain) {
			outcomes["invalid as it was"]++
			return
		}
		_, bare := owner.(*corev1.Pod)
		switch err := create(owner); {
		case strings.Contains(fmt.Sprint(err), `.jobwire.io" denied the request`):
			outcomes["refused"]++
		// jobwire does not change a workload, so that was the API server's own word.
		case err != nil && !bare:
			outcomes["invalid as it was"]++
		default:
			outcomes["admitted"]++
			if err := create(pod); err != nil || !kubeletStarts(pod) || pod.Labels["jobwire.io/id"] == "" {
				t.Fatalf("%T was not refused, and its pod %s.%s cannot run: %.500v", owner, pod.Spec.Hostname, pod.Spec.Subdomain, err)
			}
		}
	})
	t.Log(outcomes)
	if outcomes["admitted"] < 100 || outcomes["refused"] < 50 {
		t.Error("too few cases of one kind")
	}
}

// AKS leaves alone a webhook configuration that has this annotation, and then relies on it to leave out kube-system.
func TestTheWebhooksOptOutOfAKSsEnforcer(t *testing.T) {
	n := parallel(t)
	var mutating admissionv1.MutatingWebhookConfiguration
	var validating admissionv1.ValidatingWebhookConfiguration
	n.Must(errors.Join(n.Get("00-jobwire", &mutating), n.Get("00-jobwire", &validating)))
	n.Equal(mutating.Annotations["admissions.enforcer/disabled"]+validating.Annotations["admissions.enforcer/disabled"], "truetrue")
	for _, selector := range []*metav1.LabelSelector{mutating.Webhooks[0].NamespaceSelector, mutating.Webhooks[1].NamespaceSelector, validating.Webhooks[0].NamespaceSelector} {
		n.Contains(metav1.FormatLabelSelector(selector), "notin (jobwire-system,kube-system)")
	}
}

func TestTheControllerLogsWhatItDoesWithTheJobsKey(t *testing.T) {
	n := parallel(t)
	n.Create(kube.Script("j", "", "secrets=late").Pod("p"))
	n.Event("MissingReference")
	n.Create(kube.Secret("late"))
	n.AwaitPods(members, 1, kube.Ungated)
	n.Eventually(func() error {
		logs.Lock()
		defer logs.Unlock()
		var said []string
		for line := range bytes.Lines(logs.text.Bytes()) {
			var entry struct{ Level, Job, Msg, Object, Reason, To string }
			if json.Unmarshal(line, &entry) == nil && entry.Job == n.ID+"/j" {
				said = append(said, entry.Level+" "+entry.Msg+": "+entry.Object+entry.Reason+entry.To)
			}
		}
		missing := slices.DeleteFunc([]string{
			"INFO created an object: Service j-peers", "INFO sent an Event: MissingReference", "INFO told pods: take a rank, since all that it needs exists",
		}, func(want string) bool { return slices.Contains(said, want) })
		return kube.Expect(len(missing) == 0 && len(said) < 12, fmt.Sprint("few lines, and ", missing), said)
	})
}
