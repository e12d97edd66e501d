package observe

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/test/expect"
)

func observe(t *testing.T, objects ...client.Object) *Observation {
	t.Helper()
	api := fake.NewClientBuilder().WithObjects(objects...).Build()
	o := &Observer{
		Cached: api, Live: api, CA: func() string { return "" }, Clock: clocktesting.NewFakePassiveClock(time.Unix(1e9, 0)),
		Select: func(id string) client.ListOption { return client.MatchingLabels{job.IDLabel: id} },
	}
	return expect.Must(o.Observe(t.Context(), types.NamespacedName{Name: "j"}))
}

func podOwnedBy(owner, settings string) *corev1.Pod {
	return expect.YAML[corev1.Pod](fmt.Sprintf(`{metadata: {name: p, labels: {jobwire.io/id: j, status.jobwire.io/role: a}, annotations: {status.jobwire.io/member: '%s'},
		ownerReferences: [{%s, name: w, uid: u, controller: true}]}, spec: {subdomain: j-peers, containers: [{name: a, envFrom: [{secretRef: {name: s}}]}]}}`, settings, owner))
}

func TestAPodsWorkloadIsFound(t *testing.T) {
	const replicaSet = "apiVersion: apps/v1, kind: ReplicaSet"
	set := expect.YAML[appsv1.ReplicaSet](`{metadata: {name: w, uid: u, ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: d, uid: top, controller: true}]}}`)
	for want, objects := range map[string][]client.Object{
		"Deployment d gone:false opaque:false": {podOwnedBy(replicaSet, "{}"), set, expect.YAML[appsv1.Deployment](`{metadata: {name: d, uid: top}}`)},
		"ReplicaSet w gone:true opaque:false":  {podOwnedBy(replicaSet, "{}"), expect.YAML[appsv1.ReplicaSet](`{metadata: {name: w, uid: madeAgain}}`)},
		"Workflow w gone:false opaque:true":    {podOwnedBy("apiVersion: other/v1, kind: Workflow", "{}")},
	} {
		seen := observe(t, objects...)
		w := seen.Workloads[seen.Pods[0].Owner]
		expect.Equal(t, fmt.Sprintf("%s gone:%t opaque:%t", w, w.Gone, w.Opaque), want)
	}
}

func TestSecretsAreReadByName(t *testing.T) {
	pod, key := podOwnedBy("apiVersion: other/v1, kind: Workflow", `{"v":1,"frameworks":["mpi"]}`), expect.YAML[corev1.Secret](`{metadata: {name: j-key, labels: {jobwire.io/id: j, app.kubernetes.io/managed-by: jobwire}}}`)
	seen := observe(t, pod, key)
	expect.Equal(t, seen.Absent, map[facts.Need]bool{{Kind: "Secret", Name: "s"}: true})
	expect.Equal(t, Find(seen.Existing, key) != nil, true)
}

func TestAJobIsAbandonedOnceItsLastWorkloadHasGone(t *testing.T) {
	hosts := expect.YAML[corev1.ConfigMap](`{metadata: {name: j-hosts, labels: {jobwire.io/id: j, app.kubernetes.io/managed-by: jobwire}, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: w, uid: u}]}}`)
	naming := func(label string) *batchv1.Job {
		return expect.YAML[batchv1.Job](`{metadata: {name: w, uid: u}, spec: {template: {metadata: {labels: {jobwire.io/job: ` + label + `}}}}}`)
	}
	expect.Equal(t, []bool{observe(t, hosts, naming("j")).Abandoned, observe(t, hosts, naming("other")).Abandoned, observe(t, hosts).Abandoned}, []bool{false, true, true})
}
