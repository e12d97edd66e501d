package preview

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/mutate"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/kube"
)

func setOf(text string) *unstructured.Unstructured {
	return expect.YAML[unstructured.Unstructured](strings.ReplaceAll(text, "@", job.Prefix))
}

func memberWith(labels, annotations string) string {
	return fmt.Sprintf(`{metadata: {labels: {%s}, annotations: {%s}}, spec: {containers: [{name: main, command: [x]}]}}`, labels, annotations)
}

func jobSetWith(spec string, parts ...string) *unstructured.Unstructured {
	return setOf(fmt.Sprintf(`{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: s, namespace: ns}, spec: {%s replicatedJobs: [%s]}}`, spec, strings.Join(parts, ",")))
}

func replicated(name, more string, size int, template string) string {
	return fmt.Sprintf(`{name: %s, %s template: {spec: {parallelism: %d, template: %s}}}`, name, more, size, template)
}

func leaderWorkerSetWith(spec, template string) *unstructured.Unstructured {
	return setOf(fmt.Sprintf(`{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, metadata: {name: s, namespace: ns},
		spec: {%s leaderWorkerTemplate: {size: 3, workerTemplate: %s}}}`, spec, template))
}

func TestTheJobsThatSetsForm(t *testing.T) {
	const auto = `"@job": auto`
	grouped, waiting := memberWith(auto, `"@scope": " Group"`), memberWith(auto, `"@scope": group, "@wait": peers`)
	const after = "dependsOn: [{name: a, status: Ready}],"
	for want, set := range map[string]*unstructured.Unstructured{
		"s-hosts: s-z-0-0.s s-a-0-0.s s-a-0-1.s s-a-1-0.s s-a-1-1.s": jobSetWith("", replicated("z", "", 1, grouped), replicated("a", "replicas: 2,", 2, grouped)),
		"s-hosts: s-b-0-0.own":                     jobSetWith("network: {subdomain: own},", replicated("a", "", 1, memberWith("", "")), replicated("b", after, 1, waiting)),
		"s-hosts: s-a-0-0.s-peers":                 jobSetWith("network: {enableDNSHostnames: false},", replicated("a", "", 1, grouped)),
		"s-a-0-hosts: s-a-0-0.s s-a-0-1.s":         jobSetWith("", replicated("a", "replicas: 2,", 2, memberWith(auto, ""))),
		"s-0-hosts: s-0.s s-0-1.s s-0-2.s":         leaderWorkerSetWith("", grouped),
		"own-0-hosts: s-0.s-0 s-0-1.s-0 s-0-2.s-0": leaderWorkerSetWith("networkConfig: {subdomainPolicy: UniquePerReplica},", memberWith(`"@job": own`, `"@scope": group`)),

		"remove that dependsOn":                                        jobSetWith("", replicated("a", "", 1, waiting), replicated("b", after, 1, waiting)),
		"remove its startupPolicy":                                     jobSetWith("startupPolicy: {startupPolicyOrder: InOrder},", replicated("a", "", 1, waiting), replicated("b", "", 1, waiting)),
		"spec.replicas of type int":                                    leaderWorkerSetWith(`replicas: "2",`, grouped),
		"in place of LeaderReady":                                      leaderWorkerSetWith("startupPolicy: LeaderReady,", memberWith(auto, `"@scope": group, "@max-restarts": "1"`)),
		`worker: jobwire.io/scope: "all": write "workload" or "group"`: leaderWorkerSetWith("", memberWith(auto, `"@scope": all`)),
	} {
		admitted, err := Admit(set, mutate.Options{}, mutate.Namespace{})
		if err != nil {
			if !strings.Contains(err.Error(), want) {
				t.Errorf("want %q, got %v", want, err)
			}
			continue
		}
		objects, warnings := Objects(admitted, "c")
		expect.Equal(t, warnings, nil)
		expect.Equal(t, objects[0].GetName()+": "+strings.Join(strings.Fields(objects[0].(*corev1.ConfigMap).Data["hosts"]), " "), want)
	}
}

func TestWhatKueueDoesNotCountIsNamed(t *testing.T) {
	const inQueue = "labels: {kueue.x-k8s.io/queue-name: q}"
	warnings := func(metadata, annotations string) string {
		j := jobOf(metadata, "", annotations, "")
		j.Spec.Template.Spec.Containers[0].Resources.Requests = kube.Resources("1", "1Gi")
		return strings.Join(expect.Must(Admit(j, mutate.Options{}, mutate.Namespace{}))[0].Warnings, "")
	}
	expect.Equal(t, warnings("", `"@output": "s3://b"`)+warnings(inQueue, ""), "")
	expect.Equal(t, warnings(inQueue, `"@output": "s3://b"`),
		"jobwire's containers request 300m of CPU and 160Mi of memory in each pod, which Kueue does not count; leave that much room on the nodes, beyond the queue's quota")
}
