//go:build integration

package integration

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/cli"
	"jobwire.io/jobwire/test/kube"
)

// space is a namespace in which Jobs get pods, though those never run.
type space struct{ *kube.Namespace }

func withControllers(t *testing.T) space {
	t.Helper()
	t.Parallel()
	return space{controlled.namespace(t)}
}

func (s space) jobwire(args ...string) (string, error) {
	var out bytes.Buffer
	command := cli.New("jobwire")
	command.SetArgs(append([]string{"--kubeconfig", controlled.AdminConfig(), "-n", s.ID}, args...))
	command.SetOut(&out)
	command.SetErr(&out)
	err := command.ExecuteContext(s.Context())
	return out.String(), err
}

// diagnoses waits for the first line of "jobwire status" to name a cause. It returns all lines, with single spaces between their columns.
func (s space) diagnoses(job string, words ...string) (out string) {
	s.Helper()
	s.Eventually(func() (err error) {
		out, err = s.jobwire("status", job)
		first, _, _ := strings.Cut(out, "\n")
		for _, word := range words {
			if !strings.Contains(first, word) {
				return kube.Expect(false, fmt.Sprintf("%q in the first line (%v)", word, err), out)
			}
		}
		return nil
	})
	return strings.Join(strings.Fields(out), " ")
}

func TestStatusNamesAQuota(t *testing.T) {
	s := withControllers(t)
	quota := &corev1.ResourceQuota{ObjectMeta: kube.Named("pods"), Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("3")}}}
	s.Create(quota)
	s.Eventually(func() error {
		return kube.Expect(s.Get("pods", quota) == nil && len(quota.Status.Used) > 0, "the quota to be counted", quota.Status)
	})
	s.Eventually(s.Probe)
	s.Create(kube.Script("four", kube.Linger).IndexedJob("four", 4))
	s.Event("MissingPods", "3 of 4", "FailedCreate Events of Job four")
	s.diagnoses("four", "exceeded quota")
}

func TestStatusNamesAServiceWhoseNameIsTaken(t *testing.T) {
	s := withControllers(t)
	service := func(name string) *corev1.Service {
		return &corev1.Service{ObjectMeta: kube.Named(name), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}
	}
	taken := service("clash-peers")
	s.Create(service("clash"), taken, kube.Script("clash", "true").Job("clash", 1))
	s.Event("NameClash", "clash-peers")
	s.diagnoses("clash", "Service", "clash-peers", "rename")
	var after corev1.Service
	s.Must(s.Get("clash-peers", &after))
	s.Equal(after.ResourceVersion, taken.ResourceVersion)
	s.Delete(taken)
	s.Equal(fmt.Sprint(s.AwaitPods(members, 1, kube.Ungated)[0].Spec.SchedulingGates), "[]")
}

func TestStatusNamesAMissingProfile(t *testing.T) {
	s := withControllers(t)
	s.Create(kube.Script("late", "true", "profile=base").Job("late", 1))
	s.Contains(s.Warnings(), "no such profile")
	s.diagnoses("late", "no such profile", `ConfigMap "base"`)
	s.Create(kube.Profile("base", `spec: {containers: [{name: "*", env: [{name: FROM, value: profile}]}]}`))
	s.Contains(fmt.Sprint(s.AwaitPods(members, 1, kube.Ungated)[0].Spec.Containers[0].Env), "{FROM profile nil}")
}

func TestStatusNamesASuspension(t *testing.T) {
	s := withControllers(t)
	paused := kube.Script("paused", kube.Linger).IndexedJob("paused", 2)
	s.Create(paused)
	s.AwaitPods(members, 2, kube.Ungated)
	s.Patch(paused, `{"spec":{"suspend":true}}`)
	s.AwaitPods(members, 0, func(*corev1.Pod) bool { return true })
	s.Contains(s.diagnoses("paused", "Suspended", "Job paused is suspended"), "paused-1.paused-peers - Suspended")
}

func TestStatusNamesAWorkloadWhoseLabelIsMisspelt(t *testing.T) {
	s := withControllers(t)
	j := kube.Script("train", "true", "wait=peers").IndexedJob("train", 1)
	j.Spec.Template.Labels = map[string]string{"jobwire.io/jbo": "train"}
	j.Spec.Suspend = new(true)
	s.Create(j)
	_, err := s.jobwire("status", "train")
	s.Contains(fmt.Sprint(err), "there is a Job of that name", "jobwire.io/jbo", "jobwire.io/job")
}

func TestARunThatIsRefusedSaysWhyAndLeavesNothing(t *testing.T) {
	s := withControllers(t)
	s.Create(&rbacv1.RoleBinding{ObjectMeta: kube.Named("viewer"), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "view"}, Subjects: []rbacv1.Subject{{Kind: "User", Name: "viewer"}}})
	s.Must(client.IgnoreAlreadyExists(controlled.API.Create(t.Context(), kube.DefaultAccount("kube-system"))))
	run := []string{"run", "--name=train", "--image", kube.Image, "--workdir", t.TempDir()}
	for flag, want := range map[string]string{
		"--storage-secret=absent":     `has no Secret "absent"; create it`,
		"--annotation=secrets=absent": `has no Secret "absent"; create it`,
		"--profile=absent":            "no such profile",
		"--as=viewer":                 "you may not create jobs, delete jobs, create secrets",
		"--namespace=kube-system":     "jobwire is not installed on this cluster, or does not serve",
		"--namespace=absent":          `there is no namespace "absent"`,
	} {
		_, err := s.jobwire(append(run, "-a", "inputs=data=s3://data", flag, "true")...)
		s.Contains(fmt.Sprint(err), want)
	}
	s.Label("pod-security.kubernetes.io/enforce", "restricted")
	s.Eventually(func() error { return kube.Expect(s.Probe() != nil, "the label to take effect", "an admitted pod") })
	_, err := s.jobwire(append(run, "true")...)
	s.Contains(fmt.Sprint(err), "violates PodSecurity", "--profile")
	s.NothingLeft()
}
