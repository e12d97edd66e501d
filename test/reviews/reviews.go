// Package reviews makes AdmissionReviews as an API server sends them, for the webhook's tests and benchmarks.
package reviews

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"
)

// Sizes are the numbers of variables in the benchmarks' pods.
var Sizes = []struct {
	Name      string
	Variables int
}{{"small", 0}, {"ordinary", 40}, {"large", 3000}}

// statefulPod is a StatefulSet's pod after the API server's defaults and its own admission plugins.
const statefulPod = `
apiVersion: v1
kind: Pod
metadata:
  name: train-1
  generateName: train-
  namespace: default
  labels: {jobwire.io/job: train, app: train, apps.kubernetes.io/pod-index: "1", controller-revision-hash: train-6d4f7b8c9, statefulset.kubernetes.io/pod-name: train-1}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: train, uid: 0b1e6f0c-6a55-4c0e-9a3e-1f6f2f1f7c11, controller: true, blockOwnerDeletion: true}]
spec:
  hostname: train-1
  restartPolicy: Always
  dnsPolicy: ClusterFirst
  schedulerName: default-scheduler
  serviceAccount: default
  serviceAccountName: default
  securityContext: {}
  terminationGracePeriodSeconds: 30
  enableServiceLinks: true
  priority: 0
  preemptionPolicy: PreemptLowerPriority
  tolerations:
  - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
  - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
  volumes:
  - name: kube-api-access-7xk2p
    projected:
      defaultMode: 420
      sources:
      - serviceAccountToken: {expirationSeconds: 3607, path: token}
      - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
      - downwardAPI: {items: [{path: namespace, fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}]}
  containers:
  - name: main
    image: trainer:1
    imagePullPolicy: IfNotPresent
    command: [python, train.py]
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    resources: {requests: {cpu: "2", memory: 4Gi}, limits: {cpu: "2", memory: 4Gi}}
    volumeMounts: [{name: kube-api-access-7xk2p, readOnly: true, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}]
`

// Pod returns a labelled pod with some variables, and the managedFields that those bring.
func Pod(variables int) *corev1.Pod {
	pod := &corev1.Pod{}
	if err := yaml.UnmarshalStrict([]byte(statefulPod), pod); err != nil {
		panic(err)
	}
	owned := []string{`".":{}`}
	for i := range variables {
		name := fmt.Sprint("SETTING_", i)
		pod.Spec.Containers[0].Env = append(pod.Spec.Containers[0].Env, corev1.EnvVar{Name: name, Value: fmt.Sprint("some-value-", i)})
		owned = append(owned, `"k:{\"name\":\"`+name+`\"}":{".":{},"f:name":{},"f:value":{}}`)
	}
	fields := `{"f:metadata":{"f:generateName":{},"f:labels":{".":{},"f:app":{},"f:jobwire.io/job":{}},"f:ownerReferences":{".":{}}},` +
		`"f:spec":{"f:containers":{"k:{\"name\":\"main\"}":{".":{},"f:command":{},"f:env":{` + strings.Join(owned, ",") +
		`},"f:image":{},"f:imagePullPolicy":{},"f:name":{},"f:resources":{},"f:terminationMessagePath":{},"f:terminationMessagePolicy":{}}},` +
		`"f:dnsPolicy":{},"f:enableServiceLinks":{},"f:hostname":{},"f:restartPolicy":{},"f:schedulerName":{},"f:securityContext":{}}}`
	entry := `[{"manager":"kube-controller-manager","operation":"Update","apiVersion":"v1","time":"2026-01-01T00:00:00Z","fieldsType":"FieldsV1","fieldsV1":` + fields + `}]`
	if err := json.Unmarshal([]byte(entry), &pod.ManagedFields); err != nil {
		panic(err)
	}
	return pod
}

// JSON encodes what can be encoded.
func JSON[T any](value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

// Create returns the review of a pod's creation.
func Create(pod []byte) []byte {
	return JSON(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{
			UID: "7c9e6679-7425-40de-944b-e07fc1f90ae7", Namespace: "default", Operation: admissionv1.Create, Object: runtime.RawExtension{Raw: pod},
			Kind: metav1.GroupVersionKind{Version: "v1", Kind: "Pod"}, Resource: metav1.GroupVersionResource{Version: "v1", Resource: "pods"},
		},
	})
}

// Send takes a review from request bytes to response bytes.
func Send(handler http.Handler, review []byte) *httptest.ResponseRecorder {
	request, _ := http.NewRequest(http.MethodPost, "/", bytes.NewReader(review))
	request.Header.Set("Content-Type", "application/json")
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, request)
	return response
}

// Answer returns the response in what Send returned, or nil.
func Answer(sent *httptest.ResponseRecorder) *admissionv1.AdmissionResponse {
	var review admissionv1.AdmissionReview
	_ = json.Unmarshal(sent.Body.Bytes(), &review)
	return review.Response
}

// Measure benchmarks a handler, which must allow the pod, and patch it if it is said to.
func Measure(b *testing.B, handler http.Handler, pod *corev1.Pod, patches bool) {
	b.Helper()
	review := Create(JSON(pod))
	if answer := Answer(Send(handler, review)); answer == nil || !answer.Allowed || (len(answer.Patch) > 0) != patches {
		b.Fatalf("the answer is %v", answer)
	}
	b.ReportAllocs()
	for b.Loop() {
		Send(handler, review)
	}
}
