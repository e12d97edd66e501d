package webhook

import (
	"context"
	"net/http"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/go-json-experiment/json/jsontext"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/plan/preview"
	"jobwire.io/jobwire/mutate"
)

// Workloads returns the validating webhook, which shows at "kubectl apply" what Pods would say later.
// It allows whatever it does not understand.
func Workloads(options Options) http.Handler {
	return handler(options, func(ctx context.Context, req *request[jsontext.Value]) admissionv1.AdmissionResponse {
		object := decodeWorkload(req.Object)
		old := decodeWorkload(req.OldObject)
		if object == nil || !needsReview(object, old) {
			return admissionv1.AdmissionResponse{Allowed: true}
		}
		object.SetNamespace(req.Namespace)

		// A profile may follow, or be corrected, later in the same "kubectl apply".
		namespace := options.namespace(ctx, req.Namespace)
		unsure := false
		find := namespace.Profile
		namespace.Profile = func(name string) (profile *mutate.Profile, err error) {
			if find != nil {
				profile, err = find(name)
			}
			unsure = unsure || profile == nil
			return profile, err
		}
		admitted, err := preview.Admit(object, options.Options, namespace)
		if err == nil && old == nil {
			err = preview.CheckNew(admitted)
		}
		switch {
		case err != nil && unsure:
			return admissionv1.AdmissionResponse{Allowed: true, Warnings: preview.Faults(err)}
		case err != nil:
			return refuse(err)
		}
		warnings := preview.Misplaced(object)
		for _, part := range admitted {
			warnings = append(warnings, part.Warnings...)
		}
		return admissionv1.AdmissionResponse{Allowed: true, Warnings: warnings}
	})
}

func decodeWorkload(data []byte) workload.Object {
	decoded, _, err := scheme.Codecs.UniversalDeserializer().Decode(data, nil, nil)
	if object, ok := decoded.(workload.Object); err == nil && ok && workload.Of(object) != nil {
		return object
	}
	if set := (&unstructured.Unstructured{}); set.UnmarshalJSON(data) == nil && len(preview.Templates(set)) > 0 {
		return set
	}
	return nil
}

// needsReview passes over what another controller makes, what is being deleted, and updates that leave the template alone.
func needsReview(object, old workload.Object) bool {
	if metav1.GetControllerOfNoCopy(object) != nil || object.GetDeletionTimestamp() != nil {
		return false
	}
	return old == nil || !equality.Semantic.DeepEqual(preview.Templates(object), preview.Templates(old))
}
