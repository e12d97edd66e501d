package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
)

// files are those of a folder. A content that starts with an arrow makes a link.
type files map[string]string

type dryRunResult struct {
	// objects has no checksum and no origin. said is standard error.
	objects, said string
	job           *batchv1.Job
}

// dryRunIn needs no cluster. Its folder is named "My Model".
func dryRunIn(t *testing.T, content files, args ...string) (dryRunResult, error) {
	folder := filepath.Join(t.TempDir(), "My Model")
	expect.Error(t, os.Mkdir(folder, 0o755), "")
	t.Chdir(folder)
	defer t.Chdir(packageFolder)
	for name, text := range content {
		if target, isLink := strings.CutPrefix(text, "->"); isLink {
			expect.Error(t, os.Symlink(target, name), "")
		} else {
			expect.Error(t, os.WriteFile(name, []byte(text), 0o755), "")
		}
	}
	t.Setenv("KUBECONFIG", "/absent")
	t.Setenv("TOKEN", "a$b")
	var out, said strings.Builder
	root := New("jobwire")
	root.SetOut(&out)
	root.SetErr(&said)
	root.SetArgs(append([]string{"run", "--dry-run"}, args...))
	err := root.ExecuteContext(t.Context())
	documents := strings.Split(out.String(), "\n---\n")
	objects := regexp.MustCompile(`(?s) +(jobwire.io/origin: '.*?}'|code.tar.gz: \S+)\n`).ReplaceAllString(out.String(), "")
	objects = regexp.MustCompile(`[0-9a-f]{64}|(-code-|-env-)\w{10}`).ReplaceAllString(objects, "${1}SUM")
	return dryRunResult{objects, said.String(), expect.YAML[batchv1.Job](documents[len(documents)-1])}, err
}

var packageFolder = expect.Must(os.Getwd())

func dryRun(t *testing.T, args ...string) (string, error) {
	result, err := dryRunIn(t, nil, append([]string{"--image=trainer:1"}, args...)...)
	return result.objects, err
}

func TestADryRunShowsAnOrdinaryJob(t *testing.T) {
	text := expect.Must(dryRun(t, "--nodes=2", "--gpus=8", "--cpu=4", "--memory=16Gi", "--store=s3://models/team?keep=5&every=6h&region=r", "--storage-secret=store", "--profile=gpu",
		"-a", "stall-timeout=10m", "-a", "shm=", "-a", "inputs=data=s3://data/a,b", "-a", "example.com/note=a=b", "--label=team=ml", "-e", "TOKEN", "--", "torchrun", "train.py", "--out=$(HOME)", "$$"))
	secret, text, _ := strings.Cut(text, "\n---\n")
	expect.Equal(t, expect.YAML[corev1.Secret](secret).Data, map[string][]byte{"TOKEN": []byte("a$b")})
	expect.Equal(t, expect.YAML[batchv1.Job](text), expect.YAML[batchv1.Job](`
apiVersion: batch/v1
kind: Job
metadata: {name: my-model, labels: {team: ml}}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  podFailurePolicy:
    rules:
    - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
    - {action: FailJob, onExitCodes: {operator: In, values: [76]}}
  template:
    metadata:
      labels: {jobwire.io/job: my-model, team: ml}
      annotations:
        example.com/note: a=b
        jobwire.io/framework: pytorch
        jobwire.io/max-restarts: "3"
        jobwire.io/fail-fast: "true"
        jobwire.io/stall-timeout: 10m
        jobwire.io/profile: gpu
        jobwire.io/storage-secret: store
        jobwire.io/inputs: "code=s3://models/team/code/SUM.tar.gz?region=r#unpack&workdir\ndata=s3://data/a,b"
        jobwire.io/checkpoint: s3://models/team/checkpoints/{namespace}/{job}/{run}?region=r&every=6h0m0s&keep=5
        jobwire.io/output: s3://models/team/outputs/{namespace}/{job}/{run}/{member}?region=r
        jobwire.io/record: s3://models/team/records?region=r
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: trainer:1
        workingDir: /inputs/code
        command: [torchrun, train.py, --out=$$(HOME), $$$$]
        env: [{name: PYTHONUNBUFFERED, value: "1"}, {name: TOKEN, valueFrom: {secretKeyRef: {name: my-model-env-SUM, key: TOKEN}}}]
        resources: {requests: {cpu: 4, memory: 16Gi}, limits: {memory: 16Gi, nvidia.com/gpu: 8}}`))
}

