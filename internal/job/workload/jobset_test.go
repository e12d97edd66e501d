package workload

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
)

func jobSetWith(spec string) *Set {
	const part = `{name: %s, replicas: 2, template: {spec: {parallelism: 1, template: {}}}}`
	object := expect.YAML[unstructured.Unstructured](fmt.Sprintf(
		`{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: s}, spec: {%s, replicatedJobs: [`+part+`, `+part+`]}}`, spec, "a", "b"))
	return expect.Must(SetOf(object, protocol.Membership{}))
}

func TestAPartWhoseFailedJobIsMadeAgainHasNotFinished(t *testing.T) {
	failed := &Workload{Finished: time.Unix(1, 0), Failed: true}
	for action, finished := range map[string]bool{"RestartJobSet": true, "RestartJob": false, "RestartJobAndIgnoreMaxRestarts": false} {
		set := jobSetWith("failurePolicy: {maxRestarts: 1, rules: [{action: " + action + "}]}")
		expect.Equal(t, !set.Workload(set.Parts[0], []*Workload{failed, {}}).Finished.IsZero(), finished)
	}
}

func TestASetsSuccessPolicySaysWhichMembersAreNeeded(t *testing.T) {
	for policy, want := range map[string]string{
		"{operator: All}": "true true",
		"{operator: All, targetReplicatedJobs: [a]}": "true false",
		"{operator: Any, targetReplicatedJobs: [a]}": "false false",
	} {
		set := jobSetWith("successPolicy: " + policy)
		expect.Equal(t, fmt.Sprint(set.Workload(set.Parts[0], nil).Needs(1), set.Workload(set.Parts[1], nil).Needs(1)), want)
	}
}
