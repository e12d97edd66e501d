# An all-gather across 3 pods. Replace the image with one that has JAX.
apiVersion: v1
kind: ConfigMap
metadata: {name: jax-code}
data:
  train.py: |
    import os
    import jax
    from jax.experimental import multihost_utils

    # JAX finds the coordinator's address by itself, and takes the other two as arguments.
    jax.distributed.initialize(num_processes=int(os.environ["JAX_NUM_PROCESSES"]), process_id=int(os.environ["JAX_PROCESS_ID"]))
    total = multihost_utils.process_allgather(jax.numpy.array(jax.process_index() + 1)).sum()
    print(f"sum {total} of {jax.process_count()} ranks")
---
apiVersion: batch/v1
kind: Job
metadata: {name: jax}
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  template:
    metadata:
      labels: {jobwire.io/job: jax}
      annotations:
        jobwire.io/framework: jax
        jobwire.io/configmaps: jax-code:/code
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: your-jax-image
        command: [python, /code/train.py]