func TestWithNoStoreTheFolderIsInAnImmutableSecret(t *testing.T) {
	text := expect.Must(dryRun(t, "python", "a.py", "--nodes=3"))
	for _, want := range []string{"immutable: true", "code=secret://my-model-code-SUM/code.tar.gz#unpack&workdir", "completions: 1\n", "- --nodes=3\n"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestAMistakeInTheFlagsIsNamedWithItsFix(t *testing.T) {
	for flags, want := range map[string]string{
		"":                                 "after two dashes",
		"--image= x":                       "give --image",
		"--name=My_Job x":                  "such as my-job",
		"--nodes=0 x":                      "from 1 to",
		"--memory=512m x":                  "such as 16Gi",
		"--memory=16GB x":                  "such as 16Gi",
		"--resume x":                       "needs the --store",
		"--store=models x":                 "starts with s3://",
		"--store=s3://b/{job} x":           "a plain folder",
		"-a stall-timeout x":               "write KEY=VALUE",
		"-a stall-timout=1m x":             `did you mean "jobwire.io/stall-timeout"`,
		"-e ABSENT x":                      "no such variable",
		"--grace=soon x":                   "with its unit",
		"--disk=100 x":                     "such as 100Gi",
		"--resource=rdma x":                "write KEY=VALUE",
		"--mount=/data x":                  "write CLAIM:/PATH",
		"--toleration=gpu:NoShedule x":     `did you mean "NoSchedule"`,
		"--trials=2 --nodes=2 x":           "each trial has one pod",
		"--trials=2 -a stall-timeout=1m x": "trials do not",
		"--store=s3://b --resume=7 x":      "as jobwire runs shows it",
		"--store=s3://b --resume 20260101-000000-abcdef x": "with the equals sign",
		"--store=s3://b --nodes=2 x":                       "with jobwire run: --",
		"--nodes=2 mpirun x":                               "one launcher",
		"--workdir=/absent x":                              "no such file",
		"--label=jobwire.io/job=a x":                       "with --name",
	} {
		_, err := dryRun(t, strings.Fields(flags)...)
		expect.ErrorWith(t, err, want)
	}
}

func TestFlagsDescribeThePodAndAPatchAllElse(t *testing.T) {
	const patch = "---\r\nspec:\r\n  ttlSecondsAfterFinished: 60\r\n  template: {spec: {containers: [{name: main, securityContext: {capabilities: {add: [IPC_LOCK]}}}]}}\r\n---\r\n"
	j := expect.Must(dryRunIn(t, files{"ib.yaml": patch}, strings.Fields(`--image=a --service-account=s --priority-class=p --runtime-class=r --grace=300 --disk=1Ti
		--resource=rdma/ib=1 --mount=data:/data --mount=data/images:/images/:RO --node-selector=pool=a --toleration=gpu --toleration=spot=yes:noexecute --patch=ib.yaml x`)...)).job
	expect.Equal(t, *j.Spec.TTLSecondsAfterFinished, 60)
	expect.Equal(t, &j.Spec.Template.Spec, expect.YAML[corev1.PodSpec](`
restartPolicy: Never
serviceAccountName: s
priorityClassName: p
runtimeClassName: r
terminationGracePeriodSeconds: 300
nodeSelector: {pool: a}
tolerations: [{key: gpu, operator: Exists}, {key: spot, operator: Equal, value: "yes", effect: NoExecute}]
volumes: [{name: mount-0, persistentVolumeClaim: {claimName: data}}]
containers:
- name: main
  image: a
  workingDir: /inputs/code
  command: [x]
  env: [{name: PYTHONUNBUFFERED, value: "1"}]
  resources: {requests: {ephemeral-storage: 1Ti}, limits: {rdma/ib: 1}}
  securityContext: {capabilities: {add: [IPC_LOCK]}}
  volumeMounts: [{name: mount-0, mountPath: /data}, {name: mount-0, subPath: images, mountPath: /images, readOnly: true}]`))

	for patch, want := range map[string]string{
		"spec: {hostNetwork: true}":                                 `unknown field "spec.hostNetwork"`,
		"spec: {template: {spec: {containers: [{tty: true}]}}}":     "give each entry of a list its name",
		"spec: {template: {spec: {containers: [{name: trainer}]}}}": `is called "main"`,
		"metadata: {name: other}":                                   "give --name",
	} {
		_, err := dryRunIn(t, files{"p": patch}, "--image=a", "--patch=p", "x")
		expect.ErrorWith(t, err, want)
	}
}

func TestEachTrialHasItsOwnCheckpointAndRestarts(t *testing.T) {
	j := expect.Must(dryRunIn(t, files{"a.py": "import torch"}, strings.Fields("--image=a --trials=3 --store=s3://b --checkpoint-volume=pvc://c -a max-restarts=1 python a.py")...)).job
	annotations := j.Spec.Template.Annotations
	expect.Equal(t, []int32{*j.Spec.Completions, *j.Spec.BackoffLimitPerIndex, int32(len(j.Spec.PodFailurePolicy.Rules))}, []int32{3, 1, 1})
	expect.Equal(t, []string{annotations["jobwire.io/checkpoint"], annotations["jobwire.io/checkpoint-volume"], annotations["jobwire.io/max-restarts"] + annotations["jobwire.io/framework"]},
		[]string{"s3://b/checkpoints/{namespace}/{job}/{run}/{rank}", "pvc://c/{namespace}/{job}/{run}/{rank}", ""})
}

func TestTheOriginHasTheCommandAndNoVariablesValue(t *testing.T) {
	got := expect.Must(dryRunIn(t, files{"requirements.txt": "torch", ".env": "x"}, "--image=a", "-e", "KEY=hunter2", "python", "a.py", "--lr=0.1"))
	origin := job.OriginIn(got.job.Spec.Template.Annotations)
	expect.Equal(t, append(origin.Command, origin.Image), []string{"python", "a.py", "--lr=0.1", "a"})
	expect.Equal(t, []int{len(origin.Folder), strings.Count(protocol.Encode(got.job), "hunter2")}, []int{64, 0})
	expect.Equal(t, got.said, "Left out, unless you give --include GLOB: .env\n"+
		"Hint: nothing installs requirements.txt. If the image lacks those packages, add --setup 'pip install -r requirements.txt'\n")
}

func TestAScriptWithWindowsLineEndsIsRefusedByItsCause(t *testing.T) {
	scripts := files{"go.sh": "#!/bin/sh\r\necho\r\n", "bare.sh": "echo\r\n", "a.py": "print()\r\n"}
	for command, isRefused := range map[string]bool{"./go.sh": true, "bash bare.sh": true, "python a.py": false} {
		_, err := dryRunIn(t, scripts, strings.Fields("--image=a "+command)...)
		expect.Equal(t, err != nil && strings.Contains(err.Error(), "CRLF"), isRefused)
	}
}

func TestOnlyAPullThatCanNeverWorkEndsTheRun(t *testing.T) {
	for message, want := range map[string]bool{
		`failed to resolve reference "example.com/a:2": example.com/a:2: not found`:                      true,
		"pull access denied, repository does not exist or may require authorization":                     true,
		"unexpected status from GET request to https://example.com/token: 403 Forbidden":                 true,
		"429 Too Many Requests - Server message: toomanyrequests: You have reached your pull rate limit": false,
		"dial tcp: lookup example.com: i/o timeout":                                                      false,
		`Back-off pulling image "example.com/a:2"`:                                                       false,
	} {
		expect.Equal(t, isHopeless(&corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: message}), want)
	}
}
