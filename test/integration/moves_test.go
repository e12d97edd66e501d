//go:build integration

package integration

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/test/kube"
)

func TestTheManagersRightsToMoveAreConfined(t *testing.T) {
	n, ctx := parallel(t), t.Context()
	manager, pods := shared.asManager(n), map[string]*corev1.Pod{}
	for name, setting := range map[string]string{"movable": "move-after=2", "choosy": "move-after=2", "fixed": "move-after="} {
		// The missing Secret keeps the pod gated.
		owner := kube.Script(name, "", "max-restarts=3", "secrets=absent", setting).IndexedJob(name, 1)
		owner.Spec.PodFailurePolicy = kube.FailurePolicy()
		n.Create(owner)
		pods[name] = kube.PodOf(owner, 0)
		n.Create(pods[name])
	}
	affinity := func(pod, text string) func() error {
		return func() error {
			return manager.Patch(ctx, pods[pod].DeepCopy(), merge(`{"spec":{"affinity":{"nodeAffinity":{`+text+`}}}}`))
		}
	}
	prefers := func(operator string) string {
		return `"preferredDuringSchedulingIgnoredDuringExecution":[{"weight":100,"preference":{"matchFields":[{"key":"metadata.name","operator":"` + operator + `","values":["n"]}]}}]`
	}
	requires := func(operator string) string {
		return `"requiredDuringSchedulingIgnoredDuringExecution":{"nodeSelectorTerms":[{"matchFields":[{"key":"metadata.name","operator":"` + operator + `","values":["n"]}]}]}`
	}
	n.Patch(pods["choosy"], `{"spec":{"affinity":{"nodeAffinity":{`+prefers("In")+`}}}}`)
	const refusal = "may only add a requirement against"
	for _, c := range []struct {
		want string
		try  func() error
	}{
		{refusal, affinity("movable", prefers("In"))},
		{refusal, affinity("movable", requires("In"))},
		{refusal, affinity("fixed", requires("NotIn"))},
		{"<nil>", affinity("movable", requires("NotIn"))},
		{refusal, affinity("choosy", `"preferredDuringSchedulingIgnoredDuringExecution":null`)},
		{"only fail a pod", func() error {
			return manager.Status().Patch(ctx, pods["fixed"].DeepCopy(), disruption("MovedByJobwire"))
		}},
		{"<nil>", func() error {
			return manager.Status().Patch(ctx, pods["movable"].DeepCopy(), disruption("MovedByJobwire"))
		}},
		{"forbidden", func() error {
			return manager.Patch(ctx, &corev1.Node{ObjectMeta: kube.Named("n")}, merge(`{"spec":{"unschedulable":true}}`))
		}},
	} {
		n.Eventually(func() error {
			err := c.try()
			return kube.Expect(strings.Contains(fmt.Sprint(err), c.want), c.want, err)
		})
	}
}
