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
		"{spec: {taints: [{key: gpu}, {key: going}]}}":                        "the taint going",
		`{status: {conditions: [{type: VMEventScheduled, status: "True"}]}}`:  "the condition VMEventScheduled",
		`{status: {conditions: [{type: VMEventScheduled, status: "False"}]}}`: "",
	} {
		node := expect.YAML[corev1.Node](text)
		marks.Trim(node)
		expect.Equal(t, marks.On(node), want)
	}
}

func TestAvoidanceKeepsAndOutweighsThePodsOwnPreferences(t *testing.T) {
	terms := Avoiding(podWith("affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 50, preference: {}}]}}"), []string{"a", "b"})
	expect.Equal(t, []int{len(terms), int(terms[0].Weight), len(terms[3].Preference.MatchFields)}, []int{4, 50, 2})
}
