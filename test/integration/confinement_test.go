//go:build integration

package integration

import (
	"fmt"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/kube"
)

func merge(patch string) client.Patch {
	return client.RawPatch(types.StrategicMergePatchType, []byte(patch))
}

func (i *installation) asManager(n *kube.Namespace) client.Client {
	api, err := client.New(i.AsManager, client.Options{})
	n.Must(err)
	return client.NewNamespacedClient(client.NewDryRunClient(api), n.ID)
}

func TestTheManagersCredentialsAreConfined(t *testing.T) {
	n, ctx := parallel(t), t.Context()
	manager, theirs := shared.asManager(n), kube.Secret("theirs")
	member, stranger := kube.Script("j", "").Pod("member"), kube.Script("", "").Pod("stranger")
	stranger.Labels = nil
	n.Create(theirs, member, stranger)
	ours := metav1.ObjectMeta{Name: "x", Labels: map[string]string{"app.kubernetes.io/managed-by": "jobwire"}, Annotations: map[string]string{corev1.ServiceAccountNameKey: "default"}}
	changeWebhook := func(change func(*admissionv1.MutatingWebhook)) func() error {
		return func() error {
			var configuration admissionv1.MutatingWebhookConfiguration
			n.Must(n.Get("00-jobwire", &configuration))
			change(&configuration.Webhooks[0])
			return manager.Update(ctx, &configuration)
		}
	}
	for _, c := range []struct {
		want string
		try  func() error
	}{
		{"only Opaque", func() error {
			return manager.Create(ctx, &corev1.Secret{ObjectMeta: ours, Type: corev1.SecretTypeServiceAccountToken})
		}},
		{"labelled as its own", func() error { return manager.Delete(ctx, theirs) }},
		{"labelled as its own", func() error {
			return manager.Update(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "theirs", Labels: ours.Labels}})
		}},
		{"within the cluster", func() error {
			return manager.Create(ctx, &corev1.Service{ObjectMeta: ours, Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "example.test"}})
		}},
		{"only its own gate", func() error {
			return manager.Patch(ctx, member, merge(`{"spec":{"containers":[{"name":"main","image":"other"}]}}`))
		}},
		{"only its own gate", func() error { return manager.Patch(ctx, member, merge(`{"metadata":{"labels":{"app":"db"}}}`)) }},
		{"only its own gate", func() error { return manager.Patch(ctx, member, merge(`{"metadata":{"annotations":{"a":"b"}}}`)) }},
		{"only labelled pods", func() error { return manager.Patch(ctx, stranger, merge(`{"spec":{"activeDeadlineSeconds":1}}`)) }},
		{"jobwire may change only", func() error {
			return manager.Patch(ctx, stranger, merge(`{"metadata":{"labels":{"jobwire.io/id":"j"}}}`))
		}},
		{"only the caBundle", changeWebhook(func(w *admissionv1.MutatingWebhook) { w.ClientConfig.Service.Path = new("/other") })},
		{"only the caBundle", changeWebhook(func(w *admissionv1.MutatingWebhook) { w.ClientConfig.Service.Name = "other" })},
		{"only the caBundle", changeWebhook(func(w *admissionv1.MutatingWebhook) { w.ObjectSelector = nil })},
		{"only the caBundle", changeWebhook(func(w *admissionv1.MutatingWebhook) { w.TimeoutSeconds = new(int32(30)) })},
		{"only the caBundle", changeWebhook(func(w *admissionv1.MutatingWebhook) {
			w.ReinvocationPolicy = new(admissionv1.IfNeededReinvocationPolicy)
		})},
		{"only jobwire may change", func() error {
			return n.API.Patch(ctx, member, merge(`{"metadata":{"annotations":{"status.jobwire.io/rank":"9"}}}`), client.DryRunAll)
		}},
		{"only jobwire may change", func() error {
			return n.API.Patch(ctx, stranger, merge(`{"metadata":{"labels":{"jobwire.io/id":"j"}}}`), client.DryRunAll)
		}},
		{"jobwire sets the label", func() error {
			forged := kube.Script("", "").Pod("forged")
			forged.Labels = map[string]string{"jobwire.io/id": "j"}
			return n.API.Create(ctx, forged, client.DryRunAll)
		}},
	} {
		// A policy takes a moment to come into force.
		n.Eventually(func() error {
			err := c.try()
			return kube.Expect(strings.Contains(fmt.Sprint(err), c.want), c.want, err)
		})
	}
}

