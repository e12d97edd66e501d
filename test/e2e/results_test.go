//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

const toS3 = "output=s3://results"

// rerun deletes a Job with its pods, and creates the next under the same name.
func (s *space) rerun(j *batchv1.Job) {
	s.Helper()
	s.kubectl("delete", "job", j.Name, "--cascade=foreground")
	s.Create(j)
}

// warnings returns what "output get" says beside its result.
func (s *space) warnings(from string) string {
	s.Helper()
	return s.must(command(s.env, "sh", "-c", `dist/jobwire -n $0 output get "$1" "$2" 2>&1 >/dev/null`, s.ID, from, s.TempDir()))
}

// consumed returns the files that a pod finds in an input.
func (s *space) consumed(name, url string) string {
	s.Helper()
	s.Create(kube.Script(name, `cd /inputs/in; for f in $(find . -type f | sort); do echo "${f#./}: $(cat $f)"; done`, "inputs=in="+url, credentials).Job(name, 1))
	return s.logs(&s.completes(name)[0], "main")
}

func TestResultOfASmallerRerunIsNotMixedWithTheOld(t *testing.T) {
	leaveToFull(t)
	s, store := withS3(t)
	s.use(store)
	member := kube.Script("sweep", "echo $JOBWIRE_RANK of $JOBWIRE_SIZE >/outputs/f", toS3, credentials)
	s.Create(member.IndexedJob("sweep", 4))
	s.completes("sweep")
	s.rerun(member.IndexedJob("sweep", 2))
	s.completes("sweep")
	const want = "worker-0/main/f: 0 of 2\nworker-1/main/f: 1 of 2\n"
	s.Equal(s.fetched("s3://results/sweep"), want)
	s.Equal(s.consumed("reader", "s3://results/sweep"), want)
	s.Contains(s.warnings("s3://results/sweep"), "left out", "sweep/worker-2/main, sweep/worker-3/main")
	s.Event("DoubtfulInput", "earlier run", "worker-3")

	// Member 1 has nothing to save, and member 2 fails.
	j := kube.Script("sweep", "case $JOBWIRE_RANK in 0) echo third >/outputs/f ;; 2) exit 1 ;; esac", toS3, credentials).IndexedJob("sweep", 3)
	j.Spec.BackoffLimit, j.Spec.BackoffLimitPerIndex = nil, new(int32(0))
	s.rerun(j)
	s.ending("sweep")
	for _, from := range []string{"sweep", "s3://results/sweep"} {
		s.Equal(s.fetched(from), "worker-0/main/f: third\n")
		s.Contains(s.warnings(from), "members are missing: 2 of the 3")
		_, err := s.saved(from+"#succeeded", "")
		s.Contains(fmt.Sprint(err), "#succeeded refuses it")
	}
}

func TestResultOfAJobWithTheSameNameInAnotherNamespace(t *testing.T) {
	leaveToFull(t)
	first, store := withS3(t)
	second := alone(t)
	first.use(store)
	second.use(store)
	const script = "echo $JOBWIRE_NAMESPACE >/outputs/f"
	first.Create(kube.Script("train", script, toS3, credentials).IndexedJob("train", 1))
	first.completes("train")
	second.Create(kube.Script("train", gate+script, toS3, credentials).IndexedJob("train", 1))
	second.diagnoses("train", "Failed", "in namespace "+first.ID+" has saved there", "put {namespace} in jobwire.io/output")
	first.Equal(first.fetched("train"), "worker-0/main/f: "+first.ID+"\n")
}

func TestResultsOfEachNamespaceAndRunAreKeptApart(t *testing.T) {
	leaveToFull(t)
	s, store := withS3(t)
	s.use(store)
	run := func(word string) *batchv1.Job {
		return kube.Script("train", "echo "+word+" >/outputs/f", "output=s3://results/{namespace}/{run}", credentials).IndexedJob("train", 2)
	}
	s.Create(run("old"))
	s.completes("train")
	s.rerun(run("new"))
	s.completes("train")
	s.Equal(s.fetched("train"), "worker-0/main/f: new\nworker-1/main/f: new\n")
	all := s.fetched("s3://results/" + s.ID)
	runs := regexp.MustCompile(`(?m)^\d{8}-\d{6}-[0-9a-f]{6}`).FindAllString(all, -1)
	s.Equal(all, fmt.Sprintf("%s/train/worker-0/main/f: old\n%[1]s/train/worker-1/main/f: old\n%s/train/worker-0/main/f: new\n%[2]s/train/worker-1/main/f: new\n", runs[0], runs[3]))
}

