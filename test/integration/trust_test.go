//go:build integration

package integration

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/plane"
	"jobwire.io/jobwire/test/reviews"
)

func tokenOf(n *kube.Namespace, pod *corev1.Pod, audience string) string {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: []string{audience}}}
	if pod != nil {
		request.Spec.BoundObjectRef = &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}
	}
	n.Must(n.API.SubResource("token").Create(n.Context(), &corev1.ServiceAccount{ObjectMeta: kube.Named("default")}, request))
	return request.Status.Token
}

// caller returns a way to post to the manager's port, as any pod can.
func (i *installation) caller(n *kube.Namespace) func(path, token, body string) (status, answer string) {
	var certificate corev1.Secret
	n.Must(i.API.Get(n.Context(), types.NamespacedName{Namespace: plane.Home, Name: "jobwire-tls"}, &certificate))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate.Data["ca.crt"])
	web := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, MaxIdleConnsPerHost: 16}}
	return func(path, token, body string) (string, string) {
		request, _ := http.NewRequest(http.MethodPost, "https://"+i.Address+path, strings.NewReader(body))
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := web.Do(request)
		if err != nil {
			return "", err.Error()
		}
		defer response.Body.Close()
		answer, _ := io.ReadAll(response.Body)
		return response.Status[:3], string(answer)
	}
}

func TestTheManagerCannotListSecretsOrWriteInKubeSystem(t *testing.T) {
	n := parallel(t)
	manager, err := client.New(shared.AsManager, client.Options{})
	n.Must(err)
	for _, namespace := range []string{"", "kube-system", n.ID} {
		for _, verb := range []string{"list", "watch"} {
			review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
				ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: verb, Resource: "secrets"},
			}}
			n.Must(manager.Create(t.Context(), review))
			if review.Status.Allowed {
				t.Fatalf("the manager may %s the Secrets of %q", verb, namespace)
			}
		}
	}
	n.Eventually(func() error {
		ours := metav1.ObjectMeta{Namespace: "kube-system", Name: "x", Labels: map[string]string{"app.kubernetes.io/managed-by": "jobwire"}}
		err := manager.Create(t.Context(), &corev1.Secret{ObjectMeta: ours}, client.DryRunAll)
		return kube.Expect(strings.Contains(fmt.Sprint(err), "nothing in kube-system"), "a refusal", err)
	})
}

func TestOnlyTheAPIServerLearnsOfANamespace(t *testing.T) {
	n := parallel(t)
	n.Create(kube.Profile("p", `{metadata: {annotations: {jobwire.io/containers: hush}}, spec: {containers: [{name: hush, image: i}]}}`),
		&corev1.LimitRange{ObjectMeta: kube.Named("least"), Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, Min: kube.Resources("777m", "1Mi")}}}})
	profiled, saving := kube.Script("j", "", "profile=p"), kube.Script("j", "", "output=s3://b").With(func(_ *corev1.PodSpec, main *corev1.Container) {
		main.Resources.Limits = kube.Resources("1", "1Gi")
	})
	for word, template := range map[string]kube.Template{"hush": profiled, "777m": saving} {
		n.Eventually(func() error {
			pod := template.Pod("honest")
			err := n.API.Create(t.Context(), pod, client.DryRunAll)
			return kube.Expect(err == nil && strings.Contains(string(reviews.JSON(pod)), word) && pod.Annotations["status.jobwire.io/pass"] == "", word+" and no pass", err)
		})
	}

	post := shared.caller(n)
	ask := func(path string, object client.Object) string {
		status, answer := post(path, "", fmt.Sprintf(`{"request": {"operation": "CREATE", "kind": {"kind": "Pod"}, "namespace": %q, "object": %s}}`, n.ID, reviews.JSON(object)))
		var review struct{ Response struct{ Patch []byte } }
		_ = json.Unmarshal([]byte(answer), &review)
		return status + answer + string(review.Response.Patch)
	}
	guessed, workload := profiled.Pod("guess"), profiled.Job("j", 1)
	guessed.Annotations["status.jobwire.io/pass"] = "guess"
	workload.APIVersion = "batch/v1"
	workload.Kind = "Job"
	workload.Spec.Template.Annotations["jobwire.io/secrets.other"] = "s"
	for _, answer := range []string{ask("/pods", profiled.Pod("p")), ask("/pods", guessed), ask("/pods", saving.Pod("p")), ask("/workloads", workload)} {
		if !strings.HasPrefix(answer, "200") || strings.Contains(answer, "hush") || strings.Contains(answer, "777m") {
			t.Errorf("a stranger was told: %.600s", answer)
		}
	}
	for _, path := range []string{"/passes.jobwire.io/", "/passes.jobwire.io/guess", "/workloads-with-profiles.jobwire.io/guess"} {
		n.Equal(ask(path, guessed)[:3], "404")
	}
}

