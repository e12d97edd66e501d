//go:build e2e

package e2e

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

// pyTorchImage returns the flags that give a job's pods PyTorch. No image of it can be pulled here, so a profile mounts it.
func (s *space) pyTorchImage() []string { return s.mountedImage("pytorch") }

// mountedImage does that for any set of tools.
func (s *space) mountedImage(set string) []string {
	image, folder := s.loadImage("", glibc), s.must(servers.Tool(set))
	s.claim("programs", folder)
	s.Create(kube.Profile("pytorch", fmt.Sprintf(`spec:
  volumes: [{name: programs, persistentVolumeClaim: {claimName: programs}}]
  containers: [{name: main, volumeMounts: [{name: programs, mountPath: %q, readOnly: true}]}]`, folder)))
	return []string{"--image", image, "--profile=pytorch", "-e", "PATH=" + folder + "/bin:/bin"}
}

func (s *space) withPyTorch() []string {
	return append([]string{"run", "--workdir=examples/pytorch", "--nodes=2"}, s.pyTorchImage()...)
}

func TestRunTakesAFoldersPyTorchScriptToTwoPodsWithNoStore(t *testing.T) {
	s := parallel(t)
	s.Contains(s.jobwire(append(s.withPyTorch(), "--", "torchrun", "train.py")...), "worker-1 | rank 1 of 2 starts at step 0\n", "worker-0 | the slope is 3.00 after step 10\n")
	s.kubectl("delete", "job", "pytorch")
	s.Eventually(func() error {
		left := s.kubectl("get", "secrets", "-o", "name")
		return kube.Expect(left == "", "no Secret", left)
	})
}

func TestRunWithAStoreOutlivesAnEvictionAndIsResumed(t *testing.T) {
	leaveToFull(t)
	t.Parallel()
	t.Run("a shell script", func(t *testing.T) {
		s, store := withS3(t)
		s.use(store)
		s.evictAndResume([]string{"run", "--workdir=examples/count", "--nodes=2", "--image", kube.Image}, []string{"./count.sh"}, "rank 0 has reached step")
	})
	t.Run("PyTorch", func(t *testing.T) {
		leaveTo(t, "test-frameworks")
		s, store := withS3(t)
		s.use(store)
		s.evictAndResume(s.withPyTorch(), []string{"python", "train.py"}, "the slope is 3.00 after step")
	})
}

// evictAndResume runs a program whose last argument is a number of steps, and which ends by printing done and that number.
func (s *space) evictAndResume(run, program []string, done string) {
	flags := append(run, "--name=train", "--store=s3://results", "--storage-secret=store", "--checkpoint-volume=per-pod")
	_, err := s.try("dist/jobwire", slices.Concat(flags, []string{"--resume", "--", "true"})...)
	s.Contains(fmt.Sprint(err), "there is no checkpoint below s3://results/checkpoints/")
	followed := make(chan string, 1)
	go func() {
		out, err := s.try("dist/jobwire", slices.Concat(flags, []string{"--"}, program, []string{"15"})...)
		followed <- fmt.Sprint(out, err)
	}()
	s.awaitGeneration("train", 1)
	s.evict(&s.Pods("job-name=train")[0])
	_, resumed, _ := strings.Cut(<-followed, "--- attempt 1 ---")
	s.Contains(resumed, done+" 15\n", "<nil>")
	s.Equal(fmt.Sprint(regexp.MustCompile(`rank 0 of 2 starts at step [1-9]`).MatchString(resumed)), "true")

	s.Contains(s.jobwire(slices.Concat(flags, []string{"--resume", "--"}, program, []string{"17"})...), "rank 1 of 2 starts at step 15\n", done+" 17\n")
	s.Contains(s.jobwire(slices.Concat(flags, []string{"--", "sh", "-c", "echo found $(ls /checkpoints)."})...), "worker-0 | found .\n")
	s.Equal(fmt.Sprint(strings.Count(s.offline("history", "s3://results/records/"+s.ID+"/train"), "Succeeded")), "4")
}

