# A task on each of 3 Dask workers. They and the scheduler end when the client does.
apiVersion: v1
kind: ConfigMap
metadata: {name: dask-code}
data:
  client.py: |
    import os
    from distributed import Client

    with Client() as client:
        client.wait_for_workers(int(os.environ["JOBWIRE_WORKER_NUM"]))
        values = client.run(lambda: int(os.environ["JOBWIRE_INDEX"]) + 1)
        print(f"sum {sum(values.values())} of {len(values)} ranks")
---
apiVersion: batch/v1
kind: Job
metadata: {name: dask-client}
spec:
  completionMode: Indexed
  completions: 1
  parallelism: 1
  template:
    metadata:
      labels: {jobwire.io/job: dask, jobwire.io/role: client}
      annotations:
        jobwire.io/framework: dask
        jobwire.io/roles: client,scheduler,worker
        jobwire.io/configmaps: dask-code:/code
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: daskdev/dask
        command: [python, /code/client.py]
---
apiVersion: batch/v1
kind: Job
metadata: {name: dask-scheduler}
spec:
  completionMode: Indexed
  completions: 1
  parallelism: 1
  template:
    metadata:
      labels: {jobwire.io/job: dask, jobwire.io/role: scheduler}
      annotations:
        jobwire.io/framework: dask
        jobwire.io/roles: client,scheduler,worker
        jobwire.io/until: client
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: daskdev/dask
        command: [dask, scheduler, --no-dashboard]
---
apiVersion: batch/v1
kind: Job
metadata: {name: dask-worker}
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  template:
    metadata:
      labels: {jobwire.io/job: dask, jobwire.io/role: worker}
      annotations:
        jobwire.io/framework: dask
        jobwire.io/roles: client,scheduler,worker
        jobwire.io/until: client
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: daskdev/dask
        command: [dask, worker, --nthreads=1, --no-dashboard]
