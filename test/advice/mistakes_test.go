package advice

import (
	"fmt"
	"slices"
	"strings"
)

func mistakes() []mistake {
	return slices.Concat(wrongValues(), wrongURLs(), wrongKeys(), wrongPods(), wrongWorkloads(), wrongSizes())
}

func list(count int, form string) string {
	var entries []string
	for i := range count {
		entries = append(entries, fmt.Sprintf(form, i))
	}
	return strings.Join(entries, ",")
}

var (
	checkpointed       = set("checkpoint", "s3://b")
	ignoresDisruptions = spec("podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}")
	movable            = all(ignoresDisruptions, set("max-restarts", "3"))
)

func wrongValues() []mistake {
	return []mistake{
		offered("wait-timeout", "600", ""),
		offered("stall-timeout", "10M", "", set("max-restarts", "1")),
		offered("shm", "8m", ""),
		offered("agent-resources", "gpu=1", ""),
		offered("agent-resources", "memory=1Mi", ""),
		offered("network-policy", "open", ""),
		offered("scope", "all", "", kind("JobSet", "")),
		offered("wait", "all", ""),
		wrongValue("origin", "mine", "remove it", ""),
		wrongValue("inputs", "a=s3://a#workdir\nb=s3://b#workdir", "remove #workdir from all inputs but one", "a=s3://a#workdir\nb=s3://b"),
		{all(checkpointed, set("inputs", "a=s3://a"), set("checkpoint-dir", "/inputs/a/out")), fixes{
			"such as /workspace/out": set("checkpoint-dir", "/workspace/out"), "the option #workdir": set("inputs", "a=s3://a#workdir"),
		}},
		offered("checkpoint-when", "marker:DONE, quiet:5s", ""),
		offered("checkpoint-when", "marker:DONE quiet:5s", ""),
		offered("checkpoint-when", "quiet:5s, marker:DONE", ""),
		offered("checkpoint-ignore", "[", "", checkpointed),
		offered("checkpoint-ignore", "runs/ *.log", "", checkpointed),
		offered("checkpoint-ignore", "*.tmp;*.log", "", checkpointed),
		wrongValue("checkpoint-ignore", "* *.log", "a backslash before each space", `*\ *.log`),
		wrongValue("slots", "all", "the number of processes", "1"),
		wrongValue("max-restarts", "many", "0 or more", "0"),
		{set("replace-timeout", "30m"), fixes{"set jobwire.io/max-restarts": movable}},
		{all(movable, set("move-after", "0")), fixes{"from 1 to 16": set("move-after", "16")}},
		{all(ignoresDisruptions, set("move-after", "2")), fixes{"set jobwire.io/max-restarts": movable}},
		{all(set("max-restarts", "3"), set("move-after", "2")), fixes{"as the first of its podFailurePolicy.rules": ignoresDisruptions}},
		{all(movable, set("move-after", "2"), func(s *scene) { s.options.NoMoves = true }), fixes{
			"remove this": set("move-after", ""), "rbac.moveMembers": func(s *scene) { s.options.NoMoves = false },
		}},
		offered("record", "secret://name", ""),
		wrongValue("record", "s3://b/{job}/{rank}", "{namespace}, {job} and {run}", "s3://b/{namespace}/{job}/{run}"),
		wrongValue("progress-pattern", "(", "RE2's syntax", `\(`),
		wrongValue("progress-pattern", strings.Repeat("a", 1025), "at most 1024 bytes", strings.Repeat("a", 1024)),
		wrongValue("pre", "echo 'open", "quote the words", "echo 'open'"),
		wrongValue("framework", "torch", `did you mean "pytorch"`, "pytorch"),
		wrongValue("containers", "mian", `did you mean "main"`, "main"),
		wrongValue("secrets", list(257, "s%d"), "at most 256", list(256, "s%d")),
		wrongValue("secrets", "a b", "commas between entries", "a,b"),
		wrongValue("secrets", "a:relative", "NAME or", "a", "NAME:/absolute/folder", "a:/absolute/folder"),
		wrongValue("secrets", "a:/x,b:/x", "give each its own", "a:/x,b:/y"),
		wrongValue("secret-env", "A=b", "VARIABLE=SECRET/KEY", "A=b/key"),
		wrongValue("secret-env", "A=b/x,A=b/y", "set A once", "A=b/x"),
		wrongValue("ports", "70000", "PORT or", "65535", "NAME=PORT", "http=1"),
		{all(set("ports", "80"), set("ports-from", "a b")), fixes{"commas between them": set("ports-from", "a,b")}},
		wrongValue("output", "secret://a?from=out/a.json", "such as output.json", "secret://a?from=output.json"),
		wrongValue("ports", "80,http=80", "list each once", "80"),
		wrongValue("tools", "flux=image", "NAME=IMAGE=/absolute/folder", "flux=image=/absolute/folder"),
		wrongValue("tools", "a=i=/x,a=i=/y", "once", "a=i=/x"),
		wrongValue("roles", "worker=0", "ROLE or", "worker", "ROLE=SIZE", "worker=2"),
		wrongValue("roles", "worker,worker", "once", "worker"),
		wrongValue("roles", "worker,a-b,a.b", "rename one", "worker,a-b,c"),
		wrongValue("roles", "worker,"+list(64, "r%d"), `remove "r63"`, "worker,"+list(63, "r%d")),
		wrongValue("until", "a b", "commas between them", "a,b"),
		wrongValue("until", "worker", "name another role", "head"),
		wrongValue("wait", "ready:worker", `write "peers"`, "peers", "name another role", "ready:head"),
		{set("roles", "ps"), fixes{"add it": set("roles", "ps,worker"), "set the label jobwire.io/role": label("role", "ps")}},
		{all(set("roles", "worker"), set("until", "head")), fixes{"add it": set("roles", "worker,head")}},
		{all(set("roles", "worker"), set("wait", "ready:head")), fixes{"add it": set("roles", "worker,head")}},
		{all(set("ports", "80"), label("role", "peers")), fixes{"rename the role": label("role", "other")}},
		{set("stall-timeout", "1d"), fixes{"set jobwire.io/max-restarts too": set("max-restarts", "3"), `with "0"`: set("max-restarts", "0")}},
		{all(set("publish-not-ready", "false"), set("max-restarts", "1")), fixes{"remove this": unset("publish-not-ready")}},
		{all(set("publish-not-ready", "false"), set("framework", "pytorch")), fixes{"remove this": unset("publish-not-ready"), `wait to "none"`: set("wait", "none")}},
		{all(checkpointed, set("checkpoint-when", "marker:DONE"), set("checkpoint-ignore", "D*")), fixes{"leave that out": unset("checkpoint-ignore")}},
		{all(set("framework", "tensorflow"), label("role", "boss")), fixes{
			"chief": label("role", "chief"), "worker": label("role", "worker"), "ps": label("role", "ps"), "evaluator": label("role", "evaluator"),
		}},
	}
}