// The CLI comes from its package, and runs outside the checkout. The program's user is known only to its image.
func TestRunDeliversTheFolderAndTheArgumentsAsTheyAre(t *testing.T) {
	s, home := parallel(t), t.TempDir()
	image := s.loadImage("1234", busybox)
	const prepare = `tar -xzf dist/jobwire-cli-*-linux-*.tar.gz -C $0 --strip-components=1; cd $0; mkdir -p 'my code/sub/empty'; cd 'my code'
		echo ignored >.gitignore; touch ignored .env; echo private >sub/key; chmod 600 sub/key; ln -s sub/key link
		printf '#!/bin/sh -e\nprintf "[%%s]\\n" "$@" "$ODD"; echo more >>link; touch sub/new; stat -c "%%a %%u %%n" go sub/key sub/empty; echo $(ls -A); exit 7' >go; chmod 750 go`
	s.must(command(nil, "bash", "-ec", prepare, home))
	run := func(args ...string) (string, error) {
		return command(nil, "bash", append([]string{"-c", `cd "$0/my code" && exec ../jobwire "$@"`, home, "-n", s.ID, "run", "--image", image}, args...)...)
	}
	out, err := run("-e", "ODD=$(JOBWIRE_RANK) $$", "--", "./go", "$(JOBWIRE_RANK)", "$$", "a  b", "", "--", `"'\`)
	s.Equal(exitCode(err), "7")
	s.Equal(regexp.MustCompile(`worker-0 \| |.*jobwire: .*\n|---.*\n`).ReplaceAllString(out, ""),
		"[$(JOBWIRE_RANK)]\n[$$]\n[a  b]\n[]\n[--]\n[\"'\\]\n[$(JOBWIRE_RANK) $$]\n750 1234 go\n600 1234 sub/key\n755 1234 sub/empty\n.gitignore go link sub\n")

	s.must(run("--detach", "--nodes=2", "--", "sh", "-c", "echo running 0"+kube.Linger))
	s.running("my-code", 0)
	s.Equal(s.jobwire("exec", "my-code", "--rank=1", "--", "sh", "-c", "echo $JOBWIRE_RANK $JOBWIRE_ATTEMPT $PWD"), "1 0 /inputs/code\n")
	_, err = command(nil, "bash", "-c", "echo 'exit 9' | dist/jobwire -n $0 exec my-code", s.ID)
	s.Equal(exitCode(err), "9")
	_, err = run("true")
	s.Contains(fmt.Sprint(err), "job my-code has not ended", "--replace")
	s.Contains(s.must(run("--replace", "echo", "replaced")), "worker-0 | replaced\n")
}

// firstLine starts a command, and returns it once it has printed a text.
func (s *space) firstLine(text string, args ...string) *exec.Cmd {
	s.Helper()
	cmd := exec.CommandContext(s.Context(), "dist/jobwire", append([]string{"-n", s.ID}, args...)...)
	cmd.Env = append(os.Environ(), s.env...)
	lines := bufio.NewScanner(expect.Must(cmd.StdoutPipe()))
	s.Must(cmd.Start())
	for lines.Scan() {
		if strings.Contains(lines.Text(), text) {
			return cmd
		}
	}
	s.Fatalf("jobwire ended without %q: %v", text, cmd.Wait())
	return nil
}

func TestARunWhoseOutputsCannotBeSavedFailsBeforeItsJobGivesUp(t *testing.T) {
	leaveToFull(t)
	s := parallel(t)
	_, err := s.try("dist/jobwire", "run", "--name=large", "--image", kube.Image, "--workdir", t.TempDir(), "-a", "output=secret://large", "sh", "-c", "head -c 3000000 /dev/urandom >/outputs/model")
	s.Equal(exitCode(err), "74")
	s.Contains(fmt.Sprint(err), "job large has failed", "over 1 MiB")
	s.Equal(s.kubectl("get", "job", "large", "-o", "jsonpath={.status.conditions}"), "")
}

func TestCtrlCOnlyDetaches(t *testing.T) {
	s := parallel(t)
	cmd := s.firstLine("running 0", "run", "--name=train", "--image", kube.Image, "--workdir", t.TempDir(), "--nodes=2", "sh", "-c", working)
	s.Must(cmd.Process.Signal(os.Interrupt))
	s.Equal(exitCode(cmd.Wait()), "130")
	s.open(s.running("train", 0)...)
	s.completes("train")
}

func TestARunWhoseImageCannotBePulledSaysWhyAndLeavesNothing(t *testing.T) {
	s := parallel(t)
	_, err := s.try("dist/jobwire", "run", "--name=train", "--image=127.0.0.1:1/No-Capitals:1", "--workdir", t.TempDir(), "-a", "inputs=data=s3://data", "true")
	s.Contains(fmt.Sprint(err), "correct --image")
	s.NothingLeft()
}

// BenchmarkRun compares the time to the first line of 4 pods with that after "kubectl apply" of the same YAML, for which the log is polled.
func BenchmarkRun(b *testing.B) {
	needs(b, nodeAccess)
	s, times := alone(b), map[string][]float64{}
	s.use(servers.S3(s, hostIP(s)))
	large := b.TempDir()
	for i := range 100 {
		content := make([]byte, 1<<20)
		expect.Must(rand.Read(content))
		s.Must(os.WriteFile(filepath.Join(large, fmt.Sprint(i)), content, 0o600))
	}
	for i := 0; b.Loop(); i++ {
		timed := func(kind string, do func(flags []string)) {
			name, began := fmt.Sprint(kind, i), time.Now()
			do([]string{"run", "--name", name, "--image", kube.Image, "--workdir=examples/count", "--nodes=4"})
			times[kind] = append(times[kind], time.Since(began).Seconds())
			s.kubectl("delete", "job", name, "--cascade=foreground")
		}
		timed("run", func(flags []string) { _ = s.firstLine("starts at", append(flags, "./count.sh")...).Process.Kill() })
		manifest := s.jobwire("run", "--name", fmt.Sprint("apply", i), "--image", kube.Image, "--workdir=examples/count", "--nodes=4", "--dry-run", "./count.sh")
		timed("apply", func(flags []string) {
			s.apply(manifest)
			for out := ""; !strings.Contains(out, "starts at"); time.Sleep(100 * time.Millisecond) {
				out, _ = s.try("kubectl", "logs", "-l", "job-name="+flags[2], "-c", "main", "--ignore-errors")
			}
		})
		for _, kind := range []string{"sent", "sent-again"} {
			timed(kind, func(flags []string) {
				s.jobwire(append(flags, "--nodes=1", "--workdir", large, fmt.Sprint("--store=s3://results/", i), "--storage-secret=store", "--detach", "true")...)
			})
		}
	}
	for kind, values := range times {
		b.ReportMetric(median(values), "s-"+kind)
	}
}
