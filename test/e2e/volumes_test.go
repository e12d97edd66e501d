//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

// disturbedInEachFramework runs an example as it is, with a hook on its steps. In each attempt up to its first argument it rests after a save, and then:
// is killed by its next save, as that writes a file as large as its second; or waits for what the test does to it.
const disturbedInEachFramework = `
import os, resource, runpy, signal, sys, time
attempt, steps = int(os.environ["JOBWIRE_ATTEMPT"]), 0
def hook(*_):
    global steps
    steps += 1
    if steps != 15 or attempt > int(sys.argv[1]):
        return
    time.sleep(8)
    print("running", attempt)
    if attempt > 0:
        time.sleep(3600)
    elif os.environ["JOBWIRE_RANK"] == "0":
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]),) * 2)
if "JAX_PROCESS_ID" in os.environ:
    from orbax.checkpoint import CheckpointManager
    save = CheckpointManager.save
    CheckpointManager.save = lambda *args, **more: hook() or save(*args, **more)
else:
    from torch.optim.optimizer import register_optimizer_step_post_hook
    register_optimizer_step_post_hook(hook)
runpy.run_path("/code/train.py", run_name="__main__")`

// onNodeNumber runs a command among a node's own mounts and processes.
func (s *space) onNodeNumber(node string, args ...string) {
	s.Helper()
	s.must(command(nil, onenode, append([]string{"on", node}, args...)...))
}

// distributedVolume is MooseFS, which each node mounts for itself at one path.
type distributedVolume struct {
	*space
	folder string
	mount  []string
}

// claimOnMooseFS makes it the claim "checkpoints".
func (s *space) claimOnMooseFS() *distributedVolume {
	v := &distributedVolume{space: s, folder: s.TempDir(), mount: servers.MooseFS(s, hostIP(s))}
	for _, node := range []string{"0", "1"} {
		v.mountOn(node)
		s.Cleanup(func() {
			_, _ = command(nil, onenode, "on", node, "sh", "-c", "umount -l $0; pkill -9 mfsmount", v.folder)
		}) // the node may be down
	}
	s.claim("checkpoints", v.folder)
	return v
}

func (v *distributedVolume) mountOn(node string) {
	v.onNodeNumber(node, append(slices.Clone(v.mount), v.folder)...)
}

func TestADistributedFileSystemGivesTheSameResultWhateverHappens(t *testing.T) {
	leaveTo(t, "test-volumes")
	needs(t, twoNodes)
	// Each save has a file that is larger than cutAt, and nothing else is.
	for example, program := range map[string]struct {
		set   string
		cutAt int
	}{"best": {"training", 30_000}, "consolidated": {"training", 2000}, "orbax": {"savers", 2000}} {
		t.Run(example, func(t *testing.T) {
			s := alone(t)
			s.use(servers.S3(s, hostIP(s)))
			volume := s.claimOnMooseFS()
			calm := s.prepareExample("shared/"+example, s.bring(program.set))[0]
			calm.Spec.BackoffLimit, calm.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int32(10)), new(int64(15))
			variant := func(name string, lastDisturbed int, settings ...string) *batchv1.Job {
				j := calm.DeepCopy()
				j.Name = name
				for key, value := range kube.Script("", "", settings...).Annotations {
					j.Spec.Template.Annotations[key] = value
				}
				runFirst(j, disturbedInEachFramework)
				main := &j.Spec.Template.Spec.Containers[0]
				main.Command = append(main.Command, fmt.Sprint(lastDisturbed), fmt.Sprint(program.cutAt))
				onBothNodes(j)
				return j
			}
			plain, stored := variant("plain", 2), variant("stored", 3, "checkpoint=s3://results", credentials)
			onBothNodes(calm)
			s.Create(calm)
			want := s.weights(calm.Name)

			both := []*batchv1.Job{plain, stored}
			for _, j := range both {
				s.Create(j)
			}
			for _, j := range both {
				s.evict(&s.running(j.Name, 1)[0])
			}
			for _, j := range both {
				s.running(j.Name, 2)
			}
			s.must(command(nil, onenode, "kill", "1"))
			defer func() { s.must(command(nil, onenode, "join", "1")) }()
			s.Equal(s.weights(plain.Name), want)
			s.hadAttempts(plain.Name, 1, "Failed", "Interrupted", "Interrupted", "Succeeded")
			s.Contains(s.jobwire("status", plain.Name, "-o", "json"), "attempt 3 resumes from the files in /checkpoints")
			s.Contains(s.jobwire("status", plain.Name), "/checkpoints/.jobwire-aside has ")

			s.running(stored.Name, 3)
			s.Patch(stored, `{"spec":{"suspend":true}}`)
			s.AwaitPods("job-name="+stored.Name, 0, func(*corev1.Pod) bool { return true })
			s.onNodeNumber("0", "rm", "-r", strings.Join([]string{volume.folder, s.ID, stored.Name}, "/"))
			s.Patch(stored, `{"spec":{"suspend":false}}`)
			s.Equal(s.weights(stored.Name), want)
			s.hadAttempts(stored.Name, 1, "Failed", "Interrupted", "Interrupted", "Interrupted", "Succeeded")
			s.Contains(s.jobwire("status", stored.Name, "-o", "json"), "attempt 4 resumes from generation")
			s.Log(example, want)
		})
	}
}

func TestMembersThatDoNotShareTheirVolumeFailWithTheCause(t *testing.T) {
	leaveToFull(t)
	needs(t, twoNodes)
	s := parallel(t)
	folder := s.TempDir()
	s.onNodeNumber("1", "mount", "-t", "tmpfs", "tmpfs", folder)
	s.Cleanup(func() { s.onNodeNumber("1", "umount", "-l", folder) })
	s.claim("checkpoints", folder)
	j := kube.Script("train", "true", "checkpoint-volume=pvc://checkpoints").IndexedJob("train", 2)
	onBothNodes(j)
	s.Create(undisturbed(j))
	s.Equal(string(s.ending("train")), "Failed")
	s.diagnoses("train", "the members do not share /checkpoints")
}

func TestWhatAProgramKeepsInItsOutputsOutlivesItsPod(t *testing.T) {
	s, store := withS3(t)
	s.use(store)
	s.Create(undisturbed(kube.Script("train", `
		if [ $JOBWIRE_RESUMED = false ]; then
			echo best >/outputs/best.pt; echo 1 >/outputs/metrics.csv; echo 1 >/checkpoints/step; `+working+`
		fi
		echo 2 >>/outputs/metrics.csv`, "checkpoint=s3://results/saves", "output=s3://results/result", quickly, credentials).IndexedJob("train", 1)))
	s.awaitGeneration("train", 1)
	s.evict(&s.AwaitPods("job-name=train", 1, kube.In(corev1.PodRunning))[0])
	s.completes("train")
	s.Equal(s.fetched("s3://results/result#succeeded"), "train/worker-0/main/best.pt: best\ntrain/worker-0/main/metrics.csv: 1\n2\n")
}
