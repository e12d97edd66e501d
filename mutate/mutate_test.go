package mutate_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
	"sigs.k8s.io/yaml"

	"jobwire.io/jobwire/mutate"
)

func ExamplePod() {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "first", Labels: map[string]string{"jobwire.io/job": "train"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}},
	}
	_, err := mutate.Pod(pod, mutate.Options{}, mutate.Namespace{})
	fmt.Println(pod.Spec.Hostname, pod.Spec.Subdomain, len(pod.Spec.Containers), len(pod.Spec.InitContainers), err)
	// Output: first train-peers 1 0 <nil>
}

// podOf returns a labelled pod. annotations and spec are the insides of YAML maps.
func podOf(t *testing.T, annotations, spec string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "main"}}}}
	text := fmt.Sprintf("{metadata: {name: p, labels: {jobwire.io/job: j}, annotations: {%s}}, spec: {%s}}", strings.ReplaceAll(annotations, "@", "jobwire.io/"), spec)
	if err := yaml.UnmarshalStrict([]byte(text), pod); err != nil {
		t.Fatal(err)
	}
	return pod
}

func wire(t *testing.T, pod *corev1.Pod, namespace mutate.Namespace) *corev1.Pod {
	t.Helper()
	if _, err := mutate.Pod(pod, mutate.Options{}, namespace); err != nil {
		t.Fatal(err)
	}
	return pod
}

const everything = `@output: "s3://b", @wait: peers, @inputs: "a=pvc://c/p", @inputs-refresh: 1m, @tools: t=image=/opt, @pre: "true"`

