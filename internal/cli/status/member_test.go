package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/observe"
	"jobwire.io/jobwire/internal/plan"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/mutate"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// wired returns a ungated pod that began an hour ago, as the webhook makes it. The texts are the insides of YAML maps.
func wired(t *testing.T, annotations, spec, status string) *facts.Pod {
	t.Helper()
	expand := strings.NewReplacer("@", "jobwire.io/", "RUNNING", "state: {running: {startedAt: OLD}}", "READY", `{type: Ready, status: "True"}`)
	stamp := strings.NewReplacer("OLD", "2026-01-01T11:00:00Z", "NEW", "2026-01-01T11:59:58Z")
	read := func(text string, pod *corev1.Pod) {
		if err := yaml.UnmarshalStrict([]byte(stamp.Replace(expand.Replace(text))), pod); err != nil {
			t.Fatal(err)
		}
	}
	pod := &corev1.Pod{Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "main", Command: []string{"x"}}}}}
	read(fmt.Sprintf(`{metadata: {name: p, uid: u, creationTimestamp: OLD, labels: {@job: j}, annotations: {batch.kubernetes.io/job-completion-index: "0", %s},
		ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j, uid: w, controller: true}]}, spec: {%s}}`, annotations, spec), pod)
	if _, err := mutate.Pod(pod, mutate.Options{}, mutate.Namespace{}); err != nil {
		t.Fatal(err)
	}
	pod.Spec.NodeName, pod.Spec.SchedulingGates = "n1", nil
	read(`{metadata: {annotations: {status.@rank: "0", status.@index: "0"}}, status: {phase: Running}}`, pod)
	read("{"+status+"}", pod)
	member, _ := protocol.ParsePodSettings(pod.Annotations[protocol.SettingsAnnotation])
	return facts.NewPod(pod, member, "w")
}

func unschedulable(message string) string {
	return fmt.Sprintf(`spec: {nodeName: ""}, status: {conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: %q}]}`, message)
}

func event(kind, reason, message string) evidence {
	return evidence{events: map[types.UID]*corev1.Event{"u": {Type: kind, Reason: reason, Message: message}}}
}

const (
	saves      = `@output: "s3://b"`
	mainDone   = `{name: main, state: {terminated: {exitCode: 0, finishedAt: OLD}}}`
	sidecar    = `initContainerStatuses: [{name: jobwire-output-persist, RUNNING}]`
	toldToSave = `status.@signal: '{"save":{}}'`
	forAVolume = "waiting for a claim to get its volume; if that lasts, see why: kubectl -n ns describe pvc"
	offAdvice  = "; its pods may still be running, so first make sure that the machine is off; then run: kubectl taint node n1 node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"
)

