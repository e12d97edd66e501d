//go:build integration

package integration

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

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
	member, failed := &n.AwaitPods(members+"=train", 1, kube.Ungated)[0], merge(`{"status":{"phase":"Failed"}}`)
	for _, c := range []struct {
		want string
		try  func() error
	}{
		{"only members with", func() error { return manager.Status().Patch(ctx, plain.DeepCopy(), failed) }},
		{"only members with", func() error { return manager.Delete(ctx, plain) }},
		{"delete only such a pod", func() error { return manager.Delete(ctx, member) }},
		{"only fail a pod", func() error {
			return manager.Status().Patch(ctx, member.DeepCopy(), merge(`{"status":{"phase":"Succeeded"}}`))
		}},
		{"only fail a pod", func() error {
			return manager.Status().Patch(ctx, member.DeepCopy(), merge(`{"metadata":{"labels":{"app":"db"}},"status":{"phase":"Failed"}}`))
		}},
		{"only fail a pod", func() error {
			return manager.Status().Patch(ctx, member.DeepCopy(), merge(`{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`))
		}},
		{"<nil>", func() error { return manager.Status().Patch(ctx, member.DeepCopy(), disruption("UpgradedByJobwire")) }},
		{"<nil>", func() error { return manager.Status().Patch(ctx, member.DeepCopy(), failed) }},
		{"<nil>", func() error { return manager.Status().Patch(ctx, member.DeepCopy(), disruption("LostByJobwire")) }},
	} {
		n.Eventually(func() error {
			err := c.try()
			return kube.Expect(strings.Contains(fmt.Sprint(err), c.want), c.want, err)
		})
	}
}

func disruption(reason string) client.Patch {
	return merge(`{"status":{"conditions":[{"type":"DisruptionTarget","status":"True","reason":"` + reason + `"}]}}`)
}

func TestTheManagerRemovesOnlyTheJobsFinalizerFromADisruptedMemberThatIsBeingDeleted(t *testing.T) {
	n, ctx := parallel(t), t.Context()
	manager := shared.asManager(n)
	const refusal, other = "only the Job's finalizer", "example.test/other"
	for name, c := range map[string]struct {
		setting, annotation, phase, finalizer string
		running, undisrupted                  bool
	}{
		"allowed":     {},
		"running":     {running: true},
		"undisrupted": {undisrupted: true},
		"succeeded":   {phase: "Succeeded"},
		"alone":       {setting: "max-restarts="},
		"per-index":   {annotation: batchv1.JobIndexFailureCountAnnotation},
		"another":     {finalizer: other},
	} {
		owner := kube.Script(name, "", cmp.Or(c.setting, "max-restarts=1")).IndexedJob(name, 1)
		n.Create(owner)
		pod := kube.PodOf(owner, 0)
		pod.Finalizers = []string{batchv1.JobTrackingFinalizer, other}
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, cmp.Or(c.annotation, "unrelated"), "0")
		n.Create(pod)
		n.Must(n.API.Status().Patch(ctx, pod, merge(`{"status":{"phase":"`+cmp.Or(c.phase, "Running")+`"}}`)))
		if !c.undisrupted {
			n.Must(n.API.Status().Patch(ctx, pod, disruption("EvictionByEvictionAPI")))
		}
		if !c.running {
			n.Delete(pod)
		}
		removal := merge(`{"metadata":{"$deleteFromPrimitiveList/finalizers":["` + cmp.Or(c.finalizer, batchv1.JobTrackingFinalizer) + `"]}}`)
		n.Eventually(func() error {
			err := manager.Patch(ctx, pod.DeepCopy(), removal)
			return kube.Expect((name == "allowed" && err == nil) || (name != "allowed" && strings.Contains(fmt.Sprint(err), refusal)), name, err)
		})
	}
}

func TestAProgramsTokenReportsOnlyItsOwnAttempts(t *testing.T) {
	n := parallel(t)
	train := kube.Script("train", "", "max-restarts=1", "output=secret://out").IndexedJob("train", 1)
	n.Create(train)
	n.Create(kube.PodOf(train, 0))
	pod, web := &n.AwaitPods(members+"=train", 1, kube.Ungated)[0], shared.caller(n)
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
