# An all-reduce across 3 workers, with no ssh. The image holds Open MPI or MPICH, and mpi-allreduce.c built as /work/allreduce.
apiVersion: batch/v1
kind: Job
metadata: {name: mpi-launcher}
spec:
  completionMode: Indexed
  completions: 1
  parallelism: 1
  template:
    metadata:
      labels: {jobwire.io/job: mpi, jobwire.io/role: launcher}
      annotations:
        jobwire.io/framework: mpi
        jobwire.io/roles: launcher,worker
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: your-mpi-image
        workingDir: /work
        command: [mpirun, ./allreduce]
---
apiVersion: batch/v1
kind: Job
metadata: {name: mpi-worker}
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  template:
    metadata:
      labels: {jobwire.io/job: mpi, jobwire.io/role: worker}
      annotations:
        jobwire.io/framework: mpi
        jobwire.io/roles: launcher,worker
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: your-mpi-image
        workingDir: /work
