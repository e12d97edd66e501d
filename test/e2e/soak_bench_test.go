//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

// stepping takes steps of a second, in step with the other ranks as under a collective, and saves each tenth. It does not save on SIGTERM.
// It counts each rank's share of a step.
const stepping = `echo $$$$ >/tmp/pid; shares=$(cat /checkpoints/shard-0 2>/dev/null || echo 0); step=0
	while :; do
		sleep 1 & work=$!
		step=$((step + 1)) shares=$((shares + JOBWIRE_SIZE))
		touch /shared/$JOBWIRE_ATTEMPT-$step-$JOBWIRE_RANK
		for rank in $(seq 0 $((JOBWIRE_SIZE - 1))); do until [ -e /shared/$JOBWIRE_ATTEMPT-$step-$rank ]; do sleep 0.1; done; done
		wait $work
		echo step $step
		[ $JOBWIRE_RANK != 0 ] || { read now _ </proc/uptime; echo $now $shares >>/shared/steps; }
		[ $((step % 10)) != 0 ] || echo $shares >/checkpoints/shard-$JOBWIRE_RANK
	done`

// lastStep returns how many steps of four ranks the job's work comes to, and the usual seconds of one.
func lastStep(folder string) (step int, seconds float64) {
	data, _ := os.ReadFile(filepath.Join(folder, "steps"))
	lengths, before, shares := []float64{}, 0.0, 0
	for line := range strings.Lines(string(data)) {
		var at float64
		if _, err := fmt.Sscan(line, &at, &shares); err == nil {
			lengths, before = append(lengths, at-before), at
		}
	}
	if shares == 0 {
		return 0, 0
	}
	return shares / 4, median(lengths)
}

func spreadOverNodes(spec *corev1.PodSpec, _ *corev1.Container) {
	spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule, NodeTaintsPolicy: new(corev1.NodeInclusionPolicyHonor),
		LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"job-name": "soak"}},
	}}
}

// BenchmarkSoakOnABadNode counts the attempts that a bad node costs, that a crash elsewhere does, and that both do with the crash at each place.
func BenchmarkSoakOnABadNode(b *testing.B) {
	needs(b, nodeAccess)
	const (
		badNode = `[ $JOBWIRE_NODE_NAME != ` + secondNode + ` ] || { sleep 6; exit 3; }; `
		crash   = `[ $JOBWIRE_ATTEMPT.$JOBWIRE_NODE_NAME != %d.` + firstNode + ` ] || { sleep 2; exit 4; }; `
	)
	failedAttempts := func(faults string) float64 {
		s := alone(b)
		s.Create(undisturbed(kube.Script("soak", faults+"sleep 8", "max-restarts=9", moving).With(preferApart("soak")).IndexedJob("soak", 2)))
		s.completes("soak")
		return float64(s.statusOf("soak").RestartsUsed)
	}
	for b.Loop() {
		b.ReportMetric(failedAttempts(badNode), "attempts-bad-node")
		b.ReportMetric(failedAttempts(fmt.Sprintf(crash, 0)), "attempts-crash")
		for attempt := range 3 {
			b.ReportMetric(failedAttempts(fmt.Sprintf(crash, attempt)+badNode), fmt.Sprint("attempts-both-crash-in-", attempt))
		}
	}
}

var soakFaults = []string{"crash", "eviction", "hang", "lost-node"}

// soak lasts 20 minutes. It strikes with a fault each 2, and mends before the next. It returns the seconds of steps that each has cost a job.
func soak(folder string, strike func(fault string, turn int), mend func(fault string)) (lost map[string][]float64) {
	const interval, count = 2 * time.Minute, 10
	lost = map[string][]float64{}
	began := time.Now()
	// The job has saved before the first fault, and has recovered from the last when the time is up.
	time.Sleep(interval / 2)
	for turn := range count {
		fault, struck := soakFaults[turn%len(soakFaults)], time.Now()
		before, _ := lastStep(folder)
		strike(fault, turn)
		time.Sleep(min(interval-time.Since(struck), count*interval-time.Since(began)))
		after, seconds := lastStep(folder)
		lost[fault] = append(lost[fault], time.Since(struck).Seconds()-float64(after-before)*seconds)
		mend(fault)
	}
	return lost
}

// BenchmarkSoak counts the steps that the job has kept at the end, and what is missing from each fault until the next.
func BenchmarkSoak(b *testing.B) {
	needs(b, nodeAccess)
	s, folder := alone(b), b.TempDir()
	s.use(servers.S3(s, hostIP(s)))
	s.Create(undisturbed(kube.Script("soak", stepping, "max-restarts=9", "stall-timeout=30s", "checkpoint=s3://results", perPod, recorded, credentials).With(sharing(folder)).With(spreadOverNodes).IndexedJob("soak", 4)))
	s.Eventually(func() error { step, _ := lastStep(folder); return kube.Expect(step > 0, "a step", step) })
	strike := func(fault string, turn int) {
		pods := s.Pods("job-name=soak")
		victim := &pods[(turn/len(soakFaults)+1)%4]
		switch fault {
		case "crash":
			s.inPod(victim, "kill -9 $(cat /tmp/pid)")
		case "eviction":
			s.evict(victim)
		case "hang":
			s.inPod(victim, "kill -STOP $(cat /tmp/pid)")
		case "lost-node":
			if !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName == secondNode }) {
				b.Fatal("no member is on the node that is to be lost")
			}
			b.Log("the coordinator is on", pods[0].Spec.NodeName)
			s.must(command(nil, onenode, "kill", "1"))
		}
	}
	mend := func(fault string) {
		if fault == "lost-node" {
			s.must(command(nil, onenode, "join", "1"))
		}
	}
	for b.Loop() {
		began := time.Now()
		first, _ := lastStep(folder)
		lost := soak(folder, strike, mend)
		last, seconds := lastStep(folder)
		b.Log("seconds lost:", lost)
		b.ReportMetric(100*float64(last-first)*seconds/time.Since(began).Seconds(), "%-kept")
		h := s.accountOf(s.jobwire("history", "soak", "-o", "json"))
		b.Log(s.jobwire("history", "soak", "-o", "wide"))
		b.ReportMetric(100*h.Goodput, "%-goodput")
		b.ReportMetric(100*float64(last)*seconds/h.Total, "%-kept-since-creation")
		for kind, each := range lost {
			sum := 0.0
			for _, seconds := range each {
				sum += seconds
			}
			b.ReportMetric(sum/float64(len(each)), "s-"+kind)
		}
	}
}
