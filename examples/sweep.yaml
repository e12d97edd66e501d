# Six trials, three at a time. Each has a checkpoint and a result of its own, and a retry goes on from its checkpoint.
apiVersion: batch/v1
kind: Job
metadata: {name: sweep}
spec:
  completionMode: Indexed
  completions: 6
  parallelism: 3
  backoffLimitPerIndex: 2
  template:
    metadata:
      labels: {jobwire.io/job: auto}
      annotations:
        jobwire.io/checkpoint: s3://results/checkpoints/{run}/{rank}
        jobwire.io/output: s3://results/sweeps/{run}
        jobwire.io/storage-secret: store
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sh, -ec, 'echo "0.0$((JOBWIRE_INDEX + 1))" >/outputs/rate']
