//go:build integration

package integration

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/kube"
)

func TestTheManagerRemovesOnlyFailedMembersThatRestartTogether(t *testing.T) {
	n, ctx := parallel(t), t.Context()
	manager, plain := shared.asManager(n), kube.Script("plain", "").Pod("plain")
	train := kube.Script("train", "", "max-restarts=1").IndexedJob("train", 1)
	n.Create(plain, train)
	n.Create(kube.PodOf(train, 0))
	member, failed := &n.AwaitPods(members+"=train", 1, kube.Released)[0], merge(`{"status":{"phase":"Failed"}}`)
	for _, c := range []struct {
		want string
		try  func() error
	}{
		{"only members with", func() error { return manager.Status().Patch(ctx, plain.DeepCopy(), failed) }},
		{"only members with", func() error { return manager.Delete(ctx, plain) }},
		{"only one that has failed", func() error { return manager.Delete(ctx, member) }},
		{"only fail a pod", func() error {
			return manager.Status().Patch(ctx, member.DeepCopy(), merge(`{"status":{"phase":"Succeeded"}}`))
		}},
		{"only fail a pod", func() error {
			return manager.Status().Patch(ctx, member.DeepCopy(), merge(`{"metadata":{"labels":{"app":"db"}},"status":{"phase":"Failed"}}`))
		}},
		{"<nil>", func() error { return manager.Status().Patch(ctx, member.DeepCopy(), failed) }},
	} {
		n.Eventually(func() error {
			err := c.try()
			return kube.Expect(strings.Contains(fmt.Sprint(err), c.want), c.want, err)
		})
	}
}

func TestAProgramsTokenReportsOnlyItsOwnAttempts(t *testing.T) {
	n := parallel(t)
	train := kube.Script("train", "", "max-restarts=1", "output=secret://out").IndexedJob("train", 1)
	n.Create(train)
	n.Create(kube.PodOf(train, 0))
	pod, web := &n.AwaitPods(members+"=train", 1, kube.Released)[0], shared.caller(n)
	epoch, own := protocol.ParseSignal(pod.Annotations[protocol.SignalAnnotation]).Group.Epoch, tokenOf(n, pod, protocol.AttemptsAudience)
	report := func(rest string) string {
		return `{"epoch":"` + epoch + `","tally":{"started":1,"settled":1}` + rest + `}`
	}
	for _, c := range []struct{ path, token, body, want string }{
		{protocol.PublishPath, own, `{"container":"main"}`, "401"},
		{protocol.AttemptsPath, tokenOf(n, pod, protocol.TokenAudience), report(""), "401"},
		{protocol.AttemptsPath, own, `{"epoch":"another"}`, "403"},
		{protocol.AttemptsPath, own, report(`,"verdict":{"cause":{"kind":"made up"}}`), "400"},
		{protocol.AttemptsPath, own, report(`,"verdict":{"attempt":0}`), "200"},
		{protocol.AttemptsPath, own, report(`,"verdict":{"cause":{"kind":"stalled"}}`), "200"},
	} {
		status, _ := web(c.path, c.token, c.body)
		n.Equal(c.body+" "+status, c.body+" "+c.want)
	}
	var stored corev1.ConfigMap
	n.Must(n.Get(job.Attempts("train"), &stored))
	n.Equal(protocol.Encode(protocol.ParseAttempts(stored.Data[protocol.AttemptsKey]).Verdict), `{"attempt":0}`)
}
