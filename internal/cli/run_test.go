package cli

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"

	"jobwire.io/jobwire/test/expect"
)

// dryRun needs no cluster. Its folder is named "My Model".
func dryRun(t *testing.T, args ...string) (string, error) {
	folder := filepath.Join(t.TempDir(), "My Model")
	expect.Error(t, os.Mkdir(folder, 0o755), "")
	t.Setenv("KUBECONFIG", "/absent")
	t.Setenv("TOKEN", "a$b")
	var out bytes.Buffer
	root := New("jobwire")
	root.SetOut(&out)
	root.SetErr(&bytes.Buffer{})
	root.SetArgs(append([]string{"run", "--dry-run", "--workdir", folder, "--image=trainer:1"}, args...))
	err := root.ExecuteContext(t.Context())
	return regexp.MustCompile(`[0-9a-f]{64}|\b[0-9a-f]{10}\b`).ReplaceAllString(out.String(), "SUM"), err
}

func TestADryRunShowsAnOrdinaryJob(t *testing.T) {
	text := expect.Must(dryRun(t, "--nodes=2", "--gpus=8", "--cpu=4", "--memory=16Gi", "--store=s3://models/team?keep=5&every=6h&region=r", "--storage-secret=store", "--profile=gpu",
		"-a", "stall-timeout=10m", "-a", "shm=", "-a", "inputs=data=s3://data/a,b", "-a", "example.com/note=a=b", "--label=team=ml", "-e", "TOKEN", "--", "torchrun", "train.py", "--out=$(HOME)", "$$"))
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
        jobwire.io/stall-timeout: 10m
        jobwire.io/profile: gpu
        jobwire.io/storage-secret: store
        jobwire.io/inputs: "code=s3://models/team/code/SUM.tar.gz?region=r#unpack&writable\ndata=s3://data/a,b"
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
        env: [{name: PYTHONUNBUFFERED, value: "1"}, {name: TOKEN, value: a$$b}]
        resources: {requests: {cpu: 4, memory: 16Gi}, limits: {memory: 16Gi, nvidia.com/gpu: 8}}`))
}

func TestWithNoStoreTheFolderIsInAnImmutableSecret(t *testing.T) {
	text := expect.Must(dryRun(t, "python", "a.py", "--nodes=3"))
	for _, want := range []string{"immutable: true", "code=secret://my-model-code-SUM/code.tar.gz#unpack&writable", "completions: 1\n", "- --nodes=3\n"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestAMistakeInTheFlagsIsNamedWithItsFix(t *testing.T) {
	for flags, want := range map[string]string{
		"":                           "after two dashes",
		"--image= x":                 "give --image",
		"--name=My_Job x":            "such as my-job",
		"--nodes=0 x":                "from 1 to",
		"--memory=512m x":            "such as 16Gi",
		"--memory=16GB x":            "such as 16Gi",
		"--resume x":                 "needs the --store",
		"--store=models x":           "starts with s3://",
		"--store=s3://b/{job} x":     "a plain folder",
		"-a stall-timeout x":         "write KEY=VALUE",
		"-a stall-timout=1m x":       `did you mean "jobwire.io/stall-timeout"`,
		"-e ABSENT x":                "no such variable",
		"--nodes=2 mpirun x":         "one launcher",
		"--workdir=/absent x":        "no such file",
		"--label=jobwire.io/job=a x": "with --name",
	} {
		_, err := dryRun(t, strings.Fields(flags)...)
		expect.ErrorWith(t, err, want)
	}
}
