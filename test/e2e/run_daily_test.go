//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

// project returns a function that runs scripts in a new folder "train", whose jobwire.yaml has an image and a store.
func (s *space) project() func(script string) string {
	folder := filepath.Join(s.TempDir(), "train")
	s.Must(os.Mkdir(folder, 0o755))
	s.Must(os.WriteFile(filepath.Join(folder, "jobwire.yaml"), []byte("image: "+kube.Image+"\nstore: s3://results\nstorage-secret: store\n"), 0o644))
	shell := s.shell()
	return func(script string) string {
		s.Helper()
		return shell(fmt.Sprintf("export PATH=$PWD/dist:$PATH; cd %q; exec 2>&1\n%s", folder, script))
	}
}

func (s *space) expectEmpty(bucket *servers.Store) {
	s.Helper()
	for _, left := range expect.Must(bucket.S3API().ListObjectsV2(s.Context(), &s3.ListObjectsV2Input{Bucket: new("results")})).Contents {
		s.Errorf("the store still has %s", *left.Key)
	}
}

func TestWhatARunWritesToItsFolderOutlivesItsPodsAndIsResumed(t *testing.T) {
	s, bucket := withS3(t)
	s.use(bucket)
	in := s.project()
	const script = `cat >go <<'END'
#!/bin/sh -e
mkdir -p out; step=$(cat out/step 2>/dev/null || echo 0); echo "rank $JOBWIRE_RANK has $TOKEN at step $step, set up $(cat /tmp/set-up)"
while [ $step -lt $1 ]; do sleep 1; step=$((step + 1)); [ $JOBWIRE_RANK != 0 ] || { echo $step >out/step; echo wrote $step; }; done
END
chmod +x go; echo "nodes: 2
checkpoint-volume: per-pod
setup: printf x >>/tmp/set-up
env: {TOKEN: 'a\$(b)'}" >>jobwire.yaml
`
	in(script + "jobwire run --detach ./go 1000")
	s.awaitGeneration("train", 1)
	in("jobwire checkpoint pin train early")
	s.evict(&s.Pods("job-name=train,batch.kubernetes.io/job-completion-index=0")[0])
	// Only once it has written again does the run differ from its pin. The cancel follows that write closely, and must keep it.
	s.awaitCommand([]string{"logs", "train", "--attempt=1"}, "rank 0 has a$(b)", "rank 1 has a$(b)", "wrote ")
	s.Equal(fmt.Sprint(len(regexp.MustCompile(`at step [1-9]\d*, set up x\n`).FindAllString(s.jobwire("logs", "train", "--attempt=1"), -1))), "2")
	s.Contains(in("! jobwire rm train --yes"), "is live or suspended")
	s.Contains(in("jobwire cancel train"), "Job train is cancelled.", "has generation")

	s.Contains(s.project()("! jobwire run --resume true"), "was last used from another folder")
	s.Contains(in("jobwire run --resume ./go 1; jobwire output get train ../result; test $(cat ../result/worker-0/main/workdir/out/step) -gt 1; ls ../result/worker-0/main/workdir"), "Get its result with", "\nout\n")
	s.Contains(in("jobwire checkpoint list train; jobwire checkpoint rollback train --pin early"), "EARLIER PIN", "the newest generation is now")
	s.Contains(in("jobwire runs"), "Deleted", "./go 1000\n", "Succeeded", "./go 1\n")
	s.Contains(in("jobwire rm --older-than 1s"), "has pins", "There is nothing to delete")
	s.Contains(in("echo n | jobwire rm $(jobwire runs | grep -o '^train/[^ ]*' | head -1) || true"), "Delete 1 run", "nothing was deleted")
	in("jobwire runs | tail -n +2 | cut -d ' ' -f 1 | xargs -n 1 jobwire rm --yes")
	s.expectEmpty(bucket)
}

func TestARunThatFailsAtOnceEndsWithItsExceptionAfterTwoAttempts(t *testing.T) {
	leaveToFull(t)
	s, bucket := withS3(t)
	s.use(bucket)
	out := s.project()("echo 'import absent' >train.py; ! jobwire run " + strings.Join(s.pyTorchImage(), " ") + " python train.py; jobwire status train; jobwire history train")
	_, ending, _ := strings.Cut(out, "Error: job train has failed")
	s.Contains(ending, "in attempt 1", "\n  worker-0 | ModuleNotFoundError: No module named 'absent'\n", "--setup", "correct the program")
	s.Equal(regexp.MustCompile(`.*(move-after|Stuck).*`).FindString(out), "")
}

