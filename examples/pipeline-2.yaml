# The second step of pipeline-1.yaml.
apiVersion: batch/v1
kind: Job
metadata: {name: total}
spec:
  completionMode: Indexed
  completions: 1
  parallelism: 1
  template:
    metadata:
      labels: {jobwire.io/job: total}
      annotations:
        jobwire.io/inputs: parts=s3://results/pipeline/count
        jobwire.io/output: s3://results/pipeline
        jobwire.io/storage-secret: store
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sh, -ec, 'awk "{ sum += \$1 } END { print sum }" /inputs/parts/*/main/part >/outputs/total']