func TestAPodPublishesOnlyToItsOwnTargetWhileItLives(t *testing.T) {
	n := parallel(t)
	mine := kube.Script("a", "", "output=secret://mine").Pod("mine")
	plain := kube.Script("b", "").Pod("plain")
	n.Create(mine, plain)
	n.AwaitPods(members, 2, kube.Ungated)
	other := shared.namespace(t)
	other.Create(kube.Script("a", "", "output=secret://mine").Pod("mine"))

	token := func(pod *corev1.Pod, audience string) string { return tokenOf(n, pod, audience) }
	web := shared.caller(n)
	publish := func(token, body string) string {
		status, _ := web(protocol.PublishPath, token, body)
		return status
	}

	own, body := token(mine, protocol.TokenAudience), `{"container":"main","namespace":"`+other.ID+`","secret":"chosen","files":{"k":"dg=="}}`
	n.Equal(publish(token(nil, protocol.TokenAudience), body), "401")
	n.Equal(publish(token(mine, "elsewhere"), body), "401")
	n.Equal(publish(token(plain, protocol.TokenAudience), body), "403")
	n.Equal(publish(own, `{"container":"other"}`), "403")
	n.Equal(publish(own, `{"files":{"k":"`+strings.Repeat("A", 2<<20)), "413")
	n.Equal(publish(own, body), "200")
	n.Must(n.Get("mine-v1", &corev1.Secret{}))
	n.Contains(fmt.Sprint(n.Get("chosen", &corev1.Secret{}), other.Get("mine", &corev1.Secret{})), `"chosen" not found`, `"mine" not found`)

	n.Delete(mine)
	n.Create(kube.Script("a", "", "output=secret://mine").Pod("mine"))
	n.Equal(publish(own, body), "401")
	n.Eventually(func() error {
		return kube.Expect(publish(token(plain, protocol.TokenAudience), body) == "429", "a limit on the rate", "none")
	})
}

func TestWithFewRights(t *testing.T) {
	i := own(t)
	n, outside := kube.New(t, i.Config), kube.New(t, i.Config)
	n.Must(i.API.Delete(t.Context(), &rbacv1.ClusterRoleBinding{ObjectMeta: kube.Named("jobwire-jobs")}))
	n.Must(i.ApplyChart("rbac.secrets=false", "namespaces={"+n.ID+"}"))
	i.start(t, i.Address, "--no-secrets", "--namespaces="+n.ID)
	n.Eventually(n.Probe)

	n.Create(kube.Script("j", "", "secrets=unseen").Pod("p"))
	n.AwaitPods(members, 1, kube.Ungated)
	n.Refused(kube.Script("j", "", "output=secret://out").Pod("q"), "no rights over Secrets")
	n.Contains(fmt.Sprint(i.asManager(n).List(t.Context(), &corev1.SecretList{})), "forbidden")
	n.Contains(fmt.Sprint(i.asManager(outside).List(t.Context(), &corev1.PodList{})), "forbidden")
	untouched := kube.Script("j", "").Pod("p")
	outside.Create(untouched)
	n.Equal(untouched.Spec.Subdomain, "")
}

func TestThePoliciesPassTheClustersTypeCheck(t *testing.T) {
	s := withControllers(t)
	for _, name := range []string{"objects", "members", "other-pods", "id", "webhooks"} {
		var policy admissionv1.ValidatingAdmissionPolicy
		s.Eventually(func() error {
			s.Must(s.Get("jobwire-"+name, &policy))
			return kube.Expect(policy.Status.ObservedGeneration == policy.Generation, "a check of "+name, policy.Status)
		})
		if found := policy.Status.TypeChecking; found != nil && len(found.ExpressionWarnings) > 0 {
			t.Errorf("%s: %+v", name, found.ExpressionWarnings)
		}
	}
}
