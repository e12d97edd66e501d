// Package webhook serves jobwire's admission webhooks: AdmissionReview in, response out.
package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"jobwire.io/jobwire/mutate"
)

// maxReview holds an object and its old version at the API server's limit of 3 MiB each, and the envelope.
const maxReview = 7 << 20

// Options configure a handler. The zero value works.
type Options struct {
	mutate.Options
	// Namespace returns what surrounds a pod. Default: nothing.
	Namespace func(ctx context.Context, name string) mutate.Namespace
	// Pass returns what proves, for a namespace, that a pod's review comes from the API server: see Passes.
	// For a pod that lacks it, Namespace is not called. Default: every caller is trusted.
	Pass func(namespace string) string
	// Observe is told of each review: "allowed", "refused" or "malformed". Default: nobody is.
	Observe func(result string, took time.Duration)
}

func (o Options) namespace(ctx context.Context, name string) mutate.Namespace {
	if o.Namespace == nil {
		return mutate.Namespace{}
	}
	return o.Namespace(ctx, name)
}

// request is the part of an AdmissionRequest that is used, with the object decoded in the same pass.
type request[T any] struct {
	UID       types.UID               `json:"uid"`
	Kind      metav1.GroupVersionKind `json:"kind"`
	Namespace string                  `json:"namespace"`
	Operation admissionv1.Operation   `json:"operation"`
	Object    T                       `json:"object"`
	OldObject jsontext.Value          `json:"oldObject"`
}

var (
	buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}
	// The API server sends no duplicate names, and looking for them costs time.
	decoding = jsontext.AllowDuplicateNames(true)
	// Kubernetes' types are tagged for encoding/json.
	encoding = json.JoinOptions(jsonv1.OmitEmptyWithLegacySemantics(true), jsontext.AllowDuplicateNames(true))
)

func handler[T any](options Options, decide func(context.Context, *request[T]) admissionv1.AdmissionResponse) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		start := time.Now()
		result := "malformed"
		if options.Observe != nil {
			defer func() { options.Observe(result, time.Since(start)) }()
		}
		req, err := read[T](w, r)
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			http.Error(w, fmt.Sprintf("an AdmissionReview has at most %d bytes", maxReview), http.StatusRequestEntityTooLarge)
			return
		} else if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		response := decide(r.Context(), req)
		response.UID = req.UID
		result = "refused"
		if response.Allowed {
			result = "allowed"
		}
		w.Header().Set("Content-Type", "application/json")
		// If the API server has hung up there is nobody to tell, and it fails the request itself.
		_ = json.MarshalWrite(w, &admissionv1.AdmissionReview{
			TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"}, Response: &response,
		}, encoding, jsontext.AllowInvalidUTF8(true))
	})
}

func read[T any](w http.ResponseWriter, r *http.Request) (*request[T], error) {
	body := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(body)
	body.Reset()
	if _, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxReview)); err != nil {
		return nil, err
	}
	var review struct {
		Request *request[T] `json:"request"`
	}
	if err := json.Unmarshal(body.Bytes(), &review, decoding); err != nil {
		return nil, fmt.Errorf("reading the AdmissionReview: %w", err)
	}
	if review.Request == nil {
		return nil, errors.New("the AdmissionReview has no request")
	}
	return review.Request, nil
}

func refuse(err error) admissionv1.AdmissionResponse {
	return admissionv1.AdmissionResponse{Result: &metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: err.Error()}}
}
