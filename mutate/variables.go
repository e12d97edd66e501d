package mutate

import (
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/framework"
	"jobwire.io/jobwire/internal/protocol"
)

var (
	idField    = "metadata.labels['" + job.IDLabel + "']"
	roleField  = "metadata.labels['" + protocol.CanonicalRoleLabel + "']"
	indexField = framework.AnnotationField(protocol.IndexAnnotation)
	rankField  = framework.AnnotationField(protocol.RankAnnotation)
)

// podVariables differ between pods. Those that a job's pods share come from its ConfigMap.
var podVariables = []corev1.EnvVar{
	framework.FromField("JOBWIRE_JOB", idField),
	framework.FromField("JOBWIRE_ROLE", roleField),
	framework.FromField("JOBWIRE_INDEX", indexField),
	framework.FromField("JOBWIRE_RANK", rankField),
	framework.FromField("JOBWIRE_RUN", framework.AnnotationField(protocol.RunAnnotation)),
	framework.FromField("JOBWIRE_POD_NAME", "metadata.name"),
	framework.FromField("JOBWIRE_POD_IP", "status.podIP"),
	framework.FromField("JOBWIRE_NAMESPACE", "metadata.namespace"),
}

func addVariables(w *wiring) {
	for _, c := range w.wired {
		w.addEnv(c, podVariables...)
		w.addEnvFrom(c, job.Env(w.settings.ID))
	}
}

// addEnv puts variables in front of the container's own, which win.
func (w *wiring) addEnv(c container, variables ...corev1.EnvVar) {
	same := func(a, b *corev1.EnvVar) bool { return a.Name == b.Name }
	prepend(&w.patch, c.path+"/env", &c.Env, absent(c.Env, variables, same)...)
}

func (w *wiring) addEnvFrom(c container, configMap string) {
	prepend(&w.patch, c.path+"/envFrom", &c.EnvFrom, corev1.EnvFromSource{
		ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: configMap}},
	})
}
