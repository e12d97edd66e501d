package bench

import (
	"context"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/reviews"
	"jobwire.io/jobwire/webhook"
)

// BenchmarkCreation uses dry runs, so that it times admission and neither etcd nor the controller's later writes.
// The webhooks take turns, so that the machine's noise falls on all alike.
func BenchmarkCreation(b *testing.B) {
	m, n := install(b)
	register(n, "idle", admission.Allowed(""))
	register(n, "replay", replay())
	labels := map[string]string{"none": "none", "idle": "idle", "replay": "replay", "jobwire": job.NameLabel}

	const rounds, requests = 10, 320
	for _, clients := range []int{1, 32} {
		b.Run(fmt.Sprint(clients), func(b *testing.B) {
			times, admitted := map[string][]time.Duration{}, m.Metric("jobwire_admissions_total")
			for range rounds {
				for name, label := range labels {
					times[name] = append(times[name], timeCreations(n, labelled(label), requests, clients)...)
				}
			}
			admitted = m.Metric("jobwire_admissions_total") - admitted
			if admitted != rounds*requests {
				b.Fatalf("%v pods reached jobwire, and %d had its label", admitted, rounds*requests)
			}
			for name, list := range times {
				slices.Sort(list)
				b.ReportMetric(list[len(list)/2].Seconds()*1000, "ms-p50-"+name)
				b.ReportMetric(list[len(list)*99/100].Seconds()*1000, "ms-p99-"+name)
			}
		})
	}
}

func labelled(key string) *corev1.Pod {
	pod := reviews.Pod(40)
	pod.Namespace = ""
	pod.ManagedFields = nil
	pod.OwnerReferences = nil
	pod.Labels = map[string]string{key: "j"}
	return pod
}

func timeCreations(n *kube.Namespace, template *corev1.Pod, requests, clients int) []time.Duration {
	times := make([]time.Duration, requests)
	concurrently(requests, clients, func(i int) error {
		pod, start := template.DeepCopy(), time.Now()
		defer func() { times[i] = time.Since(start) }()
		return n.API.Create(n.Context(), pod, client.DryRunAll)
	})
	return times
}

// replay is jobwire's answer, made in advance. It shows what the API server itself spends on the patch.
func replay() admission.Response {
	answer := reviews.Answer(reviews.Send(webhook.Pods(webhook.Options{}), reviews.Create(reviews.JSON(labelled(job.NameLabel)))))
	const label = `[{"op":"add","path":"/metadata/labels/jobwire.io~1job","value":"j"},`
	return admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{
		Allowed: true, PatchType: answer.PatchType, Patch: append([]byte(label), answer.Patch[1:]...),
	}}
}

// register gives one answer to every pod that has the name as a label.
func register(n *kube.Namespace, name string, answer admission.Response) {
	handler := &admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response { return answer })}
	server := httptest.NewTLSServer(handler)
	n.Cleanup(server.Close)
	var ours registrationv1.MutatingWebhookConfiguration
	n.Must(n.Get("00-jobwire", &ours))
	hook := ours.Webhooks[len(ours.Webhooks)-1]
	hook.ObjectSelector.MatchExpressions[0].Key = name
	hook.ClientConfig = registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})}
	n.Create(&registrationv1.MutatingWebhookConfiguration{ObjectMeta: kube.Named(name), Webhooks: []registrationv1.MutatingWebhook{hook}})
	time.Sleep(time.Second)
}