func TestEveryStateIsNamedWithItsCause(t *testing.T) {
	lost := evidence{nodes: map[string]*corev1.Node{"n1": {Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{
		{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, Message: "Kubelet stopped posting node status."},
	}}}}}
	for name, c := range map[string]struct {
		annotations, spec, status, waitingFor string
		evidence                              evidence
		// want is the state, the exit code, the restarts and the cause. A problem for the job's first line starts with "!".
		want string
	}{
		"running":                {status: `status: {containerStatuses: [{name: main, RUNNING}]}`, want: "Running - 0"},
		"succeeded":              {status: `status: {phase: Succeeded, containerStatuses: [` + mainDone + `]}`, want: "Succeeded 0 0"},
		"held":                   {status: `metadata: {annotations: {status.@rank: ""}}`, waitingFor: "waiting for Secret s", want: "Held - 0 waiting for Secret s"},
		"held by another's gate": {status: `spec: {nodeName: "", schedulingGates: [{name: queue}]}`, want: "Held - 0 waiting for the scheduling gate queue"},
		"a volume is being made": {
			status: `metadata: {namespace: ns, creationTimestamp: NEW}, ` + unschedulable("pod has unbound immediate PersistentVolumeClaims"),
			want:   "Pending - 0 " + forAVolume,
		},
		"an ephemeral volume's claim is being made": {
			status: `metadata: {namespace: ns, creationTimestamp: NEW}, ` + unschedulable(`waiting for ephemeral volume controller to create the persistentvolumeclaim "p-v"`),
			want:   "Pending - 0 " + forAVolume,
		},
		"a volume that does not come": {
			status: `metadata: {namespace: ns}, ` + unschedulable("pod has unbound immediate PersistentVolumeClaims"),
			want:   "!Pending - 0 " + forAVolume,
		},
		"unschedulable": {
			status: unschedulable("no GPU"),
			want:   "!Unschedulable - 0 cannot be scheduled; change its requests or constraints, or add a node: no GPU",
		},
		"with no scheduler": {status: `spec: {nodeName: ""}`, want: "!Pending - 0 waiting for the scheduler"},
		"pulling":           {status: `status: {phase: Pending}`, evidence: event("Normal", "Pulling", `Pulling image "i"`), want: `Pulling - 0 Pulling image "i"`},
		"unable to pull": {
			status: `status: {phase: Pending, containerStatuses: [{name: main, state: {waiting: {reason: ErrImagePull, message: denied}}}]}`,
			want:   "!Pulling - 0 cannot pull the image of container main: ErrImagePull: denied",
		},
		"the kubelet complains in an Event": {status: `status: {phase: Pending}`, evidence: event("Warning", "FailedMount", "no driver"), want: "!Pending - 0 cannot be started: FailedMount: no driver"},
		"the kubelet complains in the status": {
			status: `status: {phase: Pending, containerStatuses: [{name: main, state: {waiting: {reason: CreateContainerConfigError, message: no key}}}]}`,
			want:   "!Pending - 0 cannot start the container main: CreateContainerConfigError: no key",
		},
		"in an init container": {
			spec: `initContainers: [{name: first}]`, status: `status: {phase: Pending, initContainerStatuses: [{name: first, RUNNING}]}`, want: "Pending - 0 waiting for the init container first",
		},
		"fetching": {
			annotations: `@inputs: "a=s3://b, b=s3://c"`, status: `status: {phase: Pending, initContainerStatuses: [{name: jobwire-setup, RUNNING}]}`, want: "Fetching - 0 fetching a, b",
		},
		"retrying a fetch": {
			annotations: `@inputs: "a=s3://b"`,
			status:      `metadata: {annotations: {status.@report.setup: '{"retrying":"503"}'}}, status: {phase: Pending, initContainerStatuses: [{name: jobwire-setup, RUNNING}]}`,
			want:        "!Retrying - 0 fetching inputs fails, and is being retried: 503",
		},
		"at the barrier after fetching": {
			annotations: `@inputs: "a=s3://b", @wait: "ready:head"`, waitingFor: "waiting for ready:head",
			status: `metadata: {annotations: {status.@report.wait: '{"fetched":true}'}}, status: {phase: Pending, initContainerStatuses: [{name: jobwire-wait, RUNNING}]}`,
			want:   "Waiting - 0 waiting for ready:head",
		},
		"at a barrier that nobody opens": {
			annotations: `@wait: peers`, status: `status: {containerStatuses: [{name: main, RUNNING}]}`,
			want: "!Waiting - 0 waiting for jobwire's controller to open the barrier" + controllerAdvice,
		},
		"at the barrier on stale DNS": {
			annotations: `@wait: peers`, status: `metadata: {annotations: {status.@signal: '{"start":{"at":1}}'}}, status: {containerStatuses: [{name: main, RUNNING}]}`,
			evidence: evidence{lastLines: map[types.UID]string{"u": protocol.WaitLine(protocol.AddressesWait + "j-1.j-peers")}},
			want:     "!Waiting - 0 waiting for DNS to give the present address of j-1.j-peers; a cache may keep an old answer for 30 s",
		},
		"past the barrier": {
			annotations: `@wait: peers`, status: `metadata: {annotations: {status.@signal: '{"start":{"at":1}}'}}, status: {containerStatuses: [{name: main, RUNNING}]}`, want: "Running - 0",
		},
		"crashing": {
			spec:   `restartPolicy: OnFailure`,
			status: `status: {containerStatuses: [{name: main, restartCount: 4, state: {waiting: {reason: CrashLoopBackOff, message: m}}, lastState: {terminated: {exitCode: 137, reason: OOMKilled}}}]}`,
			want:   "!Crashing 137 4 container main exited with 137 (OOMKilled); restarts so far: 4",
		},
		"crashing, between two crashes": {
			spec: `restartPolicy: Always`, status: `status: {containerStatuses: [{name: main, restartCount: 2, state: {running: {startedAt: NEW}}, lastState: {terminated: {exitCode: 0}}}]}`,
			want: "!Crashing - 2 container main exited with 0; restarts so far: 2",
		},
		"steady since a crash": {
			spec: `restartPolicy: OnFailure`, status: `status: {containerStatuses: [{name: main, restartCount: 2, RUNNING, lastState: {terminated: {exitCode: 3}}}]}`, want: "Running 3 2",
		},
		"failed": {
			annotations: saves, status: `status: {phase: Failed, containerStatuses: [{name: jobwire-output-wait, state: {terminated: {exitCode: 3}}}, {name: main, state: {terminated: {exitCode: 3, message: "no\ndata"}}}]}`,
			want: "Failed 3 0 container main exited with 3: no data",
		},
		"evicted by the kubelet": {
			status: `status: {phase: Failed, message: low on disk, containerStatuses: [{name: main, state: {terminated: {exitCode: 137}}}]}`, want: "Failed 137 0 low on disk",
		},
		"interrupted": {
			status: `status: {phase: Succeeded, conditions: [{type: DisruptionTarget, status: "True", message: preempted, lastTransitionTime: OLD}], containerStatuses: [` + mainDone + `]}`,
			want:   "Interrupted 0 0 preempted",
		},
		"terminating": {status: `metadata: {deletionTimestamp: NEW}`, want: "Terminating - 0 it is being deleted"},
		"saving": {
			annotations: saves, status: `metadata: {annotations: {` + toldToSave + `}}, status: {` + sidecar + `, containerStatuses: [` + mainDone + `]}`, want: "Saving - 0 saving its outputs",
		},
		"not told to save": {
			annotations: saves, status: `status: {` + sidecar + `, containerStatuses: [` + mainDone + `]}`,
			want: "!Saving - 0 waiting for jobwire's controller to see that the containers have exited" + controllerAdvice,
		},
		"retrying a save": {
			annotations: saves,
			status:      `metadata: {annotations: {` + toldToSave + `, status.@report.output-persist: '{"retrying":"refused"}'}}, status: {` + sidecar + `, containerStatuses: [` + mainDone + `]}`,
			want:        "!Retrying - 0 saving fails, and is being retried: refused",
		},
		"kept alive": {
			spec: `containers: [{name: main}, {name: vault-agent}]`, status: `status: {containerStatuses: [` + mainDone + `, {name: vault-agent, RUNNING}]}`,
			want: "!KeptAlive - 0 container main exited with 0, and vault-agent still runs; if that never ends, make it a native sidecar: an init container with restartPolicy Always",
		},
		"on a lost node":                            {evidence: lost, want: "!NodeLost - 0 its node n1 is NotReady (Kubelet stopped posting node status)" + offAdvice},
		"on a deleted node":                         {evidence: evidence{nodes: map[string]*corev1.Node{}}, want: "!NodeLost - 0 its node n1 has been deleted, and Kubernetes will remove the pod"},
		"on a lost node that the user may not read": {evidence: event("Warning", "NodeNotReady", ""), want: "!NodeLost - 0 its node n1 is NotReady" + offAdvice},
		"overdue on a node that the user may not read": {
			status: `metadata: {deletionTimestamp: OLD}`, want: "!NodeLost - 0 its node n1 has not stopped it in time, and may be lost" + offAdvice,
		},
	} {
		var found problems
		m := describePod(podView{Pod: wired(t, c.annotations, c.spec, c.status), evidence: c.evidence, now: now, waitingFor: c.waitingFor}, false, &found)
		got := strings.TrimSpace(fmt.Sprint(strings.Repeat("!", len(found.causes)), m.State, " ", cmp.Or(number(m.ExitCode), "-"), " ", m.Restarts, " ", m.WaitingFor))
		if got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestAnInterruptedRunSaysWhetherItWasSaved(t *testing.T) {
	const waiter = `containerStatuses: [{name: jobwire-output-wait, state: {terminated: {exitCode: 143, message: "jobwire: interrupted; see the sidecar"}}}]`
	for want, sidecar := range map[string]string{
		"": `RUNNING`,
		"saved 1 file; the run is marked interrupted": `state: {terminated: {exitCode: 0, message: "jobwire: saved 1 file; the run is marked interrupted"}}`,
		"interrupted before the outputs were saved":   `state: {terminated: {exitCode: 137}}`,
	} {
		pod := wired(t, saves, "", `status: {`+waiter+`, initContainerStatuses: [{name: jobwire-output-persist, `+sidecar+`}]}`)
		if got := describePod(podView{Pod: pod, now: now}, false, &problems{}).Outcome; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAJobsFirstLine(t *testing.T) {
	failed := `status: {phase: Failed, containerStatuses: [{name: main, state: {terminated: {exitCode: 3}}}]}`
	for want, c := range map[string]struct {
		owner workload.Workload
		pod   string
	}{
		"Running: Running":     {pod: `status: {containerStatuses: [{name: main, RUNNING}]}`},
		"Starting: Pending":    {pod: `status: {phase: Pending}`},
		"Succeeded: Succeeded": {workload.Workload{Finished: now}, `status: {phase: Succeeded}`},
		"Failed: pod p: container main exited with 3: Failed":         {workload.Workload{Finished: now, Failed: true}, failed},
		"Starting: pod p: container main exited with 3: Failed NoPod": {pod: failed},
		"Idle":                    {owner: workload.Workload{Finished: now, Failed: true, SetUnfinished: true}},
		"Failed: Job j: too late": {owner: workload.Workload{Finished: now, Failed: true, Failure: "too late"}},
		"Suspended: Job j is suspended; whoever suspended it, such as a queue, resumes it by setting spec.suspend to false: Suspended": {owner: workload.Workload{Suspended: true}},
	} {
		c.owner.Template = &corev1.PodTemplateSpec{}
		c.owner.Ref = workload.Ref{Kind: "Job", Name: "j", UID: "w"}
		c.owner.Size = 1
		c.owner.Indexed = true
		j := &facts.Job{ID: "j", Now: now, Workloads: map[types.UID]*workload.Workload{"w": &c.owner}, State: facts.State{Roles: []facts.RoleState{{Name: "worker", Workload: c.owner.Ref}}}}
		if c.pod != "" {
			j.Pods = []*facts.Pod{wired(t, "", "hostname: j-0", c.pod)}
		}
		described := describe(&observe.Observation{Job: j, Plan: plan.For(j)}, []*owner{{Workload: &c.owner}}, evidence{})
		var states []string
		for _, m := range described.Members {
			states = append(states, m.State)
		}
		if got := strings.Join(slices.DeleteFunc([]string{described.State, described.Problem, strings.Join(states, " ")}, func(s string) bool { return s == "" }), ": "); got != want {
			t.Errorf(" got %s\nwant %s", got, want)
		}
	}
}