func wrongURLs() []mistake {
	const sum = "#sha256=0000000000000000000000000000000000000000000000000000000000000000"
	return []mistake{
		offered("output", "bucket/path", ""),
		offered("output", "gcs://b", ""),
		{all(checkpointed, set("checkpoint-dir", "out")), fixes{"such as /workspace/out": set("checkpoint-dir", "/workspace/out")}},
		wrongValue("checkpoint-restore", "some", `"auto"`, "auto", `"all"`, "all", `"own"`, "own"),
		{all(checkpointed, set("checkpoint-dir", "/proc/out")), fixes{"such as /workspace/out": set("checkpoint-dir", "/workspace/out")}},
		{set("checkpoint-volume", "s3://b"), fixes{
			"pvc://CLAIM/PATH": set("checkpoint-volume", "pvc://c/p"), "a bucket goes in jobwire.io/checkpoint": all(unset("checkpoint-volume"), checkpointed),
		}},
		{set("checkpoint-volume", "pvc://c/p?keep=3"), fixes{"to the URL in jobwire.io/checkpoint": all(set("checkpoint-volume", "pvc://c/p"), set("checkpoint", "s3://b?keep=3"))}},
		wrongValue("checkpoint-volume", "pvc://c/a$", "without $", "pvc://c/a"),
		{all(set("checkpoint", "s3://b/{job}/{rank}"), set("checkpoint-volume", "pvc://c")), fixes{"/{namespace}/{job}/{rank}": set("checkpoint-volume", "pvc://c/{namespace}/{job}/{rank}")}},
		{all(set("checkpoint", "pvc://c/p/{job}/kept"), set("checkpoint-volume", "pvc://c/p/{job}")), fixes{"another path": set("checkpoint", "pvc://c/kept"), "another store": set("checkpoint", "s3://b")}},
		{all(checkpointed, unset("checkpoint-volume")), fixes{"pvc://CLAIM": set("checkpoint-volume", "pvc://c"), "per-pod": set("checkpoint-volume", "per-pod")}},
		{set("checkpoint-dir", "/out"), fixes{"name a claim": set("checkpoint-volume", "pvc://c"), "or a store": checkpointed}},
		offered("checkpoint", "ftp://b", ""),
		offered("checkpoint", "/mnt/checkpoints", ""),
		offered("checkpoint", "secret://b", ""),
		offered("inputs", "a=ftp://h/f", "a="),
		offered("checkpoint", "s3://b/${job}", "s3://b/"),
		offered("output", "s3://b/$(JOBWIRE_JOB)", "s3://b/"),
		offered("inputs", "a=s3://b/$JOB", "a=s3://b/"),
		wrongValue("checkpoint", "s3://b/p#keep=3", "as in ?keep=", "s3://b/p?keep=3"),
		wrongValue("checkpoint", "s3://b/p&keep=3", "as in ?keep=", "s3://b/p?keep=3"),
		wrongValue("checkpoint", "s3://b/p?region=x#keep=3", "?name=value&name=value", "s3://b/p?region=x&keep=3"),
		wrongValue("checkpoint", "s3://b/p?keep=0", "1 or more", "s3://b/p?keep=1"),
		wrongValue("checkpoint", "s3://b/{job}/{role}", "remove {role}", "s3://b/{job}", "{member}", "s3://b/{job}/{member}", "{rank}", "s3://b/{job}/{rank}"),
		wrongValue("output", "s3://b?a;b", "?name=value", "s3://b?region=b"),
		wrongValue("output", "s3://b/../p", `without "." and ".."`, "s3://b/p"),
		wrongValue("output", "s3://b/p\ns3://c", "one URL", "s3://b/p"),
		wrongValue("output", "s3://b/ p", "remove the space", "s3://b/p"),
		wrongValue("output", "s3://b/{index}", "{job}, {member}, {container}, {role}, {rank}, {namespace} and {run}", "s3://b/{job}/{member}/{container}/{role}/{rank}/{namespace}/{run}"),
		wrongValue("output", "secret://a/b", "secret://NAME", "secret://a"),
		wrongValue("output", "pvc://Claim", "lower-case letters", "pvc://claim"),
		wrongValue("output", "s3://b c", "s3://BUCKET/PATH", "s3://b-c.d/path"),
		wrongValue("output", "s3://b?profile=admin", "remove the parameter", "s3://b"),
		wrongValue("output", "s3://b?region=a&region=b", "once", "s3://b?region=a"),
		wrongValue("output", "s3://b?endpoint=host", "https://HOST:PORT", "s3://b?endpoint=https://host:9000"),
		wrongValue("output", "s3://b?fips=on", "true or", "s3://b?fips=true", "false", "s3://b?fips=false"),
		{set("output", "s3://key@b"), fixes{"name it in jobwire.io/storage-secret": all(set("output", "s3://b"), set("storage-secret", "store"))}},
		{all(set("output", "secret://a"), set("output-when", "always")), fixes{"remove this": unset("output-when"), "save to s3://": set("output", "s3://b")}},
		wrongValue("inputs", "s3://b", "NAME=URL", "a=s3://b"),
		wrongValue("inputs", "a=s3://b\na=s3://c", "once", "a=s3://b"),
		wrongValue("inputs", "a=s3://b/f#sha256=abc", "64 hexadecimal digits", "a=s3://b/f"+sum),
		wrongValue("inputs", "a=s3://b/f#zip", "remove the option", "a=s3://b/f", "#sha256=HEX&unpack&writable&workdir&succeeded&include=GLOB&exclude=GLOB", "a=s3://b/f"+sum+"&unpack&writable&workdir&succeeded&include=*.a&exclude=*.b"),
		wrongValue("inputs", "a=https://h/f#succeeded", "remove #succeeded", "a=https://h/f", "s3://", "a=s3://b#succeeded"),
		wrongValue("inputs", "a=https://h/f#include=a", "remove #include", "a=https://h/f", "#unpack", "a=https://h/f#include=a&unpack"),
		wrongValue("inputs", "a=https://", "https://HOST/PATH", "a=https://host/path"),
		wrongValue("inputs", "a=hf://model", "hf://OWNER/NAME", "a=hf://o/n", "hf://datasets/OWNER/NAME", "a=hf://datasets/o/n", "@REVISION and /PATH", "a=hf://o/n@v1/path"),
		wrongValue("inputs", "a=s3://b/{container}", "the container's name", "a=s3://b/main"),
		wrongValue("inputs", "a=s3://b/{run}", "that run's name", "a=s3://b/20260101-120000-3fa9c1"),
		wrongValue("inputs", "a=s3://b#generation=last", "1 or more", "a=s3://b#generation=1"),
		wrongValue("inputs", "a=s3://b#pin=a/b", "at most 63 letters", "a=s3://b#pin=a-b.c_"+strings.Repeat("d", 57)),
		wrongValue("inputs", "a=s3://b#pin=a&generation=1", "only one of #generation=N", "a=s3://b#generation=1", "#pin=NAME", "a=s3://b#pin=a"),
		wrongValue("inputs", "a=https://h/f#pin=a", "remove #generation and #pin", "a=https://h/f", "s3://", "a=s3://b#pin=a"),
		{set("checkpoint-from", "s3://b/base"), fixes{
			"set jobwire.io/checkpoint too": checkpointed, "name this in jobwire.io/inputs": all(unset("checkpoint-from"), set("inputs", "a=s3://b/base")),
		}},
		{all(checkpointed, set("checkpoint-from", "s3://b/base#unpack")), fixes{
			"remove the option": set("checkpoint-from", "s3://b/base"),
			"#generation=N":     set("checkpoint-from", "s3://b/base#generation=1"), "#pin=NAME": set("checkpoint-from", "s3://b/base#pin=warm"),
		}},
		{all(checkpointed, set("checkpoint-from", "s3://b/{run}")), fixes{"that run's name": set("checkpoint-from", "s3://b/20260101-120000-3fa9c1")}},
		{all(checkpointed, set("checkpoint-from", "s3://b/base/{rank}")), fixes{"a member's name or rank": set("checkpoint-from", "s3://b/base/0")}},
		{set("inputs", "a=secret://s"), fixes{
			"jobwire.io/secrets instead": all(unset("inputs"), set("secrets", "s")), "secret://NAME/KEY#unpack": set("inputs", "a=secret://s/code.tgz#unpack"),
		}},
		{all(set("inputs", "a=s3://b#writable"), set("inputs-refresh", "1m")), fixes{"remove this": unset("inputs-refresh"), "the option writable": set("inputs", "a=s3://b")}},
	}
}

