# Two steps: the second reads what the first saved, verified against its manifests. Create it once the first has completed.
# They need a bucket "results", and a Secret "store" with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION.
apiVersion: batch/v1
kind: Job
metadata: {name: count}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels: {jobwire.io/job: count}
      annotations:
        jobwire.io/output: s3://results/pipeline
        jobwire.io/storage-secret: store
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sh, -ec, 'echo $((JOBWIRE_RANK + 20)) >/outputs/part']
