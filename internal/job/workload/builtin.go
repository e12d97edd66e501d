package workload

import (
	"cmp"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

func describeJob(w *Workload, j *batchv1.Job) {
	w.Template = &j.Spec.Template
	w.Batch = true
	w.FailedPods = int(j.Status.Failed)
	w.Indexed = ptr.Deref(j.Spec.CompletionMode, "") == batchv1.IndexedCompletion
	w.Parallelism = int(ptr.Deref(j.Spec.Parallelism, 1))
	w.Suspended = ptr.Deref(j.Spec.Suspend, false)
	w.Succeeded = int(j.Status.Succeeded)
	w.Completed = spans(j.Status.CompletedIndexes)
	w.FailurePolicy = j.Spec.PodFailurePolicy
	w.Size = w.Parallelism
	w.EndsEarly = j.Spec.SuccessPolicy != nil
	if j.Spec.BackoffLimitPerIndex == nil {
		w.BackoffLimit = cmp.Or(j.Spec.BackoffLimit, new(int32(DefaultBackoffLimit)))
	}
	if j.Spec.Completions != nil {
		w.Completions = int(*j.Spec.Completions)
		w.Size = min(w.Parallelism, w.Completions)
		if w.Indexed {
			w.Size = w.Completions
		}
	}
	w.Quorums = quorumsOf(j.Spec.SuccessPolicy, w.Size)
	for _, c := range j.Status.Conditions {
		failed := c.Type == batchv1.JobFailed || c.Type == batchv1.JobFailureTarget
		succeeded := c.Type == batchv1.JobComplete || c.Type == batchv1.JobSuccessCriteriaMet
		if c.Status == corev1.ConditionTrue && (failed || succeeded) {
			w.Finished = c.LastTransitionTime.Time
			w.Failed = failed
			w.Failure = c.Message
			return
		}
	}
}

// spans reads a list such as "1,3-5".
func spans(text string) (list [][2]int) {
	for span := range strings.SplitSeq(text, ",") {
		first, last, _ := strings.Cut(span, "-")
		to, _ := strconv.Atoi(cmp.Or(last, first))
		if from, err := strconv.Atoi(first); err == nil {
			list = append(list, [2]int{from, to})
		}
	}
	return list
}

// replicate describes a workload whose pods all run at once.
func (w *Workload) replicate(template *corev1.PodTemplateSpec, replicas *int32) {
	w.Template = template
	w.Size = int(ptr.Deref(replicas, 1))
	w.Parallelism = int(ptr.Deref(replicas, 1))
}

func describeStatefulSet(w *Workload, s *appsv1.StatefulSet) {
	w.replicate(&s.Spec.Template, s.Spec.Replicas)
	w.Indexed = true
	w.Ordered = s.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
	w.Updates = s.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType
	w.FirstOrdinal = int(cmp.Or(s.Spec.Ordinals, &appsv1.StatefulSetOrdinals{}).Start)
}

func describeDeployment(w *Workload, d *appsv1.Deployment) {
	w.replicate(&d.Spec.Template, d.Spec.Replicas)
	surge := cmp.Or(d.Spec.Strategy.RollingUpdate, &appsv1.RollingUpdateDeployment{}).MaxSurge.String()
	w.Rolls = d.Spec.Strategy.Type != appsv1.RecreateDeploymentStrategyType
	w.Through = "the ReplicaSets of "
	w.Surges = w.Rolls && surge != "0" && surge != "0%"
}

func describeReplicaSet(w *Workload, s *appsv1.ReplicaSet) {
	w.replicate(&s.Spec.Template, s.Spec.Replicas)
}

func describeDaemonSet(w *Workload, s *appsv1.DaemonSet) {
	w.replicate(&s.Spec.Template, &s.Status.DesiredNumberScheduled)
	if s.Status.ObservedGeneration == 0 {
		w.Size = Uncounted
		w.Parallelism = Uncounted
	}
}

func describeReplicationController(w *Workload, c *corev1.ReplicationController) {
	w.replicate(cmp.Or(c.Spec.Template, &corev1.PodTemplateSpec{}), c.Spec.Replicas)
}
