package facts

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
)

func TestAPodIsHeldOnlyForWhatTheKubeletWouldWaitFor(t *testing.T) {
	const volume, mount, env = `{name: v, secret: {secretName: s}}`, `volumeMounts: [{name: v}]`, `envFrom: [{secretRef: {name: s}}, {configMapRef: {name: c}}]`
	secret, configMap := Need{"Secret", "s"}, Need{"ConfigMap", "c"}
	for text, want := range map[string]needs{
		`{volumes: [` + volume + `], containers: [{name: a}, {name: b, ` + mount + `}]}`:                                       {secret},
		`{volumes: [` + volume + `], containers: [{name: a}]}`:                                                                 nil,
		`{initContainers: [{name: jobwire-setup}], containers: [{name: a, ` + env + `}]}`:                                      {secret, configMap},
		`{initContainers: [{name: maker}], containers: [{name: a, ` + env + `}]}`:                                              nil,
		`{volumes: [{name: v, csi: {driver: secrets-store.csi.k8s.io}}], containers: [{name: a, ` + mount + `, ` + env + `}]}`: {configMap},
	} {
		var spec corev1.PodSpec
		if err := yaml.UnmarshalStrict([]byte(text), &spec); err != nil || !slices.Equal(needsOf(&spec), want) {
			t.Errorf("%s: got %v, %v", text, needsOf(&spec), err)
		}
	}
}

func podOf(settings, text string) *Pod {
	return NewPod(expect.YAML[corev1.Pod](strings.ReplaceAll(text, "@", protocol.StatusPrefix)), expect.YAML[protocol.PodSettings](settings), "")
}

func TestOnlyWhatAPlanMayUseIsAsked(t *testing.T) {
	const peers, ready = `{wait: {in: w}}`, `{wait: {in: w, ready: head}}`
	const addressed, unaddressed = `{spec: {subdomain: j-peers}, status: {podIP: a}}`, `{spec: {subdomain: j-peers}}`
	const started = `{metadata: {annotations: {"@signal": '{"start":{}}'}}, spec: {subdomain: j-peers}}`
	published := Questions{Published: []string{"j-peers"}}
	for name, c := range map[string]struct {
		pods []*Pod
		want Questions
	}{
		"nobody waits":          {[]*Pod{podOf(`{}`, addressed)}, Questions{}},
		"a peer has no address": {[]*Pod{podOf(peers, addressed), podOf(peers, unaddressed)}, Questions{}},
		"all have one":          {[]*Pod{podOf(peers, addressed)}, published},
		"a wait for one role":   {[]*Pod{podOf(ready, unaddressed)}, published},
		"a replacement":         {[]*Pod{podOf(peers, started), podOf(peers, unaddressed)}, published},
		"all have started":      {[]*Pod{podOf(peers, started)}, Questions{}},
		"a pod has ended":       {[]*Pod{podOf(`{}`, `{spec: {subdomain: own}, status: {phase: Failed}}`)}, Questions{}},
		"the user's objects": {[]*Pod{podOf(`{frameworks: [mpi]}`, `{spec: {subdomain: own, containers: [{name: a, volumeMounts: [{name: v}], env: [
			{name: a}, {name: b, valueFrom: {secretKeyRef: {name: j-key}}}, {name: c, valueFrom: {configMapKeyRef: {name: j-env.mpi}}}]}],
			volumes: [{name: v, projected: {sources: [{configMap: {name: j-hosts}}, {configMap: {name: kube-root-ca.crt}}, {secret: {name: s}}, {secret: {name: o, optional: true}}]}}]}}`)},
			Questions{Needs: []Need{{"Secret", "s"}}, Services: []string{"own"}}},
	} {
		t.Run(name, func(t *testing.T) { expect.Equal(t, (&Job{ID: "j", Pods: c.pods}).Questions(), c.want) })
	}
}

func TestATrimmedPodReadsAsTheWholeOne(t *testing.T) {
	const text = `{metadata: {deletionTimestamp: "2026-01-01T00:00:00Z", annotations: {large: x, "@report.setup": '{"warnings":[{"kind":"SharedPlace"}]}'}},
		spec: {restartPolicy: Never, containers: [{name: main, image: i, envFrom: [{secretRef: {name: s}}, {configMapRef: {name: c}}]}]},
		status: {phase: Failed, conditions: [{type: Initialized}, {type: DisruptionTarget, status: "True"}],
			initContainerStatuses: [{name: tool, state: {waiting: {reason: ErrImagePull}}}],
			containerStatuses: [{name: main, imageID: i, state: {terminated: {exitCode: 3}}}, {name: jobwire-output-wait, state: {terminated: {exitCode: 143, message: "jobwire: m"}}}]}}`
	read := func(p *Pod) string {
		return fmt.Sprintln(p.Needs(), p.Interrupted, p.Succeeded(), p.ExitCode(), p.FinalExitCodes(), p.Outcome().Sentence, p.Warnings(), p.Unpulled().Name, p.OverdueAt().UTC())
	}
	const want = "[{Secret s} {ConfigMap c}] true false 3 map[main:3] interrupted before the outputs were saved [{SharedPlace   }] tool 2026-01-01 00:00:30 +0000 UTC\n"
	pod := podOf(`{saved: [main]}`, text)
	expect.Equal(t, read(pod), want)
	Trim(pod.Pod)
	expect.Equal(t, read(NewPod(pod.Pod, pod.Settings, "")), want)
	expect.Equal(t, fmt.Sprint(len(pod.Annotations), len(pod.Status.Conditions), pod.Spec.Containers[0].Image+pod.Container("main").ImageID), "1 1")
}

func TestDestinationsComeFromTheSidecarsArgument(t *testing.T) {
	const spec = `spec: {initContainers: [{name: jobwire-output-persist, args: ['{"v":1,"indexed":true,"output":{"to":"s3://b/{run}/{member}","containers":["main"]}}']}]}`
	for annotations, want := range map[string]string{
		`"@rank": "3", "@index": "1", "@signal": '{"writer":{"runID":"r"}}'`: "map[main:s3://b/r/a-1]", `"@rank": "3"`: "map[]", ``: "map[]",
	} {
		expect.Equal(t, fmt.Sprint(Destinations(podOf(`{}`, `{metadata: {labels: {"@role": a}, annotations: {`+annotations+`}}, `+spec+`}`).Pod)), want)
	}
}

func TestAStateThatCannotBeRead(t *testing.T) {
	read := func(text string) (State, error) {
		return ParseState(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: StateName("j")}, Data: map[string]string{stateKey: text}})
	}
	expect.Equal(t, expect.Must(read("{")), State{Damaged: true})
	_, err := read(`{"v":2}`)
	expect.Error(t, err, "ConfigMap j-roster has format 2 and this release reads 1")
	mpi := RoleState{Name: "a", Settings: &protocol.PodSettings{Frameworks: []string{"mpi"}}}
	state := expect.Must(read(State{Roles: []RoleState{mpi}}.Data()[stateKey]))
	expect.Equal(t, []RoleState{state.Role("a"), state.Role("b")}, []RoleState{mpi, {Name: "b"}})
	expect.Equal(t, state.Keyed(), true)
}
