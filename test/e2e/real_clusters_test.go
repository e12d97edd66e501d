//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

func TestAllPodsOfARunReadABranchAtOneCommit(t *testing.T) {
	leaveToFull(t)
	s, hub := parallel(t), servers.StartHub(t, hostIP(t))
	hub.Push(map[string][]byte{"config.json": []byte("first\n")})
	s.Create(kube.Secret("hub", "HF_TOKEN", hub.Token, "HF_ENDPOINT", hub.URL))
	member := kube.Script("train", "cat /inputs/model/config.json; "+working, "max-restarts=0", "inputs=model=hf://team/model", "storage-secret=hub")
	s.Create(undisturbed(member.IndexedJob("train", 2)))
	pods := s.running("train", 0)

	hub.Push(map[string][]byte{"config.json": []byte("second\n")})
	s.evict(&pods[1])
	s.Contains(s.logs(&s.running("train", 1)[1], "main"), "first")
	s.Create(undisturbed(kube.Script("later", "cat /inputs/model/config.json", "inputs=model=hf://team/model", "storage-secret=hub").IndexedJob("later", 1)))
	s.Contains(s.logs(&s.completes("later")[0], "main"), "second")
}

func TestAJobThatPausesIsSilentAndIsNotStopped(t *testing.T) {
	leaveToFull(t)
	s := parallel(t)
	s.Create(undisturbed(kube.Script("train", "echo running 0; "+gate+"while :; do echo step; sleep 1; done", "max-restarts=0").IndexedJob("train", 2)))
	pods := s.running("train", 0)
	time.Sleep(2 * time.Minute)
	s.diagnoses("train", "Silent", "has shown no progress since")
	s.Event("Silent", "attempt 0")
	s.Contains(s.jobwire("stacks", "train", "--attempt", "0"), "Attempt 0")
	if h := s.accountOf(s.jobwire("history", "train", "-o", "json")); h.Seconds["hung"] < 120 {
		t.Errorf("the silence counts as %v", h.Seconds)
	}

	s.open(pods...)
	s.diagnoses("train", "train: Running")
	s.hadAttempts("train", 0, "Running")
	s.Equal(fmt.Sprint(s.accountOf(s.jobwire("history", "train", "-o", "json")).Seconds["hung"]), "0")
}

func TestAJobWhoseMemberIsNotReplacedInTimeFailsWithItsCheckpointWhole(t *testing.T) {
	leaveToFull(t)
	s, store := withS3(t)
	s.use(store)
	const script = `trap 'echo last >/checkpoints/shard-$JOBWIRE_RANK; exit 0' TERM; ` + working
	s.Create(undisturbed(kube.Script("train", script, "max-restarts=3", "replace-timeout=20s", "checkpoint=s3://results", perPod, recorded, credentials).IndexedJob("train", 2)))
	pods := s.running("train", 0)
	s.kubectl("create", "quota", "one", "--hard=pods=1")
	s.evict(&pods[0])
	s.diagnoses("train", "Failed", "no pod came in time for worker-0")
	s.Equal(string(s.ending("train")), "Failed")
	s.Contains(s.jobwire("checkpoint", "list", "train"), "sigterm")
}

func TestTheRecordSaysThatMembersAreMissingWhenItsScribeIs(t *testing.T) {
	leaveToFull(t)
	s, store := withS3(t)
	s.use(store)
	s.Create(undisturbed(kube.Script("train", working, "max-restarts=3", recorded, credentials).IndexedJob("train", 2)))
	pods := s.running("train", 0)
	url := s.statusOf("train").Record
	s.kubectl("create", "quota", "one", "--hard=pods=1")
	s.evict(&pods[0])
	time.Sleep(time.Minute)
	s.awaitStatus(url, "Stuck", "waits for the ranks [0]", "Waiting")
}

func TestStatusNamesDNSWhenThatIsDown(t *testing.T) {
	leaveToFull(t)
	s := parallel(t)
	withoutDNS := func(spec *corev1.PodSpec, _ *corev1.Container) {
		spec.DNSPolicy, spec.DNSConfig = corev1.DNSNone, &corev1.PodDNSConfig{Nameservers: []string{"127.0.0.1"}}
	}
	s.Create(undisturbed(kube.Script("train", "true", "max-restarts=0").With(withoutDNS).IndexedJob("train", 1)))
	s.awaitStatus("train", "DNS does not answer")
}

func TestHistoryKnowsAPodThatWasDeletedByHand(t *testing.T) {
	leaveToFull(t)
	s := parallel(t)
	j := undisturbed(kube.Script("train", working, "max-restarts=0").IndexedJob("train", 2))
	j.Spec.BackoffLimit = new(int32(6))
	s.Create(j)
	s.kubectl("delete", "pod", s.running("train", 0)[1].Name)
	s.running("train", 1)
	s.Contains(s.jobwire("history", "train"), "deleted by hand")
}

func TestAJobLeavesANodeOnWhichItsHealthCheckFails(t *testing.T) {
	leaveToFull(t)
	needs(t, twoNodes)
	const check = "[ $NODE != " + secondNode + " ]"
	withCheck := func(spec *corev1.PodSpec, _ *corev1.Container) {
		c := kube.Container("check", check)
		c.Env = []corev1.EnvVar{{Name: "NODE", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "spec.nodeName"}}}}
		spec.InitContainers = []corev1.Container{c}
	}
	s := parallel(t)
	inPre := "pre=sh -c '" + strings.Replace(check, "NODE", "JOBWIRE_NODE_NAME", 1) + "'"
	for name, member := range map[string]kube.Template{
		"init": kube.Script("init", "echo running 9; "+kube.Linger, "max-restarts=3", "move-after=1").With(withCheck),
		"pre":  kube.Script("pre", "echo running 9; "+kube.Linger, "max-restarts=3", "move-after=1", inPre),
	} {
		j := undisturbed(member.With(preferSecondNode).With(onSecondNodeFirst).IndexedJob(name, 2))
		j.Spec.BackoffLimit = new(int32(6))
		s.Create(j)
	}
	for _, name := range []string{"init", "pre"} {
		s.Equal(nodesOf(s.running(name, 9)), firstNode+" "+firstNode)
		s.awaitStatus(name, "failed first on node "+secondNode)
	}
}

func TestAMemberWaitsForAnAutoscalersNodeWhenNoneIsFree(t *testing.T) {
	leaveToFull(t)
	needs(t, twoNodes)
	s := alone(t)
	s.kubectl("label", "node", secondNode, "karpenter.sh/nodepool=gpu")
	s.kubectl("cordon", firstNode)
	s.Cleanup(func() {
		s.kubectl("label", "node", secondNode, "karpenter.sh/nodepool-")
		s.kubectl("uncordon", firstNode)
	})
	s.Create(undisturbed(kube.Script("train", "[ $JOBWIRE_NODE_NAME != "+secondNode+" ] || exit 3; "+working, "max-restarts=3", "move-after=1").IndexedJob("train", 1)))
	s.awaitStatus("train", "Unschedulable", "an autoscaler must add one")
	s.kubectl("uncordon", firstNode)
	s.Equal(nodesOf(s.allRunning("train", 1, 1)), firstNode)
}

func (s *space) statusOf(job string) status.Job {
	return expect.YAML[struct{ Jobs []status.Job }](s.jobwire("status", job, "-o", "json")).Jobs[0]
}
