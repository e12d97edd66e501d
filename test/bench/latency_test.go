package bench

import (
	"context"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/reviews"
)

// BenchmarkCreation uses dry runs, so that it times admission and neither etcd nor the controller's later writes.
func BenchmarkCreation(b *testing.B) {
	_, n := install(b)
	idle := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response { return admission.Allowed("") })})
	defer idle.Close()
	var ours admissionv1.MutatingWebhookConfiguration
	n.Must(n.Get("00-jobwire", &ours))
	hook := ours.Webhooks[0]
	hook.ObjectSelector.MatchExpressions[0].Key = "idle"
	hook.ClientConfig = admissionv1.WebhookClientConfig{URL: &idle.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: idle.Certificate().Raw})}
	n.Create(&admissionv1.MutatingWebhookConfiguration{ObjectMeta: kube.Named("idle"), Webhooks: []admissionv1.MutatingWebhook{hook}})
	time.Sleep(time.Second)

	const requests = 1000
	for _, clients := range []int{1, 32} {
		for _, c := range [][2]string{{"none", "none"}, {"idle", "idle"}, {"jobwire", "jobwire.io/job"}} {
			b.Run(fmt.Sprint(clients, "/", c[0]), func(b *testing.B) {
				template, times := reviews.Pod(40), make([]time.Duration, requests)
				template.Namespace, template.ManagedFields, template.OwnerReferences, template.Labels = "", nil, nil, map[string]string{c[1]: "j"}
				concurrently(requests, clients, func(i int) error {
					pod, start := template.DeepCopy(), time.Now()
					defer func() { times[i] = time.Since(start) }()
					return n.API.Create(b.Context(), pod, client.DryRunAll)
				})
				slices.Sort(times)
				b.ReportMetric(times[requests/2].Seconds()*1000, "ms-p50")
				b.ReportMetric(times[requests*99/100].Seconds()*1000, "ms-p99")
			})
		}
	}
}