func wrongKeys() []mistake {
	const settings = "pod.yaml"
	return []mistake{
		{set("secret", "a"), fixes{`did you mean "jobwire.io/secrets"`: all(unset("secret"), set("secrets", "a"))}},
		{set("role", "ps"), fixes{"move it from annotations to labels": all(unset("role"), label("role", "ps"))}},
		{label("wait", "peers"), fixes{"move it from labels to annotations": all(unlabel("wait"), set("wait", "peers"))}},
		{label("rol", "ps"), fixes{`did you mean "jobwire.io/role"`: all(unlabel("rol"), label("role", "ps"))}},
		{label("role", "-"), fixes{"at most 63 letters": label("role", strings.Repeat("a", 63))}},
		{label("id", "other"), fixes{"remove it, and name the job": all(unlabel("id"), label("job", "other"))}},
		{set("output.main", "s3://b"), fixes{"write jobwire.io/output": all(unset("output.main"), set("output", "s3://b"))}},
		{set("secrets.mian", "a"), fixes{`did you mean "main"`: all(unset("secrets.mian"), set("secrets.main", "a"))}},
		{set("profile", "p"), fixes{"create the ConfigMap": profile(settings, "spec: {}")}},
		{all(profile(settings, "spec: {}"), set("profile", "P Q")), fixes{"a ConfigMap's name": set("profile", "p"), "cluster/NAME": set("profile", "cluster/p")}},
		{all(profile(settings, "spec: {}"), set("profile", list(33, "p%d"))), fixes{"at most 32": set("profile", list(32, "p%d"))}},
		{profile("other.txt", "spec: {}"), fixes{"put the settings under pod.yaml": profile(settings, "spec: {}")}},
		{profile(settings, "spec: {}\n---\nspec: {}"), fixes{"write one": profile(settings, "spec: {}")}},
		{profile(settings, "metadata: {labels: {jobwire.io/job: a}}"), fixes{"put this label on the pod": all(profile(settings, "spec: {}"), label("job", "a"))}},
		{profile(settings, "metadata: {annotations: {jobwire.io/profile: q}}"), fixes{"list them all on the pod": all(profile(settings, "spec: {}"), set("profile", "p,q"))}},
		{all(kind("JobSet", ""), profile(settings, "metadata: {annotations: {jobwire.io/scope: group}}")), fixes{
			"move this from the profile": all(profile(settings, "spec: {}"), set("scope", "group")),
		}},
	}
}

