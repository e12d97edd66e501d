package webhook

import (
	"context"
	"crypto/subtle"
	"errors"
	"net/http"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/mutate"
)

// Passes returns a mutating webhook that gives a pod Options.Pass, for Pods to check and remove.
//
// Any pod can post a review, and the API server does not say who it is. So serve this at a secret path, just
// before Pods, with the failure policy Ignore: under Fail, the API server would show the path in its errors.
func Passes(options Options) http.Handler {
	return handler(options, func(_ context.Context, req *request[struct{}]) admissionv1.AdmissionResponse {
		path := "/metadata/annotations/" + strings.ReplaceAll(protocol.PassAnnotation, "/", "~1")
		patch := protocol.Encode([]operation{{Operation: "add", Path: path, Value: options.Pass(req.Namespace)}})
		return admissionv1.AdmissionResponse{Allowed: true, Patch: []byte(patch), PatchType: new(admissionv1.PatchTypeJSONPatch)}
	})
}

var errNoPass = errors.New("profiles are read only for the API server, and the webhook passes.jobwire.io has not vouched for this request; " +
	"try again, and if it lasts, apply the manifests of this release")

// namespaceFor hides a namespace's profiles and LimitRanges from a caller who may not be the API server.
func (o Options) namespaceFor(ctx context.Context, req *request[pod]) mutate.Namespace {
	shown := req.Object.Metadata.Annotations[protocol.PassAnnotation]
	if o.Pass == nil || (shown != "" && subtle.ConstantTimeCompare([]byte(shown), []byte(o.Pass(req.Namespace))) == 1) {
		return o.namespace(ctx, req.Namespace)
	}
	return mutate.Namespace{Profile: func(string) (*mutate.Profile, error) { return nil, errNoPass }}
}
