# JAX on two pods, saved with Orbax. Its hosts wait for each other's files and folders, so the folder must be shared.
apiVersion: v1
kind: ConfigMap
metadata: {name: orbax}
data:
  train.py: |
    import os, jax, jax.numpy as jnp, orbax.checkpoint as ocp
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    jax.distributed.initialize(num_processes=int(os.environ["JAX_NUM_PROCESSES"]), process_id=int(os.environ["JAX_PROCESS_ID"]))
    by_rows = NamedSharding(Mesh(jax.devices(), "hosts"), PartitionSpec("hosts"))
    state = {"weights": jax.jit(lambda: jax.random.normal(jax.random.key(0), (64, 64)), out_shardings=by_rows)()}

    @jax.jit
    def train(weights, step):
        batch = jax.random.normal(jax.random.key(step), (64, 8))
        return weights - 0.1 * jax.grad(lambda w: jnp.square(w @ batch).mean())(weights)

    options = ocp.CheckpointManagerOptions(max_to_keep=2, save_interval_steps=10)
    with ocp.CheckpointManager("/checkpoints", options=options) as manager:
        done = manager.latest_step() or 0
        if done:
            state = manager.restore(done, args=ocp.args.StandardRestore(state))
        for step in range(done + 1, 101):
            state = {"weights": train(state["weights"], step)}
            manager.save(step, args=ocp.args.StandardSave(state))
    print("weights", jax.jit(lambda w: jnp.abs(w).sum())(state["weights"]).item())
---
apiVersion: batch/v1
kind: Job
metadata: {name: orbax}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 20
  podFailurePolicy:
    rules:
    - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
    - {action: FailJob, onExitCodes: {operator: In, values: [76]}}
  template:
    metadata:
      labels: {jobwire.io/job: auto}
      annotations:
        jobwire.io/framework: jax
        jobwire.io/configmaps: orbax:/code
        jobwire.io/shm: 256Mi
        jobwire.io/max-restarts: "10"
        jobwire.io/checkpoint-volume: pvc://checkpoints
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: trainer:1
        command: [python, /code/train.py]
