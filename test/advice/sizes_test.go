package advice

func wrongSizes() []mistake {
	sized := all(movable, set("size", "1-2"))
	mounting := func(volume, path string) change {
		return all(pod("volumes: [{name: v, "+volume+"}]"), containers("volumeMounts: [{name: v, mountPath: "+path+"}]"))
	}
	eight := spec("completions: 8, parallelism: 8")
	return []mistake{
		{all(movable, eight, set("size", "8-4")), fixes{`"8"`: set("size", "8"), `"4-8"`: set("size", "4-8"), `"4,6,8"`: set("size", "4,6,8")}},
		{set("size", "2"), fixes{"set jobwire.io/max-restarts too": movable}},
		{all(sized, set("wait", "peers")), fixes{"remove this": unset("wait")}},
		{all(sized, set("roles", "worker,ps")), fixes{"a job of one role": unset("roles")}},
		{all(sized, containers("", "{name: second, command: [x]}")), fixes{"name that in jobwire.io/containers": set("containers", "main")}},
		{all(sized, mounting("emptyDir: {}", "/etc/hosts")), fixes{"remove the container's own mount": containers("")}},
		{all(sized, set("framework", "tensorflow")), fixes{"remove jobwire.io/size": unset("size")}},
		{all(sized, checkpointed, set("checkpoint-restore", "own")), fixes{"remove this": unset("checkpoint-restore")}},
		{all(sized, set("checkpoint", "s3://b/{job}/{rank}")), fixes{"leave {rank} and {member} out": set("checkpoint", "s3://b/{job}")}},
		{all(sized, set("inputs", "a=s3://b/{member}")), fixes{"leave {rank} and {member} out": set("inputs", "a=s3://b")}},
		{all(sized, containers("args: [$(JOBWIRE_RANK)]")), fixes{"sh -c 'train $JOBWIRE_RANK'": containers("args: [sh, -c, train $JOBWIRE_RANK]")}},
		{all(sized, checkpointed, mounting("persistentVolumeClaim: {claimName: c}", "/checkpoints")), fixes{
			"on a shared claim": unset("checkpoint-volume"), "on the pod's disk": containers(""),
		}},
		{all(movable, set("size", "4")), fixes{"give it at least 4": spec("completions: 4, parallelism: 4")}},
		{all(sized, spec("completions: 513, parallelism: 513")), fixes{"give it fewer": eight}},
		{all(sized, spec(`successPolicy: {rules: [{succeededIndexes: "0"}]}`)), fixes{"remove that": spec("successPolicy: null")}},
	}
}