func wrongPods() []mistake {
	const (
		scratch  = "volumes: [{name: v, emptyDir: {}}]"
		readOnly = "volumes: [{name: v, persistentVolumeClaim: {claimName: c, readOnly: %t}}]"
		second   = "{name: second, command: [x]}"
	)
	mounted := func(fields string) change { return containers("volumeMounts: [{name: v, " + fields + "}]") }
	movedReadOnly := fixes{"move readOnly from the volume to its mounts": all(pod(fmt.Sprintf(readOnly, false)), mounted("mountPath: /c, readOnly: true"))}
	forEver := all(kind("Pod", ""), pod("restartPolicy: Always"))
	ending := fixes{
		"use a Job": all(kind("Job", ""), pod("restartPolicy: Never")), "restartPolicy Never": pod("restartPolicy: Never"), "OnFailure": pod("restartPolicy: OnFailure"),
	}
	return []mistake{
		{pod("hostNetwork: true"), fixes{"write ClusterFirstWithHostNet": pod("dnsPolicy: ClusterFirstWithHostNet")}},
		{all(pod("dnsPolicy: Default"), set("wait", "peers")), fixes{
			"write ClusterFirst": pod("dnsPolicy: ClusterFirst"), "ClusterFirstWithHostNet with hostNetwork": pod("dnsPolicy: ClusterFirstWithHostNet, hostNetwork: true"),
		}},
		{all(pod("setHostnameAsFQDN: true"), named(strings.Repeat("j", 20))), fixes{"remove this": pod("setHostnameAsFQDN: null"), "shorten the names": named("j")}},
		{all(kind("Pod", ""), named("")), fixes{"write a name": named("p"), "a generateName": func(s *scene) { merge(&s.metadata, "generateName: p-") }}},
		{containers("", list(256, "{name: c%d}")), fixes{"at most 256": containers("", list(255, "{name: c%d}"))}},
		{containers("", "{name: jobwire-setup}"), fixes{"choose another": containers("", second)}},
		{pod("volumes: [{name: jobwire-bin, emptyDir: {}}]"), fixes{"choose another": pod(scratch)}},
		{all(pod("os: {name: windows}, nodeName: a"), set("wait", "peers")), fixes{"remove nodeName, and the annotations": all(pod("nodeName: null"), unset("wait"))}},
		{set("post", strings.Repeat("a", 256<<10)), fixes{"move some to a ConfigMap": all(set("post", "/configs/c/a"), set("configmaps", "c"))}},
		{all(pod("initContainers: [{name: first}]"), set("containers", "first")), fixes{"at least one that is not an init container": set("containers", "first,main")}},
		{all(containers("", "{name: second}"), set("wrap", "env")), fixes{"write it": containers("", second), "leave the container out": set("containers", "main")}},
		{all(forEver, set("output", "s3://b")), ending},
		{all(forEver, set("until", "head")), ending},
		{all(containers("restartPolicy: Never"), set("output", "s3://b")), fixes{"use the pod's": containers("")}},
		{all(containers("restartPolicy: Never"), set("max-restarts", "1")), fixes{"use the pod's": containers("")}},
		{all(pod(fmt.Sprintf(readOnly, true)), set("output", "pvc://c")), movedReadOnly},
		{all(pod(fmt.Sprintf(readOnly, true)), set("checkpoint", "pvc://c")), movedReadOnly},
		{all(pod(fmt.Sprintf(readOnly, true)), set("record", "pvc://c")), movedReadOnly},
		{all(pod(scratch), mounted("mountPath: /outputs, subPathExpr: a"), set("output", "s3://b")), fixes{"use subPath": mounted("mountPath: /outputs, subPath: a")}},
		{all(pod(scratch), mounted("mountPath: /checkpoints/a"), checkpointed), fixes{
			"mount it elsewhere": mounted("mountPath: /data"), "or at /checkpoints": mounted("mountPath: /checkpoints"),
		}},
		{all(pod(fmt.Sprintf(readOnly, true)), mounted("mountPath: /checkpoints"), checkpointed), fixes{"mount another there": pod(scratch)}},
		{all(pod(scratch), mounted("mountPath: /checkpoints"), set("checkpoint-volume", "pvc://c")), fixes{"keep one of them": containers("")}},
		{all(pod(fmt.Sprintf(readOnly, false)), mounted("mountPath: /checkpoints"), set("checkpoint-dir", "/checkpoints"), set("checkpoint-volume", "per-pod")), fixes{
			"name one in jobwire.io/checkpoint": checkpointed,
		}},
		{all(pod(scratch), mounted("mountPath: /checkpoints, subPathExpr: $(X)"), checkpointed), fixes{
			"set that in the container's env": containers("env: [{name: X, value: x}], volumeMounts: [{name: v, mountPath: /checkpoints, subPathExpr: $(X)}]"),
		}},
		{all(pod(fmt.Sprintf(readOnly, false)), mounted("mountPath: /inputs"), set("inputs", "a=s3://b")), fixes{
			"mount it elsewhere": mounted("mountPath: /data"), "an emptyDir": pod(scratch), "an ephemeral volume": pod("volumes: [{name: v, ephemeral: {}}]"),
		}},
		{all(containers("", second), set("checkpoint", "s3://b/{job}/{rank}")), fixes{"name one in": set("containers", "main"), "set jobwire.io/max-restarts": set("max-restarts", "1")}},
		{all(rightsOverSecrets(false), set("framework", "mpi")), fixes{"set the chart value rbac.secrets": rightsOverSecrets(true)}},
		{all(rightsOverSecrets(false), set("max-restarts", "1")), fixes{"set the chart value rbac.secrets": rightsOverSecrets(true)}},
		{all(rightsOverSecrets(false), set("output", "secret://a")), fixes{
			"s3://": set("output", "s3://b"), "gs://": set("output", "gs://b"), "azblob://": set("output", "azblob://b"), "pvc://": set("output", "pvc://b"),
		}},
	}
}

