//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/test/kube"
)

const waiter = "jobwire-output-wait"

func (s *space) secret(name, key string) string {
	s.Helper()
	var secret corev1.Secret
	s.Must(s.Get(name, &secret))
	return string(secret.Data[key])
}

func TestSecretOutputIsAllThatOutlivesItsJob(t *testing.T) {
	s, folder := parallel(t), t.TempDir()
	s.kubectl("apply", "-f", "examples/hello.yaml")
	s.completes("hello")
	s.jobwire("output", "get", "secret://hello-result", folder)
	result, err := os.ReadFile(filepath.Join(folder, "result.txt"))
	s.Must(err)
	s.Equal(string(result), "hello from rank 0 of 3 at hello-0\nhello from rank 1 of 3 at hello-1\nhello from rank 2 of 3 at hello-2\n")
	s.Event("OutputSaved", "secret://hello-result-v1")
	s.Contains(s.jobwire("status", "hello"), "Job hello: Succeeded", "hello-2.hello-peers", "secret://hello-result-v1")
	s.kubectl("delete", "-f", "examples/hello.yaml")
	s.OnlyLeft("hello-result", "hello-result-v1")
}

func TestSecretOutputVersions(t *testing.T) {
	leaveToFull(t)
	s := parallel(t)
	for i, content := range []string{"a", "a", "b", "c"} {
		name := fmt.Sprint("run-", i)
		j := kube.Script("rotate", "printf "+content+" >/outputs/key", "output=secret://creds?keep=2").Job(name, 1)
		s.Create(j)
		s.completes(name)
		s.Delete(j)
	}
	s.OnlyLeft("creds", "creds-v2", "creds-v3")
	s.Equal(s.secret("creds", "key")+s.secret("creds-v2", "key")+s.secret("creds-v3", "key"), "cbc")
	s.Equal(s.kubectl("get", "secret", "creds-v3", "-o", "jsonpath={.immutable}"), "true")
}

func TestSecretOutputOfACronJobIsConsumed(t *testing.T) {
	s := parallel(t)
	s.kubectl("apply", "-f", "examples/rotation.yaml")
	s.Event("MissingReference", "Secret api-token")
	s.kubectl("create", "job", "now", "--from=cronjob/rotate")
	pod := s.completes("consume")[0]
	s.Contains(s.logs(&pod, "main"), sum([]byte(s.secret("api-token", "token"))))
}

func TestSecretOutputOfPrivateFiles(t *testing.T) {
	t.Parallel()
	const script = "umask 077; id -u >/outputs/user; ln -s /.jobwire/token/token /outputs/stolen; ln -s ../../token/token /outputs/too; ln -s /outputs/user /outputs/link"
	for user, change := range map[string]func(*corev1.PodSpec, *corev1.Container){
		"0":    func(*corev1.PodSpec, *corev1.Container) {},
		"1000": kube.Restricted,
	} {
		t.Run(user, func(t *testing.T) {
			s := parallel(t)
			s.Create(kube.Script("private", script, "output=secret://out").With(change).Job("private", 1))
			s.endedWith(&s.completes("private")[0], waiter, 0, "saved 2 files", "left out stolen")
			s.Equal(s.secret("out", "user")+s.secret("out", "link")+s.secret("out", "stolen")+s.secret("out", "too"), user+"\n"+user+"\n")
		})
	}
}

func TestSecretOutputThatCannotBeStored(t *testing.T) {
	s := parallel(t)
	s.Create(
		kube.Secret("theirs", "key", "untouched"),
		kube.Script("large", "head -c 1048577 /dev/zero >/outputs/big", "output=secret://large").Pod("large"),
		kube.Script("deep", "mkdir /outputs/sub; echo >/outputs/sub/file", "output=secret://deep").With(kube.OnFailure).Pod("deep"),
		kube.Script("taken", "echo new >/outputs/key", "output=secret://theirs").Pod("taken"),
	)
	s.failsWith("large", waiter, 74, "over 1 MiB", "s3://")
	s.failsWith("deep", waiter, 74, "subfolder", "s3://")
	s.failsWith("taken", waiter, 74, "not an output of jobwire's")
	s.Equal(s.secret("theirs", "key"), "untouched")
	s.Event("OutputNotSaved", "over 1 MiB")
}

func TestSecretOutputOfTwoMembersInOnePlace(t *testing.T) {
	s := parallel(t)
	s.Create(kube.Script("two", "echo $JOBWIRE_RANK >/outputs/rank", "output=secret://shared").IndexedJob("two", 2))
	s.Equal(string(s.ending("two")), "Failed")
	s.Event("OutputNotSaved", "has saved other content", "{member}")
}

func TestSecretOutputOfAContainerKilledForMemory(t *testing.T) {
	s := parallel(t)
	s.Create(kube.Script("oom", "echo half >/outputs/model; exec tail /dev/zero", "output=secret://model").With(func(_ *corev1.PodSpec, main *corev1.Container) {
		main.Resources.Limits = kube.Resources("200m", "32Mi")
	}).Pod("oom"))
	s.failsWith("oom", waiter, 137, "nothing was saved")
	if names := strings.Join(s.Managed(), " "); strings.Contains(names, "model") {
		t.Errorf("a failed run left %s", names)
	}
}

func TestSecretOutputAfterARestart(t *testing.T) {
	s := parallel(t)
	j := kube.Script("retry", "if [ -e /outputs/state ]; then echo second >/outputs/state; else echo first >/outputs/state; exit 1; fi", "output=secret://out").
		With(kube.OnFailure).Job("retry", 1)
	j.Spec.BackoffLimit = new(int32(3))
	s.Create(j)
	s.completes("retry")
	s.Equal(s.secret("out-v1", "state"), "second\n")
}

func TestSecretOutputBesideAProxyThatNeverExits(t *testing.T) {
	s := parallel(t)
	s.Create(kube.Script("mesh", "echo done >/outputs/result", "output=secret://out").With(func(spec *corev1.PodSpec, _ *corev1.Container) {
		spec.Containers = append(spec.Containers, kube.Container("istio-proxy", kube.Linger))
	}).Pod("mesh"))
	s.Event("OutputSaved", "secret://out-v1")
	s.Equal(s.secret("out", "result"), "done\n")
}

func TestSecretOutputInAStrictNamespace(t *testing.T) {
	s := parallel(t)
	s.Label("pod-security.kubernetes.io/enforce", "restricted")
	s.Create(
		&corev1.LimitRange{ObjectMeta: kube.Named("least"), Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{
			{Type: corev1.LimitTypeContainer, Min: kube.Resources("100m", "200Mi")},
		}}},
	)
	s.kubectl("create", "quota", "limits", "--hard=limits.cpu=2,limits.memory=2Gi")
	s.Create(kube.Script("strict", "echo done >/outputs/result", "output=secret://out", "wait=peers").With(kube.Restricted).
		With(func(_ *corev1.PodSpec, main *corev1.Container) {
			main.Resources.Limits = kube.Resources("200m", "256Mi")
		}).Job("strict", 1))
	s.Equal(string(s.completes("strict")[0].Status.QOSClass), "Guaranteed")
}
