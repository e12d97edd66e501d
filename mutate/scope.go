package mutate

import (
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/protocol"
)

// scopeOf returns what the pod's owner says of its job. The membership is empty unless the scope is the group.
func scopeOf(pod *corev1.Pod) (job.Defaults, protocol.Membership) {
	if job.IsGrouped(pod.Annotations) {
		if membership, found := workload.Locate(&pod.ObjectMeta); found {
			return job.DefaultsFor(membership), membership
		}
	}
	return job.Defaults{Workload: workloadName(pod)}, protocol.Membership{}
}

func checkScope(w *wiring) {
	s := w.settings
	if s.Scope != job.GroupScope {
		return
	}
	switch _, found := workload.Locate(&w.pod.ObjectMeta); {
	case !found:
		s.Refuse("scope", "only a JobSet or a LeaderWorkerSet has groups; remove this, and give all of the job's workloads one name in "+job.NameLabel)
	case s.Membership.Kind == "":
		s.Refuse("scope", "the owner's templates must show which of them are members; move this from the profile to the pod template")
	case !isIndexed(w.pod):
		s.Refuse("scope", "a group's members need their indexes; set the Job's completionMode to Indexed")
	}
}
