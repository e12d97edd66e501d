//go:build e2e

package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

// faultRun is Jobs that save while faults strike.
type faultRun struct {
	*space
	store  *servers.Store
	random *rand.Rand
	// runs counts, by name, the Jobs that have been made.
	runs map[string]int
	// delivered is the newest run that a reader has been given, by name.
	delivered map[string]int
	counts    map[string]int
	mend      func()
}

// size differs from run to run, so that an earlier run leaves folders that a later one does not replace.
func size(run int) int { return 4 - run%3 }

// TestFaults deletes, evicts and reruns, cuts off a node, and kills the store and the manager, while Jobs save and a reader reads.
func TestFaults(t *testing.T) {
	leaveToFull(t)
	needs(t, nodeAccess)
	const atOnce = 6
	f := &faultRun{space: alone(t), store: servers.S3(t, hostIP(t)), random: rand.New(rand.NewPCG(1, 2)), runs: map[string]int{}, delivered: map[string]int{}, counts: map[string]int{}, mend: func() {}}
	names, strikes := 3, 24
	if long() {
		names, strikes = 16, 200
	}
	f.use(f.store)
	for nth := 1; nth <= strikes || len(f.runs) < names; nth++ {
		var list batchv1.JobList
		f.Must(f.API.List(t.Context(), &list))
		unfinished := slices.DeleteFunc(list.Items, func(j batchv1.Job) bool { return len(j.Status.Conditions) > 0 })
		if len(f.runs) < names && len(unfinished) < atOnce {
			f.start(fmt.Sprint("j", len(f.runs)))
		} else if len(unfinished) < min(atOnce, names)-1 || f.random.IntN(12) == 0 || nth%32 == 20 {
			// The last condition is for a slow machine, where no Job may finish among the strikes.
			name := f.someName()
			f.kubectl("delete", "job", name, "--wait=false")
			f.start(name)
			f.counts["rerun"]++
		}
		f.counts[f.strike(nth)]++
		f.counts["read: "+f.read(f.someName(), false)]++
		time.Sleep(time.Duration(300+f.random.IntN(2000)) * time.Millisecond)
	}
	f.mend()

	for name := range f.runs {
		f.counts[string(f.ending(name))]++
	}
	f.awaitNoAgents()
	for name := range f.runs {
		f.read(name, f.ending(name) == batchv1.JobComplete)
	}
	t.Log(f.counts)
	for _, needed := range []string{"Complete", "rerun", "cut", "forced deletion"} {
		if f.counts[needed] == 0 {
			t.Errorf("there was no %q, so it was not shown", needed)
		}
	}
	f.scaleManager(2)
}

func (f *faultRun) someName() string { return fmt.Sprint("j", f.random.IntN(len(f.runs))) }

func (f *faultRun) start(name string) {
	f.runs[name]++
	// The program exits 0 on SIGTERM, with half a result: the worst that it could do. Every other job saves that too.
	when := []string{"success", "always"}[name[len(name)-1]%2]
	j := kube.Script("auto", fmt.Sprintf(`trap 'exit 0' TERM; echo %d $JOBWIRE_POD_NAME >/outputs/first; head -c 3000000 /dev/urandom >/outputs/data; sleep 1 & wait
		for i in $(seq 30); do cp /outputs/first /outputs/f$i; done; cp /outputs/first /outputs/last`, f.runs[name]), toS3, "output-when="+when, credentials).
		With(grace(2)).IndexedJob(name, int32(size(f.runs[name])))
	j.Spec.BackoffLimit, j.Spec.BackoffLimitPerIndex = nil, new(int32(4))
	f.Create(j)
}

// read checks all that a reader is given, and says what that was. Of a complete Job, it must be the last run's whole result.
func (f *faultRun) read(name string, complete bool) string {
	folder := f.TempDir()
	defer os.RemoveAll(folder)
	said, err := command(f.env, "sh", "-c", `dist/jobwire output get s3://results/$0 $1 2>&1`, name, folder)
	if err != nil {
		if complete || !regexp.MustCompile("no result|while it was being read").MatchString(said) {
			f.Errorf("%s: %s", name, said)
		}
		return "refused"
	}
	members, _ := filepath.Glob(folder + "/*/main")
	run, whole := 0, true
	for _, member := range members {
		first, _ := os.ReadFile(member + "/first")
		own := 0
		_, _ = fmt.Sscan(string(first), &own)
		if own == 0 {
			// The program was stopped in its first instant.
			whole = false
			continue
		}
		run = cmp.Or(run, own)
		if own != run {
			f.Errorf("%s: runs %d and %d are mixed", name, run, own)
		}
		for _, file := range []string{"f1", "f30", "last"} {
			// An interrupted run may have left a file empty.
			if data, _ := os.ReadFile(filepath.Join(member, file)); len(data) == 0 {
				whole = false
			} else if !bytes.Equal(data, first) {
				f.Errorf("%s has %q in first and %q in %s", member, first, data, file)
			}
		}
	}
	if run > 0 && run < f.delivered[name] {
		f.Errorf("%s: run %d came after run %d", name, run, f.delivered[name])
	}
	f.delivered[name] = max(f.delivered[name], run)
	whole = whole && len(members) == size(run)
	if doubted := regexp.MustCompile("members are missing|ended as").MatchString(said); (!whole && !doubted) || (complete && (doubted || run != f.runs[name])) {
		f.Errorf("%s, whose last run is %d, gave %d members of run %d: %s", name, f.runs[name], len(members), run, said)
	} else if doubted {
		return "with a warning"
	}
	return "whole"
}

// strike causes the nth fault, and returns its name. The manager's are rare, since each stops all work until its lease ends.
func (f *faultRun) strike(nth int) string {
	running := slices.DeleteFunc(f.Pods("jobwire.io/job"), func(pod corev1.Pod) bool { return !kube.In(corev1.PodRunning)(&pod) })
	switch choice := f.random.IntN(16); {
	case nth%48 == 6:
		f.home("delete", "pods", "--all", "--wait=false", "--grace-period=1")
		return "manager"
	case nth%32 == 3:
		f.mend = f.cut()
		f.abandon()
		return "cut"
	case nth%32 == 18:
		f.mend()
		return "mend"
	case choice == 0 || nth == 9:
		f.store.Stop()
		time.Sleep(time.Duration(f.random.IntN(3000)) * time.Millisecond)
		f.store.Start()
		return "store"
	case len(running) == 0 || (choice > 9 && f.counts["forced deletion"] > 0):
		return "none"
	case choice <= 3 || f.counts["forced deletion"] == 0:
		f.Must(client.IgnoreNotFound(f.API.Delete(f.Context(), &running[f.random.IntN(len(running))], client.GracePeriodSeconds(0))))
		return "forced deletion"
	case choice <= 6:
		f.Must(client.IgnoreNotFound(f.API.Delete(f.Context(), &running[f.random.IntN(len(running))])))
		return "deletion"
	}
	f.evict(&running[f.random.IntN(len(running))])
	return "eviction"
}