func TestARunThatIsReplacedSaysSoAndShowsNothingOfTheOther(t *testing.T) {
	leaveToFull(t)
	s := parallel(t)
	out := s.project()(`run() { jobwire run --store= --storage-secret= "$@"; }
		(run sh -c 'echo first; exec sleep 600' || echo "exit $?") >../first 2>&1 &
		until grep -q '| first' ../first; do sleep 0.2; done
		run --replace echo second >/dev/null 2>&1; wait; cat ../first`)
	s.Contains(out, "was deleted before its end was seen", "exit 1")
	s.Equal(fmt.Sprint(strings.Contains(out, "second"), strings.Contains(out, "Succeeded")), "false false")
}

func TestWithNoStoreABarIsSeenToMoveAndWhatIsLostIsNamed(t *testing.T) {
	leaveToFull(t)
	s, folder := parallel(t), t.TempDir()
	s.Must(os.Mkdir(filepath.Join(folder, "\xe9t\xe9"), 0o755))
	const script = `echo 1 >$(echo ?t?)/model; while [ ! -e /tmp/open ]; do printf '\rworking'; sleep 0.1; done`
	cmd := s.firstLine("| working", "run", "--name=train", "--image", kube.Image, "--workdir", folder, "sh", "-c", script)
	s.Must(cmd.Process.Kill())
	s.jobwire("exec", "train", "--", "touch", "/tmp/open")
	s.completes("train")
	s.Contains(s.jobwire("logs", "train"), `goes with the pod: "\xe9t\xe9/model" (2 B)`)
}

func TestAFolderWithinTheWorkingOneCanBeOnASharedVolume(t *testing.T) {
	leaveToFull(t)
	s, bucket := withS3(t)
	s.use(bucket)
	s.claim("scratch", t.TempDir())
	s.claim("data", t.TempDir())
	const script = `echo >checkpoints/$JOBWIRE_RANK; echo >data/$JOBWIRE_RANK; echo >note; until [ -e checkpoints/0 -a -e checkpoints/1 ]; do sleep 0.2; done`
	s.Contains(s.project()(`jobwire run --nodes 2 --checkpoint-dir checkpoints --checkpoint-volume pvc://scratch --mount data:/inputs/code/data sh -c '`+script+`'
		jobwire checkpoint get train ../saved; jobwire checkpoint get train ../other --workdir; echo $(ls ../saved), $(ls ../other)`), "\n0 1, note\n")
}

// No image of PyTorch can be pulled here, so a profile mounts it. The page's TensorBoard is asked for its curves, and then stopped.
func TestAWeekOfTraining(t *testing.T) {
	leaveTo(t, "test-training")
	s, bucket := withS3(t)
	s.use(bucket)
	flags, tools := s.mountedImage("training"), s.must(servers.Tool("training"))
	folder := filepath.Join(t.TempDir(), "slope")
	s.Must(os.CopyFS(folder, os.DirFS("examples/slope")))
	page, defaults := string(expect.Must(os.ReadFile("docs/how-to/week.md"))), string(expect.Must(os.ReadFile("examples/slope/jobwire.yaml")))
	s.Contains(page, defaults)
	defaults = strings.Replace(defaults, "trainer:1", flags[1]+"\nprofile: pytorch\nenv: "+flags[4], 1)
	s.Must(os.WriteFile(filepath.Join(folder, "jobwire.yaml"), []byte(defaults), 0o644))
	port := strings.Split(servers.FreeAddress("127.0.0.1"), ":")[1]
	prelude := fmt.Sprintf(`cd %q; tensorboard() {
		%s/bin/tensorboard --host 127.0.0.1 --port %s "$@" >/dev/null 2>&1 &
		until curl -s --noproxy '*' 127.0.0.1:%[3]s/data/plugin/scalars/tags | grep loss; do sleep 0.5; done; kill $!
	}`, folder, tools, port)
	all := s.follow(strings.ReplaceAll(page, "```sh\n", "```sh\n"+prelude+"\n"))
	s.Contains(all, `{"loss":`)
	s.expectEmpty(bucket)
}

// BenchmarkRunMistake measures the time from the command to the end of a run whose script has a wrong import.
func BenchmarkRunMistake(b *testing.B) {
	needs(b, nodeAccess)
	s := alone(b)
	s.use(servers.S3(s, hostIP(s)))
	in := s.project()
	script := "echo 'import absent' >train.py; ! jobwire run --name run$RANDOM " + strings.Join(s.pyTorchImage(), " ") + " python train.py"
	attempts := 0
	for b.Loop() {
		out := in(script)
		_, ending, _ := strings.Cut(out, "Error: job")
		s.Contains(ending, "ModuleNotFoundError")
		attempts = max(attempts, strings.Count(out, "--- attempt"))
	}
	b.ReportMetric(float64(attempts), "attempts")
}
