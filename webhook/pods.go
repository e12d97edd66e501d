package webhook

import (
	"context"
	"net/http"

	"github.com/go-json-experiment/json"
	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"jobwire.io/jobwire/mutate"
)

// pod leaves out managedFields and status, which are large and of no use here.
type pod struct {
	Metadata struct {
		Name            string                  `json:"name"`
		GenerateName    string                  `json:"generateName"`
		Labels          map[string]string       `json:"labels"`
		Annotations     map[string]string       `json:"annotations"`
		OwnerReferences []metav1.OwnerReference `json:"ownerReferences"`
	} `json:"metadata"`
	Spec corev1.PodSpec `json:"spec"`
}

// operation sheds jsonpatch's own marshalling, which encodes each value in a buffer of its own.
type operation jsonpatch.Operation

// Pods returns the mutating webhook, which wires each labelled pod as it is created.
func Pods(options Options) http.Handler {
	return handler(options, func(ctx context.Context, req *request[pod]) admissionv1.AdmissionResponse {
		if req.Operation != admissionv1.Create || req.Kind.Kind != "Pod" {
			return admissionv1.AdmissionResponse{Allowed: true}
		}
		meta := req.Object.Metadata
		result, err := mutate.Pod(&corev1.Pod{Spec: req.Object.Spec, ObjectMeta: metav1.ObjectMeta{
			Name: meta.Name, GenerateName: meta.GenerateName, Namespace: req.Namespace,
			Labels: meta.Labels, Annotations: meta.Annotations, OwnerReferences: meta.OwnerReferences,
		}}, options.Options, options.namespaceFor(ctx, req))
		if err != nil {
			return refuse(err)
		}
		response := admissionv1.AdmissionResponse{Allowed: true, Warnings: result.Warnings}
		if len(result.Patch) == 0 {
			return response
		}
		operations := make([]operation, len(result.Patch))
		for i, op := range result.Patch {
			operations[i] = operation(op)
		}
		response.Patch, err = json.Marshal(operations, encoding)
		if err != nil {
			return refuse(err)
		}
		response.PatchType = new(admissionv1.PatchTypeJSONPatch)
		return response
	})
}
