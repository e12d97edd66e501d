package mutate_test

import (
	"fmt"
	"strings"
	"testing"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/mutate"
	"jobwire.io/jobwire/test/expect"
)

func TestASidecarIsLimitedAsItsPodIs(t *testing.T) {
	const requests, own = "requests: {cpu: 1, memory: 1Gi}", `, @agent-resources: "cpu=2,memory=512Mi"`
	for _, c := range []struct{ resources, annotation, checkpoint, output string }{
		{"", "", "0-0 0-0", "0-0 0-0"},
		{"", own, "0-0 0-0", "0-0 0-0"},
		{requests, "", "250m-0 128Mi-384Mi", "250m-0 128Mi-128Mi"},
		{requests, own, "2-0 512Mi-512Mi", "2-0 512Mi-512Mi"},
		{requests, `, @agent-resources: "memory=100Mi"`, "250m-0 100Mi-100Mi", "250m-0 100Mi-100Mi"},
		{requests + ", limits: {memory: 2Gi}", "", "250m-0 384Mi-384Mi", "250m-0 128Mi-128Mi"},
		{"limits: {cpu: 1, memory: 1Gi}", "", "250m-250m 384Mi-384Mi", "250m-250m 128Mi-128Mi"},
		{"limits: {cpu: 1, memory: 1Gi}", own, "2-2 512Mi-512Mi", "2-2 512Mi-512Mi"},
	} {
		pod := podOf(t, `@checkpoint: "s3://b/{job}/{rank}", @output: "s3://b"`+c.annotation, "containers: [{name: main, command: [x], resources: {"+c.resources+"}}]")
		got := map[string]string{}
		for _, added := range wire(t, pod, mutate.Namespace{}).Spec.InitContainers {
			if r := added.Resources; added.RestartPolicy != nil {
				got[added.Name] = fmt.Sprintf("%s-%s %s-%s", r.Requests.Cpu(), r.Limits.Cpu(), r.Requests.Memory(), r.Limits.Memory())
				expect.Equal(t, int64(expect.Must(protocol.ParseTask(added.Args[0])).Memory), r.Limits.Memory().Value())
			}
		}
		expect.Equal(t, got, map[string]string{protocol.CheckpointContainer: c.checkpoint, protocol.PersistContainer: c.output})
	}
}

func TestWhatMayNotMeanWhatWasIntendedGetsAWarning(t *testing.T) {
	for annotations, want := range map[string]string{
		`@agent-resources: cpu=2`: "has no effect: sidecars have no limits",
		`@checkpoint: "s3://b/{job}/{rank}", @checkpoint-ignore: "runs wandb"`: `for several, write "runs,wandb"`,
		`@inputs: "a=s3://b#exclude=a.bin b.bin"`:                              `for several, write "a.bin,b.bin"`,
		`jobwrie.io/output: "s3://b"`:                                          "jobwrie.io/output has no effect; jobwire's keys start with jobwire.io/",
		`jobset.sigs.k8s.io/name: a, job-name: a`:                              "",
	} {
		warnings := expect.Must(mutate.Pod(podOf(t, annotations, "containers: [{name: main, command: [x]}]"), mutate.Options{}, mutate.Namespace{})).Warnings
		if got := strings.Join(warnings, " | "); !strings.Contains(got, want) || (want == "" && got != "") {
			t.Errorf("%s: got %q", annotations, got)
		}
	}
}