func TestRefusals(t *testing.T) {
	for _, c := range []struct{ annotations, spec, want string }{
		{``, `hostNetwork: true`, "ClusterFirstWithHostNet"},
		{`@wait: peers`, `dnsPolicy: Default`, "need the cluster's DNS"},
		{`@output: "s3://b"`, `restartPolicy: Always`, "never finish"},
		{`@until: head`, `restartPolicy: Always`, "starts again"},
		{`@wrap: env`, ``, `spec.containers[0].command: "": jobwire.io/wrap needs the command`},
		{`@framework: mpi`, `containers: [{name: main, args: [x]}]`, "needs the command"},
		{``, `containers: [{name: main}, {name: jobwire-output-wait}]`, `spec.containers[1].name: "jobwire-output-wait": this name is reserved`},
		{`@inputs: "a=s3://b"`, `containers: [{name: main, volumeMounts: [{name: v, mountPath: /inputs/a}]}], volumes: [{name: v, emptyDir: {}}]`, "would hide what is fetched"},
		{`@inputs: "a=s3://b/{run}"`, ``, "comes from another run"},
		{`@inputs: "a=https://h/f#succeeded"`, ``, "needs the manifest"},
		{`@scope: group`, ``, "only a JobSet or a LeaderWorkerSet has groups"},
		{`@checkpoint: "s3://b/{rank}"`, `containers: [{name: main, command: [x], volumeMounts: [{name: v, mountPath: /checkpoints/a}]}], volumes: [{name: v, emptyDir: {}}]`, "where no save would be seen"},
		{`@checkpoint: "s3://b/{rank}"`, `containers: [{name: a, command: [x]}, {name: b, command: [x]}]`, "would erase the other's work"},
		{`@framework: accelerate`, ``, "needs the command"},
		{`@framework: torch`, ``, `did you mean "pytorch"?`},
		{`@containers: mian`, ``, `did you mean "main"?`},
		{`@secrets.other: a`, ``, `no wired container "other"`},
		{`@profile: cluster/base`, ``, `create the ConfigMap "base" in jobwire's namespace`},
	} {
		if _, err := mutate.Pod(podOf(t, c.annotations, c.spec), mutate.Options{}, mutate.Namespace{}); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestAddedContainersPassRestrictedWhereThePodDoes(t *testing.T) {
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	if err != nil {
		t.Fatal(err)
	}
	const hardened = `containers: [{name: main, command: [x], securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}, runAsNonRoot: true%s}}]`
	for spec, level := range map[string]api.Level{
		fmt.Sprintf(hardened, ""):                  api.LevelRestricted,
		fmt.Sprintf(hardened, ", runAsUser: 1000"): api.LevelRestricted,
		`containers: [{name: main, command: [x]}]`: api.LevelBaseline,
	} {
		pod := wire(t, podOf(t, everything, spec), mutate.Namespace{})
		verdict := policy.AggregateCheckResults(evaluator.EvaluatePod(api.LevelVersion{Level: level, Version: api.LatestVersion()}, &pod.ObjectMeta, &pod.Spec))
		if !verdict.Allowed || len(pod.Spec.InitContainers) != 5 {
			t.Errorf("%s: %d init containers; %s", spec, len(pod.Spec.InitContainers), verdict.ForbiddenDetail())
		}
	}
}

// A new volume may be root's alone.
func TestARecordOnAVolumeIsWrittenWithTheProgramsRights(t *testing.T) {
	const refreshed = `, @inputs: "a=s3://b/a", @inputs-refresh: 1m`
	for beside, want := range map[string][]string{
		"":                  {"jobwire-record"},
		`, @output: s3://b`: {"jobwire-output-persist"},
		refreshed:           {"jobwire-setup", "jobwire-inputs"},
	} {
		var asRoot []string
		for _, c := range added(wire(t, podOf(t, `@record: "pvc://c/records"`+beside, `containers: [{name: main, command: [x]}]`), mutate.Namespace{})) {
			if *c.SecurityContext.RunAsUser == 0 {
				asRoot = append(asRoot, c.Name)
			}
		}
		if !slices.Equal(asRoot, want) {
			t.Errorf("with %q, %v run as root, want %v", beside, asRoot, want)
		}
	}
}

func TestACopyUnderAnotherNameKeepsNothingOfTheOriginal(t *testing.T) {
	const spec = `containers: [{name: main, command: [x]}]`
	copied, fresh := wire(t, podOf(t, everything+", @framework: volcano", spec), mutate.Namespace{}), podOf(t, everything+", @framework: volcano", spec)
	copied.Annotations["status.jobwire.io/rank"], copied.Spec.SchedulingGates = "3", nil
	for _, pod := range []*corev1.Pod{copied, fresh} {
		pod.Name, pod.Labels["jobwire.io/job"] = "copy", "other"
	}
	if diff := cmp.Diff(wire(t, fresh, mutate.Namespace{}), wire(t, copied, mutate.Namespace{})); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyAPodWithOneSlotHasALocalRank(t *testing.T) {
	for slots, want := range map[string]string{"1": "LOCAL_RANK=0 LOCAL_WORLD_SIZE=1 ", "2": ""} {
		got := ""
		for _, v := range wire(t, podOf(t, `@framework: pytorch, @slots: "`+slots+`"`, ""), mutate.Namespace{}).Spec.Containers[0].Env {
			if strings.HasPrefix(v.Name, "LOCAL_") || strings.HasPrefix(v.Name, "ACCELERATE_") {
				got += v.Name + "=" + v.Value + " "
			}
		}
		if got != want {
			t.Errorf("with %s slots: got %q, want %q", slots, got, want)
		}
	}
}

func profileOf(text string) (*mutate.Profile, error) {
	return mutate.ParseProfile(&corev1.ConfigMap{Data: map[string]string{"pod.yaml": text}})
}

func TestThePodWinsOverLaterProfilesAndThoseOverEarlier(t *testing.T) {
	texts := map[string]string{
		"early": "\ufeff---\r\nspec:\r\n  containers: [{name: '*', workingDir: /early, env: [{name: A, value: early}, {name: B, value: early}, {name: C, value: early}]}]\r\n---\r\n",
		"late":  `spec: {containers: [{name: main, workingDir: /late, env: [{name: B, value: late}, {name: C, value: late}], securityContext: {runAsUser: 2, capabilities: {add: [KILL]}}}]}`,
	}
	pod := podOf(t, `@profile: "early, late"`, `containers: [{name: main, env: [{name: C, value: own}], securityContext: {runAsUser: 1, capabilities: {drop: [ALL]}}}]`)
	c := wire(t, pod, mutate.Namespace{Profile: func(name string) (*mutate.Profile, error) { return profileOf(texts[name]) }}).Spec.Containers[0]
	got := fmt.Sprint(c.WorkingDir, " ", *c.SecurityContext.RunAsUser, c.SecurityContext.Capabilities.Add, c.SecurityContext.Capabilities.Drop)
	for _, v := range c.Env[len(c.Env)-3:] {
		got += " " + v.Name + "=" + v.Value
	}
	if want := "/late 1 [KILL] [ALL] A=early B=late C=own"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

var badProfiles = map[string]string{
	`spec: {restartPolicy: Never}`:                                     "spec.restartPolicy: a profile cannot set this",
	`spec: {containers: [{name: "*", resources: {limits: {cpu: 1}}}]}`: "spec.containers[0].resources: a profile cannot set this",
	`spec: {containers: [{name: a, Env: []}]}`:                         `unknown field "spec.containers[0].Env"`,
	`metadata: {annotations: {jobwire.io/secret: a}}`:                  `did you mean "jobwire.io/secrets"?`,
	`metadata: {annotations: {jobwire.io/profile: a}}`:                 "cannot name others",
	"spec: {}\n---\nspec: {}":                                          "several documents",
	`spec: {containers: [{name: a, env: [{name: A, value: 1}]}]}`:      "spec.containers.env.value",
}

func TestProfileFaultsNameTheField(t *testing.T) {
	for text, want := range badProfiles {
		if _, err := profileOf(text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func FuzzProfile(f *testing.F) {
	for text := range badProfiles {
		f.Add(text)
	}
	f.Add(`{metadata: {annotations: {jobwire.io/output: "s3://b"}}, spec: {securityContext: {runAsUser: 1}, initContainers: [{name: a, image: b}], containers: [{name: "*", lifecycle: {}, ports: [{containerPort: 1}]}]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		profile, err := profileOf(text)
		if err != nil {
			return
		}
		// One profile serves many pods, so the first must leave it as it was.
		namespace := mutate.Namespace{Profile: func(string) (*mutate.Profile, error) { return profile, nil }}
		first, second := podOf(t, "@profile: p", ""), podOf(t, "@profile: p", "")
		_, firstErr := mutate.Pod(first, mutate.Options{}, namespace)
		_, secondErr := mutate.Pod(second, mutate.Options{}, namespace)
		if diff := cmp.Diff(first, second); diff != "" || fmt.Sprint(firstErr) != fmt.Sprint(secondErr) {
			t.Error(diff, firstErr, secondErr)
		}
	})
}
