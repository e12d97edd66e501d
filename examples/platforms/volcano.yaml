# An MPI job as Volcano's users write it, with the tasks mpimaster and mpiworker.
#
# Its programs need: the workers' names in /etc/volcano/mpiworker.host, a way to start ranks there, and workers that end with the master.
# Tested: all of that, with real Open MPI. The image needs no sshd. Volcano's own scheduler has not been run.
apiVersion: batch/v1
kind: Job
metadata: {name: lm-mpimaster}
spec:
  completionMode: Indexed
  completions: 1
  parallelism: 1
  template:
    metadata:
      labels: {jobwire.io/job: lm, jobwire.io/role: mpimaster}
      annotations:
        jobwire.io/framework: volcano,mpi
        jobwire.io/roles: mpimaster,mpiworker
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: your-mpi-image
        workingDir: /work
        command: [sh, -c, 'mpiexec --host $(tr "\n" , </etc/volcano/mpiworker.host) -np 2 ./allreduce']
---
apiVersion: batch/v1
kind: Job
metadata: {name: lm-mpiworker}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels: {jobwire.io/job: lm, jobwire.io/role: mpiworker}
      annotations:
        jobwire.io/framework: volcano,mpi
        jobwire.io/roles: mpimaster,mpiworker
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: your-mpi-image
        workingDir: /work
