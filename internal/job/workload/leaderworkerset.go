package workload

import (
	"cmp"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"jobwire.io/jobwire/internal/protocol"
)

const (
	lwsName      = "leaderworkerset.sigs.k8s.io/name"
	lwsReplica   = "leaderworkerset.sigs.k8s.io/group-index"
	lwsWorker    = "leaderworkerset.sigs.k8s.io/worker-index"
	lwsRevision  = "leaderworkerset.sigs.k8s.io/template-revision-hash"
	lwsSize      = "leaderworkerset.sigs.k8s.io/size"
	lwsSubdomain = "leaderworkerset.sigs.k8s.io/subdomainPolicy"
	lwsUnique    = "UniquePerReplica"
)

// Each replica of a LeaderWorkerSet is a job. One StatefulSet holds all the leaders, and each leader has one of workers.
var leaderWorkerSet = SetKind{
	Ref: Ref{APIVersion: "leaderworkerset.x-k8s.io/v1", Kind: "LeaderWorkerSet"},
	locate: func(pod *metav1.ObjectMeta) (protocol.Membership, bool) {
		m := protocol.Membership{Name: pod.Labels[lwsName], Replica: pod.Labels[lwsReplica], Revision: pod.Labels[lwsRevision], Part: "worker"}
		m.Size, _ = strconv.Atoi(pod.Annotations[lwsSize])
		// A leader gets its replica's label only from the owner's webhook, which may run after ours.
		if pod.Labels[lwsWorker] == "0" {
			m.Part = "leader"
			m.Replica = pod.Name[strings.LastIndexByte(pod.Name, '-')+1:]
		}
		return m, m.Name != "" && m.Replica != ""
	},
	describe: describeLeaderWorkerSet,
}

// Subdomain returns the one that a pod will have once its owner's webhook has run too.
func Subdomain(pod *corev1.Pod) string {
	if pod.Annotations[lwsSubdomain] == lwsUnique && pod.Labels[lwsWorker] == "0" {
		return pod.Name
	}
	return pod.Spec.Subdomain
}

type leaderWorkerSetObject struct {
	Spec struct {
		Replicas *int `json:"replicas"`
		Template struct {
			Leader *corev1.PodTemplateSpec `json:"leaderTemplate"`
			Worker corev1.PodTemplateSpec  `json:"workerTemplate"`
			Size   int                     `json:"size"`
		} `json:"leaderWorkerTemplate"`
		StartupPolicy string `json:"startupPolicy"`
		Network       struct {
			SubdomainPolicy string `json:"subdomainPolicy"`
		} `json:"networkConfig"`
	} `json:"spec"`
}

func describeLeaderWorkerSet(s *Set, object *unstructured.Unstructured, newest protocol.Membership) error {
	var lws leaderWorkerSetObject
	if err := decode(object, &lws); err != nil {
		return err
	}
	spec := &lws.Spec
	replica, _ := strconv.Atoi(newest.Replica)
	// A rolling update changes one replica after another, so only its pods know a replica's revision and size.
	s.Replica = strconv.Itoa(replica)
	s.Revision = newest.Revision
	s.Surplus = replica >= ptr.Deref(spec.Replicas, 1)
	size := cmp.Or(newest.Size, spec.Template.Size, 1)
	leader := s.Name + "-" + s.Replica
	subdomain := s.Name
	if spec.Network.SubdomainPolicy == lwsUnique {
		subdomain = leader
	}
	part := func(part, name string, template corev1.PodTemplateSpec, first, count int) Part {
		template.Labels = withKeys(template.Labels, map[string]string{lwsName: s.Name, lwsReplica: s.Replica, lwsRevision: s.Revision})
		return Part{Name: part, Count: 1, First: &appsv1.StatefulSet{
			ObjectMeta: metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: name},
			Spec: appsv1.StatefulSetSpec{
				Template: template, Replicas: new(int32(count)), Ordinals: &appsv1.StatefulSetOrdinals{Start: int32(first)},
				ServiceName: subdomain, PodManagementPolicy: appsv1.ParallelPodManagement,
			},
		}}
	}
	template := *cmp.Or(spec.Template.Leader, &spec.Template.Worker)
	template.Labels = withKeys(template.Labels, map[string]string{lwsWorker: "0"})
	s.Parts = []Part{part("leader", s.Name, template, replica, 1)}
	if size > 1 {
		s.Parts = append(s.Parts, part("worker", leader, spec.Template.Worker, 1, size-1))
	}
	if spec.StartupPolicy == "LeaderReady" {
		s.Parts[0].Before = map[string]string{"worker": "set its startupPolicy to LeaderCreated, in place of LeaderReady"}
	}
	return nil
}