func TestResultOfARetryThatIsNotIndexed(t *testing.T) {
	leaveToFull(t)
	s, store := withS3(t)
	s.use(store)
	s.Create(retried(kube.Script("again", gate+"cat /tmp/word >/outputs/f; grep -q good /tmp/word", toS3, "output-when=always", credentials).Job("again", 1)))
	var pod corev1.Pod
	for _, word := range []string{"bad", "good"} {
		last := pod.Name
		pod = s.AwaitPods("job-name=again", 1, func(p *corev1.Pod) bool { return p.Name != last && kube.In(corev1.PodRunning)(p) })[0]
		s.awaitOutput(&pod, "echo "+word+" | tee /tmp/word; touch /tmp/go", word)
	}
	s.completes("again")
	for _, from := range []string{"again", "s3://results/again"} {
		s.Equal(s.fetched(from), pod.Name+"/main/f: good\n")
		s.Contains(s.warnings(from), "did not succeed and was replaced")
	}
}

func TestResultSurvivesARerunThatIsDeletedInMidUpload(t *testing.T) {
	s, store := withS3(t)
	v := s.behindValve(store)
	s.Create(kube.Script("train", "echo old >/outputs/fast", toS3, credentials).IndexedJob("train", 1))
	s.completes("train")
	s.rerun(kube.Script("train", "echo new >/outputs/fast; echo "+stuck+" >/outputs/slow", toS3, credentials).With(grace(1)).IndexedJob("train", 1))
	s.awaitUpload(v)
	s.kubectl("delete", "job", "train", "--cascade=foreground")
	s.Equal(s.fetched("s3://results/train"), "worker-0/main/fast: old\n")
	s.Equal(s.consumed("reader", "s3://results/train"), "worker-0/main/fast: old\n")
}

func TestResultOfASuccessOutlastsALaterFailure(t *testing.T) {
	leaveToFull(t)
	s, store := withS3(t)
	s.use(store)
	// The proxy keeps the first pod running after it has saved, so that its deletion leads to a retry.
	j := retried(kube.Script("twice", gate+"cat /tmp/word >/outputs/f; grep -q good /tmp/word", toS3, "output-when=always", credentials).
		With(func(spec *corev1.PodSpec, _ *corev1.Container) {
			spec.Containers = append(spec.Containers, kube.Container("istio-proxy", "trap 'exit 1' TERM; sleep 3600 & wait"))
		}).IndexedJob("twice", 1))
	s.Create(j)
	first := s.AwaitPods("job-name=twice", 1, kube.In(corev1.PodRunning))[0]
	s.awaitOutput(&first, "echo good | tee /tmp/word; touch /tmp/go", "good")
	s.Event("OutputSaved")
	s.Delete(&first)
	second := s.AwaitPods("job-name=twice", 1, kube.In(corev1.PodRunning))[0]
	s.awaitOutput(&second, "echo bad | tee /tmp/word; touch /tmp/go", "bad")
	s.Eventually(func() error {
		out := s.kubectl("get", "pod", second.Name, "-o", "jsonpath={.status.containerStatuses[?(@.name=='"+waiter+"')].state.terminated.message}")
		return kube.Expect(out != "", "the end of saving", out)
	})
	s.Equal(s.fetched("s3://results/twice"), "worker-0/main/f: good\n")
	s.Event("OutputNotSaved", first.Name, "has succeeded in this run")
}

func TestResultIsNotOverwrittenWhenALostNodeReturns(t *testing.T) {
	leaveToFull(t)
	needs(t, twoNodes)
	s, store := alone(t), servers.S3(t, hostIP(t))
	v := s.behindValve(store)
	// On the second node, member 0 is cut off in its work, and member 1 in its upload.
	s.Create(retried(kube.Script("train", `echo $NODE >/outputs/f; [ $NODE = `+secondNode+` ] || exit 0
		[ $JOBWIRE_RANK = 0 ] || { echo `+stuck+` >/outputs/f; echo `+stuck+` >/outputs/more; exit 0; }`+kube.Linger, toS3, "output-when=always", credentials).
		With(preferSecondNode).With(withNodeName).IndexedJob("train", 2)))
	s.AwaitPods("job-name=train", 2, kube.In(corev1.PodRunning))
	s.awaitUpload(v)
	mend := s.cut()
	s.abandon()
	s.completes("train")
	v.open.Store(true)
	mend()
	s.awaitNoAgents()
	s.Equal(s.fetched("s3://results/train"), "worker-0/main/f: "+firstNode+"\nworker-1/main/f: "+firstNode+"\n")
}