func TestTheNamesOfAddedContainersAreReserved(t *testing.T) {
	n := parallel(t)
	n.Refused(kube.Script("j", "").With(func(spec *corev1.PodSpec, _ *corev1.Container) {
		spec.InitContainers = []corev1.Container{{Name: "jobwire-output-persist", Image: "i", Args: []string{`{"v":1,"output":{"to":"s3://b","containers":["../../x"]}}`}}}
	}).Pod("forged"), "spec.initContainers[0].name", "reserved")
}

// This test runs alone, so that the count of requests is its own.
func TestJunkTokensStarveNobody(t *testing.T) {
	n := shared.namespace(t)
	pod := kube.Script("j", "", "output=secret://out").Pod("p")
	n.Create(pod)
	n.AwaitPods(members, 1, kube.Ungated)
	post, token := shared.caller(n), tokenOf(n, pod, protocol.TokenAudience)
	forged := "eyJhbGciOiJSUzI1NiJ9." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"kubernetes.io":{"namespace":%q,"pod":{"name":"p","uid":"guess"}}}`, n.ID)) + ".AA"
	before := shared.manager.Metric("rest_client_requests_total", `method="POST"`)
	var junk sync.WaitGroup
	for i := range 8 {
		junk.Go(func() {
			for range 150 {
				if status, _ := post(protocol.PublishPath, []string{"junk", forged}[i%2], "{}"); status != "401" {
					t.Errorf("junk was answered with %s, so it has used up a share", status)
					return
				}
			}
		})
	}
	junk.Wait()
	if reviewed := shared.manager.Metric("rest_client_requests_total", `method="POST"`) - before; reviewed > 20 {
		t.Errorf("junk cost the API server %.0f requests", reviewed)
	}
	status, _ := post(protocol.PublishPath, token, `{"container":"main","files":{"k":"dg=="}}`)
	n.Equal(status, "200")
}

func TestVersionsOfASecretAreFoundWithoutAList(t *testing.T) {
	n := parallel(t)
	pod := kube.Script("j", "", "output=secret://out?keep=2").Pod("p")
	n.Create(pod)
	n.AwaitPods(members, 1, kube.Ungated)
	post, token := shared.caller(n), tokenOf(n, pod, protocol.TokenAudience)
	publish := func(data string) string {
		var receipt protocol.Receipt
		_, answer := post(protocol.PublishPath, token, protocol.Encode(protocol.Publication{Container: "main", Files: map[string][]byte{"k": []byte(data)}}))
		n.Must(json.Unmarshal([]byte(answer), &receipt))
		return receipt.Secret + " "
	}
	n.Equal(publish("a")+publish("a")+publish("b")+publish("c")+publish("d"), "out-v1 out-v1 out-v2 out-v3 out-v4 ")
	n.Delete(kube.Secret("out"))
	n.Equal(publish("e"), "out-v5 ")
	n.Delete(kube.Secret("out-v5"))
	n.Equal(publish("e")+publish("f"), "out-v5 out-v6 ")
	n.OnlyLeft("j-env", "j-hosts", "j-roster", "out", "out-v5", "out-v6", "j-peers", "j-peers")
}

func TestOnePodsTroubleIsReportedAndStopsNothingElse(t *testing.T) {
	n := parallel(t)
	// The policy stands for another admission plugin that refuses every write to one pod.
	n.Must(shared.API.Create(t.Context(), &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: kube.Named(n.ID), Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{
			ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"frozen": n.ID}},
			ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Update}, Rule: admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}}},
		},
		Validations: []admissionv1.Validation{{Expression: "false", Message: "it is frozen"}},
	}}))
	n.Must(shared.API.Create(t.Context(), &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: kube.Named(n.ID), Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: n.ID, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}}))
	frozen, damaged := kube.Script("j", "", "secrets=first").Pod("frozen"), kube.Script("j", "", "secrets=first").Pod("damaged")
	frozen.Labels["frozen"] = n.ID
	n.Create(frozen, damaged)
	n.Eventually(func() error {
		err := n.API.Patch(t.Context(), frozen.DeepCopy(), merge(`{"metadata":{"labels":{"a":"b"}}}`), client.DryRunAll)
		return kube.Expect(err != nil, "the policy to be in force", err)
	})
	manager, err := client.New(shared.AsManager, client.Options{})
	n.Must(err)
	n.Must(manager.Patch(t.Context(), damaged, merge(`{"metadata":{"annotations":{"status.jobwire.io/member":"{"}}}`)))
	n.Event("UnreadableState", "pod damaged is held", "status.jobwire.io/member")

	n.Create(kube.Secret("first"))
	n.Event("UpdateRefused", "pod frozen", "it is frozen")
	n.Create(kube.Script("j", "").Pod("fine"), kube.Script("j", "", "secrets=second").Pod("needy"))
	n.Equal(n.AwaitPods(members, 1, kube.Ungated)[0].Name, "fine")
	n.Event("MissingReference", "Secret second")
}
