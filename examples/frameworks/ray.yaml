# A task on each of 3 Ray nodes. The workers end when the head does.
apiVersion: v1
kind: ConfigMap
metadata: {name: ray-code}
data:
  driver.py: |
    import os
    import time
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    @ray.remote
    def own():
        return int(os.environ["JOBWIRE_RANK"]) + 1

    ray.init()
    while len(ray.nodes()) < int(os.environ["JOBWIRE_SIZE"]):
        time.sleep(1)
    on = lambda node: NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
    values = ray.get([own.options(scheduling_strategy=on(node)).remote() for node in ray.nodes()])
    print(f"sum {sum(values)} of {len(values)} ranks")
---
apiVersion: batch/v1
kind: Job
metadata: {name: ray-head}
spec:
  completionMode: Indexed
  completions: 1
  parallelism: 1
  template:
    metadata:
      labels: {jobwire.io/job: ray, jobwire.io/role: head}
      annotations:
        jobwire.io/framework: ray
        jobwire.io/roles: head,worker
        jobwire.io/configmaps: ray-code:/code
        jobwire.io/pre: ray start --head --num-cpus=1 --object-store-memory=100000000 --include-dashboard=false --disable-usage-stats
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: rayproject/ray
        command: [python, /code/driver.py]
---
apiVersion: batch/v1
kind: Job
metadata: {name: ray-worker}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels: {jobwire.io/job: ray, jobwire.io/role: worker}
      annotations:
        jobwire.io/framework: ray
        jobwire.io/roles: head,worker
        jobwire.io/until: head
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: rayproject/ray
        command: [ray, start, --address=$(RAY_ADDRESS), --num-cpus=1, --object-store-memory=100000000, --block]