func TestResultThatWasAlteredOrFailedIsNoSilentInput(t *testing.T) {
	leaveToFull(t)
	needs(t, nodeAccess)
	s, folder := parallel(t), t.TempDir()
	s.claim("results", folder)
	s.Create(kube.Script("bad", "cd /outputs; mkdir -p a/b empty; echo 1 >a/b/f; echo 2 >g; exit 1", "output=pvc://results/{job}", "output-when=always").Job("bad", 1))
	s.ending("bad")
	reader := func(name, script, part string) *corev1.Pod {
		return kube.Script(name, script, "inputs=in=pvc://results/bad"+part).Pod(name)
	}
	s.Create(reader("whole", "ls /inputs/in", ""))
	s.Equal(s.logs(&s.AwaitPods("jobwire.io/job=whole", 1, kube.In(corev1.PodSucceeded))[0], "main"), "a\nempty\ng\n")
	s.Contains(s.jobwire("status", "whole"), `Warning: input "in": the run ended as "failed"`)

	s.Must(os.WriteFile(filepath.Join(folder, "bad/a/b/f"), []byte("altered\n"), 0o644))
	s.Create(reader("folder", "true", "/a"), reader("file", "true", "/a/b/f"))
	for _, name := range []string{"folder", "file"} {
		s.failsWith(name, "jobwire-setup", 74, "has the checksum")
	}
	s.Event("DoubtfulInput", `ended as "failed"`)
	s.Create(reader("strict", "true", "/g#succeeded"))
	s.failsWith("strict", "jobwire-setup", 74, "#succeeded refuses it", "failed")
}

func TestResultOfWorkersWhoseLauncherWasEvicted(t *testing.T) {
	s := parallel(t)
	// With a policy, the Job waits for the pod's end, and counts its exit code 0 as a success.
	launcher := kube.Script("j", "echo ready"+kube.Linger, "role=launcher", "roles=launcher=1,worker=1").IndexedJob("launcher", 1)
	launcher.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
		Action: batchv1.PodFailurePolicyActionIgnore, OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}},
	}}}
	s.Create(launcher, kube.Script("j", "echo half >/outputs/f; echo ready"+kube.Linger, "until=launcher", "roles=launcher=1,worker=1", "output=secret://out").IndexedJob("workers", 1))
	pods := s.AwaitPods("jobwire.io/job", 2, kube.In(corev1.PodRunning))
	s.awaitLog(&pods[0], "ready")
	s.awaitLog(&pods[1], "ready")
	s.evict(&pods[0])
	s.Equal(string(s.ending("workers")), "Failed")
	s.endedWith(&s.Pods("job-name=workers")[0], "main", 143, "launcher was interrupted")
	s.Contains(fmt.Sprint(s.Get("out", &corev1.Secret{})), "not found")
}

func TestResultsThatCouldNotBeWrittenAreKnownAtTheStart(t *testing.T) {
	s, store := withS3(t)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: store.Address})
	s.use(store)
	readOnly := onNode(s, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			proxy.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	theirs := t.TempDir()
	s.Must(os.Chmod(theirs, 0o755))
	s.claim("theirs", theirs)
	const work = "sleep 45; echo late >/outputs/f"
	s.Create(
		kube.Script("rights", work, toS3+"?endpoint="+readOnly, credentials).With(grace(1)).Pod("rights"),
		kube.Script("kms", work, toS3+"?kmskeyid=key", credentials).With(grace(1)).Pod("kms"),
		kube.Script("volume", work, "output=pvc://theirs").With(kube.Restricted).With(grace(1)).Pod("volume"),
	)
	for name, cause := range map[string]string{"rights": "refused the credentials", "kms": "PutObject", "volume": "permission denied"} {
		s.failsWith(name, waiter, 74, "outputs cannot be saved", "writing a probe", cause)
	}
}
