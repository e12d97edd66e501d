// Package peers sets jobwire's handler beside others. It is a module of its own, to keep them out of jobwire's.
package peers

import (
	"context"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"
	"sigs.k8s.io/lws/pkg/webhooks"

	"jobwire.io/jobwire/test/reviews"
	"jobwire.io/jobwire/webhook"
)

func BenchmarkAdmission(b *testing.B) {
	log.SetLogger(logr.Discard())
	nothing := &admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response { return admission.Allowed("") })}
	for _, size := range reviews.Sizes {
		pod := reviews.Pod(size.Variables)
		worker := pod.DeepCopy()
		worker.Labels[lws.SetNameLabelKey] = "train"
		worker.Labels[lws.GroupIndexLabelKey] = "0"
		worker.Spec.Subdomain = "train"
		worker.Annotations = map[string]string{lws.SizeAnnotationKey: "4", lws.LeaderPodNameAnnotationKey: "train"}
		b.Run("pod="+size.Name+"/handler=lws", func(b *testing.B) {
			reviews.Measure(b, admission.WithDefaulter[*corev1.Pod](scheme.Scheme, webhooks.NewPodWebhook(nil)), worker, true)
		})
		b.Run("pod="+size.Name+"/handler=nothing", func(b *testing.B) { reviews.Measure(b, nothing, pod, false) })
		b.Run("pod="+size.Name+"/handler=jobwire", func(b *testing.B) { reviews.Measure(b, webhook.Pods(webhook.Options{}), pod, true) })
	}
}