func wrongWorkloads() []mistake {
	unindexed := spec("completionMode: NonIndexed")
	indexed := all(kind("Job", "completionMode: Indexed, completions: 2, parallelism: 2"), pod("restartPolicy: Never"))
	statefulSet := all(kind("StatefulSet", "replicas: 2"), pod("restartPolicy: Always"))
	parallel := spec("podManagementPolicy: Parallel")
	alone := set("checkpoint", "s3://b/{namespace}/{job}/{rank}")
	grouped := all(kind("JobSet", ""), set("scope", "group"))
	return []mistake{
		{all(spec("parallelism: 1"), set("wait", "peers")), fixes{"set its parallelism to 2": spec("parallelism: 2"), `wait to "none"`: set("wait", "none")}},
		{all(spec("parallelism: 1"), checkpointed), fixes{"set its parallelism to 2": spec("parallelism: 2"), "/{namespace}/{job}/{rank}": alone}},
		{all(statefulSet, set("max-restarts", "1")), fixes{"podManagementPolicy to Parallel": parallel}},
		{all(unindexed, checkpointed), fixes{"completionMode Indexed": indexed, "a StatefulSet": all(statefulSet, parallel), "/{namespace}/{job}/{rank}": alone}},
		{all(kind("Deployment", ""), set("max-restarts", "1")), fixes{"completionMode Indexed": indexed, "a StatefulSet": all(statefulSet, parallel)}},
		{all(unindexed, set("checkpoint", "s3://b/{job}/{member}")), fixes{"{job}/{rank}": set("checkpoint", "s3://b/{job}/{rank}"), "completionMode Indexed": indexed}},
		{spec("completions: 100001"), fixes{"split the work": spec("completions: 20000")}},
		{spec("completions: 20001"), fixes{"as in worker=20001": set("roles", "worker=20001")}},
		{all(unindexed, spec("completions: 20001, parallelism: 20001")), fixes{"completionMode Indexed": all(spec("completionMode: Indexed"), set("roles", "worker=20001"))}},
		{all(checkpointed, spec("successPolicy: {rules: [{succeededCount: 1}]}")), fixes{
			"have it name them": spec(`successPolicy: {rules: [{succeededIndexes: "0"}]}`), "{job}/{rank}": alone,
		}},
		{all(set("max-restarts", "1"), spec("podFailurePolicy: {rules: [{action: Ignore, onExitCodes: {operator: In, values: [3, 76]}}]}")), fixes{
			"leave that code out": spec("podFailurePolicy: {rules: [{action: Ignore, onExitCodes: {operator: In, values: [3]}}]}"),
		}},
		{set("scope", "group"), fixes{"remove this": all(unset("scope"), label("job", "shared"))}},
		{all(grouped, spec(`job: "completionMode: NonIndexed,"`)), fixes{"completionMode to Indexed": spec(`job: "completionMode: Indexed,"`)}},
		{all(grouped, label("role", "same")), fixes{"remove the label": unlabel("role")}},
		{all(grouped, set("wait", "peers"), spec(`second: "dependsOn: [{name: a, status: Ready}],"`)), fixes{"remove that dependsOn": spec("second: null"), `wait to "none"`: set("wait", "none")}},
		{all(grouped, set("wait", "peers"), spec(`set: "startupPolicy: {startupPolicyOrder: InOrder},"`)), fixes{"remove its startupPolicy": spec("set: null")}},
	}
}
