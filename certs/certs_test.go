package certs

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	certutil "k8s.io/client-go/util/cert"

	"jobwire.io/jobwire/test/expect"
)

func TestANewCAIsTrustedBeforeItIsServedAndTheOldOneGoesLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := fake.NewClientset(expect.YAML[admissionv1.MutatingWebhookConfiguration](
			`{metadata: {name: 00-jobwire}, webhooks: [{name: secret, clientConfig: {service: {name: s}}}, {name: open, clientConfig: {service: {name: s}}}]}`))
		k := New(api, Options{Namespace: "home", SecretPaths: []string{"secret"}})
		// step returns how many CAs the API server trusts, and the one that is served.
		step := func(after time.Duration) (int, string) {
			time.Sleep(after)
			expect.Must(k.sync(t.Context()))
			hooks := expect.Must(api.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(t.Context(), "00-jobwire", metav1.GetOptions{})).Webhooks
			expect.Equal(t, []*string{hooks[0].ClientConfig.Service.Path, hooks[1].ClientConfig.Service.Path}, []*string{new(k.Path("secret")), nil})
			return len(expect.Must(certutil.ParseCertsPEM(hooks[1].ClientConfig.CABundle))), string(k.serving.Load().caPEM)
		}
		_, old := step(0)
		path := k.Path("secret")
		expect.Error(t, api.CoreV1().Secrets("home").Delete(t.Context(), "jobwire-tls", metav1.DeleteOptions{}), "")
		for _, c := range []struct {
			after time.Duration
			want  string
		}{{0, "2 true"}, {spreading, "2 false"}, {overlap, "1 false"}} {
			trusted, served := step(c.after)
			expect.Equal(t, fmt.Sprint(trusted, served == old), c.want)
		}
		expect.Equal(t, k.Path("secret"), path)
	})
}
