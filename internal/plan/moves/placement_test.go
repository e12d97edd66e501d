package moves

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/test/expect"
)

func podWith(spec string) *corev1.Pod {
	return expect.YAML[corev1.Pod](`{metadata: {name: p, labels: {app: a}}, spec: {nodeName: bad, containers: [{resources: {requests: {nvidia.com/gpu: 4}}}], ` + spec + `}}`)
}

func nodeWith(name, spec, ready string) *corev1.Node {
	return expect.YAML[corev1.Node](`{metadata: {name: ` + name + `, labels: {kubernetes.io/hostname: ` + name + `}}, spec: {` + spec + `},
		status: {allocatable: {nvidia.com/gpu: 8, pods: 110}, conditions: [{type: Ready, status: "` + ready + `"}]}}`)
}

func TestWhereMembersCanGo(t *testing.T) {
	const (
		none   = "no other node is ready that the selector, affinity and tolerations of pod p allow"
		full   = "no other node has room for pod p"
		blamed = "every other node that could take pod p has been blamed too, or is marked for removal"
		taint  = "taints: [{key: gpu, effect: NoSchedule}]"
		apart  = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: a}}}]}}"
	)
	free := nodeWith("other", "", "True")
	for name, c := range map[string]struct {
		pod                string
		leavers, residents int
		node               *corev1.Node
		want               string
	}{
		"a free node":           {"", 2, 0, free, ""},
		"only its own":          {"", 1, 0, nodeWith("bad", "", "True"), none},
		"pinned, as by Kueue":   {"nodeSelector: {kubernetes.io/hostname: bad}", 1, 0, free, none},
		"pinned by affinity":    {"affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [bad]}]}]}}}", 1, 0, free, none},
		"cordoned":              {"", 1, 0, nodeWith("other", "unschedulable: true", "True"), none},
		"not ready":             {"", 1, 0, nodeWith("other", "", "Unknown"), none},
		"tainted":               {"", 1, 0, nodeWith("other", taint, "True"), none},
		"tolerated":             {"tolerations: [{key: gpu, operator: Exists}]", 1, 0, nodeWith("other", taint, "True"), ""},
		"blamed":                {"", 1, 0, nodeWith("blamed", "", "True"), blamed},
		"marked, and tolerated": {"tolerations: [{operator: Exists}]", 1, 0, nodeWith("other", "taints: [{key: going, effect: NoSchedule}]", "True"), blamed},
		"full":                  {"", 1, 2, free, full},
		"room for one of two":   {"", 2, 1, free, full},
		"one on each node":      {apart, 1, 1, free, full},
	} {
		t.Run(name, func(t *testing.T) {
			p := Placement{Shunned: []string{"bad", "blamed"}, Marks: Marks{Taints: []string{"going"}}}
			var residents []*corev1.Pod
			for range c.leavers {
				p.Unplaced = append(p.Unplaced, podWith(c.pod))
			}
			for range c.residents {
				residents = append(residents, podWith(""))
			}
			if p.Considers(c.node) {
				p.Offer(c.node, residents)
			}
			expect.Equal(t, p.Obstacle(), c.want)
		})
	}
}

func TestABudgetProtectsThePodsThatItSelects(t *testing.T) {
	for selector, want := range map[string]string{"{matchLabels: {app: a}}": "the PodDisruptionBudget b protects pod p", "{matchLabels: {app: other}}": "", "null": ""} {
		budget := expect.YAML[policyv1.PodDisruptionBudget]("{metadata: {name: b}, spec: {selector: " + selector + "}}")
		expect.Equal(t, facts.Protection([]policyv1.PodDisruptionBudget{*budget}, []*corev1.Pod{podWith("")}), want)
	}
}

func TestATrimmedNodeKeepsItsMark(t *testing.T) {
	marks := Marks{Taints: []string{"going"}, Conditions: []string{"VMEventScheduled"}}
	for text, want := range map[string]string{
		"{spec: {taints: [{key: gpu}, {key: going}]}}":                                                           "the taint going",
		`{status: {conditions: [{type: VMEventScheduled, status: "True"}]}}`:                                     "the condition VMEventScheduled",
		`{status: {conditions: [{type: VMEventScheduled, status: "False"}]}}`:                                    "",
		`{status: {conditions: [{type: VMEventScheduled, status: "True", message: "Freeze Scheduled: soon"}]}}`:  "",
		`{status: {conditions: [{type: VMEventScheduled, status: "True", message: "Preempt Scheduled: soon"}]}}`: "the condition VMEventScheduled",
	} {
		node := expect.YAML[corev1.Node](text)
		marks.Trim(node)
		expect.Equal(t, marks.On(node), want)
	}
}

func TestAnAvoidedNodeIsRuledOutOfEachTerm(t *testing.T) {
	const own = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" +
		"{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}, {matchExpressions: [{key: other, operator: DoesNotExist}]}]}}}"
	for _, spec := range []string{"", own} {
		pod := podWith(spec)
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: Avoided{"a", "b"}.Affinity(pod)}
		for node, want := range map[string]bool{"a": false, "b": false, "c": true} {
			expect.Equal(t, allows(nodeWith(node, "", "True"), pod), want)
		}
	}
}

func TestAPodWithClaimsNeedsAFreeMachineOfItsKind(t *testing.T) {
	const claims = "resourceClaims: [{name: gpus}]"
	for _, c := range []struct {
		kind, resident string
		fits           bool
	}{{"gpu", "", true}, {"gpu", claims, false}, {"cpu", "", false}} {
		home, other := nodeWith("bad", "", "True"), nodeWith("other", "", "True")
		home.Labels[corev1.LabelInstanceTypeStable], other.Labels[corev1.LabelInstanceTypeStable] = "gpu", c.kind
		p := Placement{Home: home, Unplaced: []*corev1.Pod{podWith(claims)}}
		p.Offer(other, []*corev1.Pod{podWith(c.resident)})
		expect.Equal(t, len(p.Unplaced) == 0, c.fits)
	}
}

func TestKarpentersTaintDoesNotCountForAPodThatItSpares(t *testing.T) {
	marks := Marks{Taints: []string{karpenterTaint, "going"}}
	pod := expect.YAML[corev1.Pod](`{metadata: {annotations: {karpenter.sh/do-not-disrupt: "true"}}}`)
	facts.Trim(pod)
	spared := marks.For([]*facts.Pod{{Pod: pod}})
	tainted := nodeWith("a", "taints: [{key: karpenter.sh/disrupted}]", "True")
	expect.Equal(t, []string{marks.For(nil).On(tainted), spared.On(tainted)}, []string{"the taint karpenter.sh/disrupted", ""})
	expect.Equal(t, spared.On(nodeWith("a", "taints: [{key: karpenter.sh/disrupted}, {key: going}]", "True")), "the taint going")
}

func TestAvoidanceKeepsThePodsOwnPreferences(t *testing.T) {
	pod := podWith("affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 50, preference: {}}]}}")
	expect.Equal(t, Avoided{"a"}.Affinity(pod).PreferredDuringSchedulingIgnoredDuringExecution, []corev1.PreferredSchedulingTerm{{Weight: 50}})
}
